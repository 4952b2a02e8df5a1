"""The controller itself."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio.to_thread

from ireebench_async.core.errors import DeviceError
from ireebench_async.transport.base import Transport
from ireebench_async.transport.process_channel import ProcessChannel
from ireebench_async.transport.shell import Channel


class _LocalChannel(ProcessChannel):
    ending = "its shell was killed"

    def process_exited(self) -> None:
        self.connection_lost(None)  # what it left running may keep its pipes open


class LocalTransport(Transport):
    async def connect(self) -> None:
        self.disconnect()

    async def open(self, command: str) -> Channel:
        return await _LocalChannel.start("/bin/sh", "-c", command)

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
