"""Reading a journal while its sweep writes it."""

import os
from collections.abc import AsyncIterator, Callable, Iterator
from io import BufferedReader
from pathlib import Path

import anyio

from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Event
from ireebench_async.record.journal import JOURNAL, journal_of, parse_event
from ireebench_async.record.run_folder import RUNS, is_running

_HEAD_START_SECONDS = 3
_LINES_BETWEEN_CHECKPOINTS = 1000  # so that Ctrl-C works while a long journal is caught up with


def newest_run() -> Path:
    journals = list(RUNS.glob(f"*/{JOURNAL}"))
    if not journals:
        raise UsageError(f"there is no run under {RUNS.absolute()}. Give a run's folder.")
    return max(journals, key=lambda path: path.stat().st_mtime).parent


def _whole_lines(file: BufferedReader) -> Iterator[bytes]:
    """Leaves the file at the start of a line that is still being written."""
    for line in iter(file.readline, b""):
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


async def wait_for_journal(folder: Path) -> None:
    """A follower that starts together with its sweep may get there first."""
    with anyio.move_on_after(_HEAD_START_SECONDS):
        while not (folder / JOURNAL).exists():
            await anyio.sleep(0.1)


async def follow(folder: Path, idle: Callable[[], object]) -> AsyncIterator[Event]:
    """Every event from the first, until the writer has gone. `idle` is called before each wait."""
    with journal_of(folder).open("rb") as file:
        if not file.peek(1):
            await anyio.sleep(0.5)  # the sweep has made the file and is about to lock it
        while True:
            running = is_running(folder)  # asked first, so that the last lines are not missed
            for count, line in enumerate(_whole_lines(file), 1):
                if event := parse_event(line):
                    yield event
                if count % _LINES_BETWEEN_CHECKPOINTS == 0:
                    await anyio.lowlevel.checkpoint()
            if not running:
                return
            idle()
            await anyio.sleep(0.1)
