"""Keeps compiling and measuring apart on the controller, across ireebench processes and users.

Any number of compiles may run together, and so may a machine's lanes, but never one of each.
Each side holds a shared lock on its own file and enters once the other side's file is free.
"""

import fcntl
import os
import random
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import ContextVar

import anyio

from ireebench_async.support import log

# The same folder that holds a Linux or macOS device's lease.
SHARED_FOLDER = "/tmp/ireebench.lease"
_TRIES_IN_A_MOMENT = 20
_is_measuring = ContextVar("is_measuring", default=False)  # in this task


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
    """The side that `yields` frees its own file while it waits, or both would wait for ever."""
    own = _open(mine)
    other = _open(theirs)
    try:
        started = anyio.current_time()
        tries = 0
        while not (_try_lock(own, fcntl.LOCK_SH) and _try_lock(other, fcntl.LOCK_EX)):
            if yields:
                fcntl.flock(own, fcntl.LOCK_UN)
            tries += 1
            if tries == _TRIES_IN_A_MOMENT:
                waiting()
            await anyio.sleep(random.uniform(0.02, 0.08))
        fcntl.flock(other, fcntl.LOCK_UN)
        if tries:
            log.debug("lock wait", lock=theirs, seconds=round(anyio.current_time() - started, 2))
        yield
    finally:
        os.close(own)
        os.close(other)


def working() -> AbstractAsyncContextManager[None]:
    """Hold while loading the controller. It has priority, because other devices wait for builds."""
    return _take_turn("working", "measuring", yields=False, waiting=lambda: None)


@asynccontextmanager
async def measuring(waiting: Callable[[], None]) -> AsyncIterator[None]:
    """Hold while timing on the controller. `waiting` is called if that takes more than a moment."""
    if _is_measuring.get():  # a second turn would wait for a compile that waits for the first
        yield
        return
    async with _take_turn("measuring", "working", yields=True, waiting=waiting):
        token = _is_measuring.set(True)
        try:
            yield
        finally:
            _is_measuring.reset(token)
