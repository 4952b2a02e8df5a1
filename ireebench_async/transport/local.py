"""The controller itself."""

import asyncio
import os
import shutil
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import cast

import anyio.to_thread

from ireebench_async.core.errors import DeviceError
from ireebench_async.transport.base import Transport
from ireebench_async.transport.inbox import Inbox
from ireebench_async.transport.shell import Channel, Stream

_STDIN = 0
_OUTPUTS: dict[int, Stream] = {1: "stdout", 2: "stderr"}


class _LocalChannel(asyncio.SubprocessProtocol):
    _process: asyncio.SubprocessTransport

    def __init__(self) -> None:
        self._inbox = Inbox(self._set_reading)
        self.receive = self._inbox.receive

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

    def process_exited(self) -> None:
        self._inbox.end("its shell was killed")
        self._process.close()

    async def send(self, data: bytes) -> None:
        pipe = cast(asyncio.WriteTransport, self._process.get_pipe_transport(_STDIN))
        pipe.write(data)

    def close(self) -> None:
        if self._process.get_returncode() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), signal.SIGKILL)


class LocalTransport(Transport):
    async def connect(self) -> None:
        self.disconnect()

    async def open(self, command: str) -> Channel:
        loop = asyncio.get_running_loop()
        _, channel = await loop.subprocess_exec(
            _LocalChannel, "/bin/sh", "-c", command, start_new_session=True
        )
        return channel

    async def put(self, source: Path, destination: str) -> None:
        await self._copy(source, Path(destination))

    async def get(self, source: str, destination: Path) -> None:
        await self._copy(Path(source), destination)

    @staticmethod
    async def _copy(source: Path, destination: Path) -> None:
        try:
            await anyio.to_thread.run_sync(
                shutil.copyfile, source, destination, abandon_on_cancel=True
            )
        except OSError as error:
            raise DeviceError(f"cannot copy {source} to {destination}: {error.strerror}") from None

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        yield port
