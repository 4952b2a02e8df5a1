"""Jobs in processes of their own."""

import os
import runpy
from pathlib import Path

import pytest

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError

JOBS = """
import os, signal

def where(shape):
    print("libraries print what they like")
    return [os.getpid(), os.getcwd(), shape]

def refuse(words):
    raise KeyError(*words)

def read_model():
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """By name, the functions of a module that the child can import."""
    module = tmp_path / "library/some_jobs.py"
    module.parent.mkdir()
    module.write_text(JOBS)
    monkeypatch.setenv("PYTHONPATH", str(module.parent), prepend=os.pathsep)
    return runpy.run_path(module, run_name=module.stem)


async def call(job, **arguments):
    return await Workshop().call(job, Path.cwd(), list, Cause.IMPORT, **arguments)


async def test_any_modules_function_runs_in_another_process_in_the_folder(jobs, tmp_path):
    pid, folder, shape = await call(jobs["where"], shape=(2, 3))
    assert pid != os.getpid()
    assert folder == str(tmp_path)
    assert shape == [2, 3]


async def test_a_file_in_the_folder_shadows_no_module(jobs):
    Path("some_jobs.py").write_text("raise SystemExit(9)")
    *_, shape = await call(jobs["where"], shape=1)
    assert shape == 1


@pytest.mark.parametrize(("words", "message"), [(["opset"], "'opset'"), ([], "KeyError")])
async def test_what_a_job_raises_becomes_a_case_error(jobs, words, message):
    with pytest.raises(CaseError) as raised:
        await call(jobs["refuse"], words=words)
    assert raised.value.cause == Cause.IMPORT
    assert str(raised.value) == message


async def test_a_job_that_dies_is_named_with_its_signal(jobs):
    with pytest.raises(CaseError, match=r"^read model was killed by SIGKILL$"):
        await call(jobs["read_model"])


async def test_a_function_that_cannot_be_imported_is_a_bug_and_not_a_bad_model():
    with pytest.raises(AssertionError, match="not a module-level function"):
        await call(lambda: [1])
