"""Reading a journal while its sweep writes it."""

from collections.abc import AsyncIterator, Callable
from pathlib import Path

import anyio

from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Event
from ireebench_async.record.journal import JOURNAL, journal_of, parse_event
from ireebench_async.record.run_folder import RUNS, is_running


def newest_run() -> Path:
    if not (journals := list(RUNS.glob(f"*/{JOURNAL}"))):
        raise UsageError(f"there is no run under {RUNS.absolute()}. Give a run's folder.")
    return max(journals, key=lambda path: path.stat().st_mtime).parent


async def follow(folder: Path, idle: Callable[[], object]) -> AsyncIterator[Event]:
    """Every event from the first, until the writer has gone. `idle` is called before each wait."""
    with journal_of(folder).open("rb") as file:
        if not file.peek(1):
            await anyio.sleep(0.5)  # the sweep has made the file and is about to lock it
        while True:
            running = is_running(folder)  # asked first, so that the last lines are not missed
            count = 0
            while (line := file.readline()).endswith(b"\n"):
                if event := parse_event(line):
                    yield event
                if (count := count + 1) % 1000 == 0:
                    await anyio.lowlevel.checkpoint()
            file.seek(-len(line), 1)
            if not running:
                return
            idle()
            await anyio.sleep(0.1)
