import fcntl
import os
from pathlib import Path

import anyio
import pytest

from ireebench_async.support import quiet
from ireebench_async.support.tasks import background


@pytest.fixture
def folder(monkeypatch):
    monkeypatch.setattr(quiet, "SHARED_FOLDER", os.path.abspath("shared"))
    monkeypatch.setattr(quiet, "_TRIES_IN_A_MOMENT", 2)
    Path("shared").mkdir()
    return Path("shared")


async def test_a_compile_names_who_is_timing_and_goes_on_once_that_is_paused(folder):
    said = []
    with (
        (folder / "measuring.lock").open("w") as lock,
        (folder / "measuring.note.1").open("w") as note,
    ):
        note.write("lab@rack, pid 7")
        note.flush()
        for file in (lock, note):
            fcntl.flock(file, fcntl.LOCK_SH)

        def say(text):
            said.append(text)
            os.utime(note.name, (0, 0))

        with anyio.fail_after(30):
            async with quiet.working(say):
                pass
    assert said == [
        "waiting for the timings of lab@rack, pid 7 on this machine",
        "going on: the sweep of lab@rack, pid 7 is paused",
    ]


async def test_a_sweep_that_was_paused_times_nothing_beside_the_compile_that_went_on(
    folder, monkeypatch
):
    monkeypatch.setattr(quiet, "PAUSED_SECONDS", 0)
    happened = []
    is_waiting = anyio.Event()
    is_compiling = anyio.Event()

    async def compile_one():
        async with quiet.working():
            is_compiling.set()
            await is_waiting.wait()
            happened.append("compiled")

    with anyio.fail_after(30):
        async with quiet.measuring(lambda _: is_waiting.set()), background(compile_one):
            await is_compiling.wait()
            async with quiet.measuring(print):
                happened.append("timed")
    assert happened == ["compiled", "timed"]


async def test_a_link_in_place_of_the_folder_is_not_followed(folder):
    folder.rmdir()
    Path("private").mkdir(mode=0o700)
    folder.symlink_to("private")
    with pytest.raises(OSError, match="shared"):
        async with quiet.working():
            pass
    assert Path("private").stat().st_mode & 0o777 == 0o700
    assert not list(Path("private").iterdir())
