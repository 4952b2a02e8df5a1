"""Keeps compiling and measuring apart on the controller, across ireebench processes and users.

Any number of compiles may run together, and so may the lanes of one machine, but never one of each.
Each side holds a shared lock on its own file and enters once the other side's file is free.
"""

import fcntl
import os
import random
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

import anyio

# The same folder that holds a Linux or macOS device's lease.
SHARED_FOLDER = "/tmp/ireebench.lease"


def _open(name: str) -> int:
    with suppress(FileExistsError):
        os.mkdir(SHARED_FOLDER)
    with suppress(PermissionError):
        os.chmod(SHARED_FOLDER, 0o777)
    descriptor = os.open(f"{SHARED_FOLDER}/{name}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW)
    with suppress(PermissionError):
        os.fchmod(descriptor, 0o644)
    return descriptor


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@asynccontextmanager
async def _take_turn(
    mine: str, theirs: str, *, yields: bool, waiting: Callable[[], None]
) -> AsyncIterator[None]:
    own, other = _open(mine), _open(theirs)
    try:
        tries = 0
        while not (_try_lock(own, fcntl.LOCK_SH) and _try_lock(other, fcntl.LOCK_EX)):
            if yields:
                fcntl.flock(own, fcntl.LOCK_UN)
            if (tries := tries + 1) == 20:
                waiting()
            await anyio.sleep(random.uniform(0.02, 0.08))
        fcntl.flock(other, fcntl.LOCK_UN)
        yield
    finally:
        os.close(own)
        os.close(other)


def working() -> AbstractAsyncContextManager[None]:
    """Hold while loading the controller. It has priority, because other devices wait for builds."""
    return _take_turn("working", "measuring", yields=False, waiting=lambda: None)


def measuring(waiting: Callable[[], None]) -> AbstractAsyncContextManager[None]:
    """Hold while timing on the controller. `waiting` is called if that takes more than a moment."""
    return _take_turn("measuring", "working", yields=True, waiting=waiting)
