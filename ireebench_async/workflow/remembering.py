"""Using the history from async code. SQLite is in a thread: leases and heartbeats need the loop."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio.from_thread
import anyio.to_thread

from ireebench_async.record.history import History, open_history

T = TypeVar("T")


async def with_history(
    path: Path, warn: Callable[[str], None], action: Callable[[History], T]
) -> T:
    """Warns if another process has it locked, and can be cancelled meanwhile."""

    def say(text: str) -> None:
        anyio.from_thread.run_sync(warn, text)

    def work() -> T:
        with open_history(path, say, keep_waiting=anyio.from_thread.check_cancelled) as history:
            return action(history)

    return await anyio.to_thread.run_sync(work)
