"""What was made from one content is never taken for what another would give."""

from pathlib import Path

import pytest

from ireebench_async.artifacts import compiler
from ireebench_async.artifacts.compiler import Module, build_module
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.testbed.phone import write
from tests.helpers import elementwise

pytestmark = pytest.mark.usefixtures("own_cache")


@pytest.fixture
def compiled(monkeypatch):
    """The files that a stand-in for the compiler has been given."""
    files = []

    async def compile_file(workshop, _, mlir, *arguments, **options):
        files.append(mlir)
        return Module("module")

    monkeypatch.setattr(compiler, "_compile", compile_file)
    return files


@pytest.mark.parametrize(
    ("flags", "compiles"),
    [
        (["--iree-codegen-tuning-spec-path=dumps/file"], 2),
        (["--iree-codegen-tuning-spec-path", "dumps/file"], 2),
        (["--iree-codegen-transform-dialect-library=dumps/file@entry"], 2),
        (["--iree-parameter-import=model=dumps/file"], 2),
        (["--iree-link-bitcode=other,dumps/file"], 2),
        (["--iree-preprocessing-pass-pipeline=builtin.module(pass{path=dumps/file})"], 2),
        (["--iree-hal-substitute-executable-objects-from=dumps"], 2),
        (["--iree-hal-executable-object-search-path=dumps"], 2),
        (["@dumps/file"], 2),
        (["--iree-scheduling-dump-statistics-file=dumps/file"], 1),
        (["--iree-hal-dump-executable-files-to=dumps"], 1),
    ],
)
async def test_a_module_follows_the_files_that_its_flags_read(compiled, flags, compiles):
    model = Model(name="m", source=str(elementwise("f")))
    for content in ("old", "newer", "old"):
        write(Path("dumps/file"), content)
        await build_module(Workshop(), model, flags)
    assert len(compiled) == compiles
