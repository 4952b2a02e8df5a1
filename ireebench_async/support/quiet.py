"""Keeps compiling and measuring apart on the controller, across ireebench processes and users.

Any number of compiles may run together, and so may a machine's lanes, but never one of each.
Each side holds a shared lock on its own file and enters once the other side's file is free.
Each holder also keeps a note, which says who it is, and whose time shows that it is not paused.
"""

import fcntl
import os
import random
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

import anyio

from ireebench_async.core.text import printable
from ireebench_async.support import controller, log
from ireebench_async.support.tasks import background

# The same folder that holds a Linux or macOS device's lease.
SHARED_FOLDER = "/tmp/ireebench.lease"
PAUSED_SECONDS = 20.0  # as long as a lease lasts
_BEAT_SECONDS = 2.0
_TRIES_IN_A_MOMENT = 20
_NOTE_BYTES = 200
Say = Callable[[str], None]


class _Holder(NamedTuple):
    who: str
    is_paused: bool


def _whoami() -> str:
    return f"{controller.person()}, pid {os.getpid()}"


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class _Turn(ExitStack):
    """Every user can write the folder, so nothing here follows a link."""

    def __init__(self, mine: str, theirs: str, say: Say) -> None:
        super().__init__()
        self._mine = mine
        self._theirs = theirs
        self._say = say
        self._last_beat = time.monotonic()
        self.has_lapsed = False  # we were paused, and others may have gone on

    def open(self) -> None:
        with suppress(FileExistsError):
            os.mkdir(SHARED_FOLDER)
        self._folder = os.open(SHARED_FOLDER, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self.callback(os.close, self._folder)
        with suppress(PermissionError):
            os.fchmod(self._folder, 0o777)
        self._own = self._open_lock(self._mine)
        self._other = self._open_lock(self._theirs)

    def _open(self, name: str, flags: int = os.O_RDONLY) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)

    def _create(self, name: str) -> int:
        descriptor = self._open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o644)  # whatever the umask
        return descriptor

    def _open_lock(self, side: str) -> int:
        try:
            descriptor = self._create(f"{side}.lock")
        except FileExistsError:
            descriptor = self._open(f"{side}.lock")
        self.callback(os.close, descriptor)
        return descriptor

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(name, dir_fd=self._folder)

    def _leave_note(self) -> int | None:
        name = f"{self._mine}.note.{secrets.token_hex(6)}"
        with suppress(OSError):  # others then wait without knowing for whom
            note = self._create(name)
            self.callback(os.close, note)
            self.callback(self._remove, name)
            fcntl.flock(note, fcntl.LOCK_SH)
            os.write(note, _whoami().encode())
            return note
        return None

    def _holders(self) -> Iterator[_Holder]:
        for name in os.listdir(self._folder):
            if not name.startswith(f"{self._theirs}.note."):
                continue
            with suppress(OSError), open(self._open(name), "rb") as note:
                age = time.time() - os.fstat(note.fileno()).st_mtime
                is_old = age > PAUSED_SECONDS
                if not _try_lock(note.fileno(), fcntl.LOCK_EX):
                    yield _Holder(printable(note.read(_NOTE_BYTES)), is_old)
                elif is_old:  # its process has died
                    self._remove(name)

    async def wait(self, *, yields: bool) -> None:
        """The side that `yields` frees its own file meanwhile, or both would wait for ever."""
        started = anyio.current_time()
        tries = 0
        while not (_try_lock(self._own, fcntl.LOCK_SH) and _try_lock(self._other, fcntl.LOCK_EX)):
            if yields:
                fcntl.flock(self._own, fcntl.LOCK_UN)
            tries += 1
            if tries % _TRIES_IN_A_MOMENT == 0 and self._look_around(tries, is_timing=yields):
                break
            await anyio.sleep(random.uniform(0.02, 0.08))
        fcntl.flock(self._other, fcntl.LOCK_UN)
        if tries:
            seconds = round(anyio.current_time() - started, 2)
            log.debug("lock wait", lock=self._theirs, seconds=seconds)

    def _look_around(self, tries: int, *, is_timing: bool) -> bool:
        """Says whom we wait for. True if there is no need to."""
        holders = list(self._holders())
        strangers = "; ".join(sorted({holder.who for holder in holders} - {_whoami()}))
        is_first_look = tries == _TRIES_IN_A_MOMENT
        if is_timing:  # the compiler of a paused process runs on, so there is no way round it
            if is_first_look:
                self._say(" of ".join(filter(None, ["waiting for the compiler", strangers])))
            return False
        if holders and all(holder.is_paused for holder in holders):
            self._say(f"going on: the sweep of {strangers} is paused")
            return True
        if is_first_look and (strangers or not holders):
            self._say(f"waiting for the timings of {strangers or 'another sweep'} on this machine")
        return False

    def announce(self) -> None:
        self._note = self._leave_note()
        self._last_beat = time.monotonic()

    def beat(self) -> None:
        now = time.monotonic()
        if now - self._last_beat > PAUSED_SECONDS - 2 * _BEAT_SECONDS:
            self.has_lapsed = True
        self._last_beat = now
        if self._note is not None:
            with suppress(OSError):
                os.utime(self._note)

    async def keep_beating(self) -> None:
        while True:
            await anyio.sleep(_BEAT_SECONDS)
            self.beat()


_timing_turn: ContextVar[_Turn | None] = ContextVar("timing_turn", default=None)


@asynccontextmanager
async def working(say: Say = lambda _: None) -> AsyncIterator[None]:
    """Hold while loading the controller. It has priority, because other devices wait for builds."""
    turn = _Turn("working", "measuring", say)
    with turn:
        turn.open()
        turn.announce()
        await turn.wait(yields=False)
        yield


@asynccontextmanager
async def measuring(say: Say) -> AsyncIterator[None]:
    """Hold while timing on the controller. `say` is told of a wait of more than a moment."""
    if turn := _timing_turn.get():  # a second turn would wait for a compile that waits for this one
        turn.beat()
        if turn.has_lapsed:
            await turn.wait(yields=True)
            turn.has_lapsed = False
        yield
        return
    turn = _Turn("measuring", "working", say)
    with turn:
        turn.open()
        await turn.wait(yields=True)
        turn.announce()
        token = _timing_turn.set(turn)
        try:
            async with background(turn.keep_beating):
                yield
        finally:
            _timing_turn.reset(token)
