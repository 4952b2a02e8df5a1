"""A channel that is a program on the controller."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Self, cast

from ireebench_async.core.errors import DeviceLost
from ireebench_async.transport.inbox import Inbox
from ireebench_async.transport.outflow import Outflow
from ireebench_async.transport.shell import Stream

_STDIN = 0
_OUTPUTS: dict[int, Stream] = {1: "stdout", 2: "stderr"}


class ProcessChannel(asyncio.SubprocessProtocol):
    """It ends once the program has gone and all its output has been read."""

    ending = "its ssh session ended"
    _process: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self._inbox = Inbox(self._set_reading)
        self.receive = self._inbox.receive
        self._outflow = Outflow()

    @classmethod
    async def start(cls, *argv: str) -> Self:
        """In a process group of its own, and with no terminal."""
        loop = asyncio.get_running_loop()
        _, channel = await loop.subprocess_exec(cls, *argv, start_new_session=True)
        return channel

    @property
    def has_exited(self) -> bool:
        return self._process.get_returncode() is not None

    def _set_reading(self, reading: bool) -> None:
        for descriptor in _OUTPUTS:
            pipe = cast(asyncio.ReadTransport, self._process.get_pipe_transport(descriptor))
            if reading:
                pipe.resume_reading()
            else:
                pipe.pause_reading()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._inbox.add(_OUTPUTS[fd], data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inbox.end(self.ending)
        self._outflow.end()
        self._process.close()

    def pause_writing(self) -> None:
        self._outflow.pause()

    def resume_writing(self) -> None:
        self._outflow.resume()

    async def send(self, data: bytes) -> None:
        """No data ends the program's input."""
        pipe = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))
        if pipe.is_closing():
            raise DeviceLost(self.ending)
        if data:
            pipe.write(data)
        else:
            pipe.write_eof()
        await self._outflow.drained()

    def close(self) -> None:
        if not self.has_exited:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), signal.SIGKILL)
        # Other processes may hold its pipes, as an ssh master does.
        for descriptor in (_STDIN, *_OUTPUTS):
            if pipe := self._process.get_pipe_transport(descriptor):
                pipe.close()
