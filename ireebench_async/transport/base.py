"""The seam: run a script, put and get a file, forward a port."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import anyio

from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.support import log
from ireebench_async.support.process import Completed
from ireebench_async.transport.shell import Channel, OnOutput, Shell

CONNECT_TIMEOUT = 10.0
COMMAND_TIMEOUT = 60.0
CHUNK_BYTES = 1 << 20
_MAX_IDLE_SHELLS = 4


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Joined, so that many small files take one write."""
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    if chunk:
        yield bytes(chunk)


class Transport(ABC):
    """One device.

    Methods raise `DeviceLost` when it stops answering, and `DeviceError` when it refuses.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._idle: list[Shell] = []
        # In the environment of all that runs until the next disconnect, so that what a cut link
        # strands can be found.
        self.mark = secrets.token_hex(8)
        self.family = ""  # what marks start with, from the next disconnect on

    @abstractmethod
    async def connect(self) -> None:
        """Reach the device, or reach it again."""

    @abstractmethod
    async def open(self, command: str) -> Channel:
        """Start a `sh` command in its own process group. It holds no `'`, `!` or newline."""

    @abstractmethod
    async def put(self, source: Path, destination: str) -> None: ...

    async def put_all(self, folder: str, files: Mapping[str, Path]) -> None:
        """By their paths below `folder`, whose folders are there. In one exchange, if it can."""
        for name, source in files.items():
            await self.put(source, f"{folder}/{name}")

    @abstractmethod
    async def get(self, source: str, destination: Path) -> None: ...

    @abstractmethod
    def forward(self, port: int) -> AbstractAsyncContextManager[int]:
        """A free loopback port here that leads to `port` on the device's loopback."""

    async def remove_forwards(self, port: int) -> None:
        """Remove forwards to `port` that a dead controller left."""
        return  # only adb's forwards outlive their owner

    async def run(
        self,
        script: str,
        *,
        timeout: float | None = COMMAND_TIMEOUT,
        on_output: OnOutput | None = None,
        functions: str = "",
    ) -> Completed:
        """Run a POSIX script.

        Cancelling kills its process group. A missed `timeout` is a lost device. `functions`
        defines some for the script. A shell reads a byte at a time, so it gets them only once.
        """
        started = anyio.current_time()
        with anyio.move_on_after(timeout):
            if self._idle:
                shell = self._idle.pop()
            else:
                shell = await Shell.start(self.open, self._env, self.mark)
            try:
                done = await shell.run(script, on_output, functions)
            except BaseException:
                shell.close()
                raise
            if len(self._idle) < _MAX_IDLE_SHELLS:
                self._idle.append(shell)
            else:
                shell.close()
            # Not the script itself, which may hold a device's `env`.
            milliseconds = round((anyio.current_time() - started) * 1000)
            log.debug("round trip", ms=milliseconds, sent=len(script), status=done.status)
            return done
        raise DeviceLost(f"no answer for {timeout:g} s")

    async def check(
        self, script: str, doing: str, *, timeout: float | None = COMMAND_TIMEOUT
    ) -> str:
        """The output of a script that must succeed."""
        done = await self.run(script, timeout=timeout)
        if done.status:
            raise DeviceError(f"{doing} {done.problem}")
        return done.text

    def disconnect(self) -> None:
        """End the idle shells, and whatever they left running."""
        self.mark = self.family + secrets.token_hex(8)[len(self.family) :]
        while self._idle:
            self._idle.pop().close()
