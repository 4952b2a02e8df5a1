"""The adb server's socket protocol.

The `adb` program exits 0 when a phone dies mid-command, and costs six times the CPU.
"""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from ireebench_async.core.errors import DeviceError, DeviceLost, UsageError
from ireebench_async.core.text import printable
from ireebench_async.transport.tcp import acknowledge_now

_LISTING = re.compile(
    r"(?P<serial>.+?)\s+(?P<state>device|offline|unauthorized|authorizing|connecting|bootloader|recovery"
    r"|rescue|sideload|host|detached|unknown|no permissions)(?:[\s;](?P<rest>.*))?"
)


@dataclass(frozen=True)
class Attached:
    serial: str
    state: str
    model: str | None


def parse_devices(listing: str) -> list[Attached]:
    """Read `adb devices -l`, with or without the server's chatter."""
    found = []
    for line in listing.splitlines():
        match = _LISTING.fullmatch(line.strip())
        if match and not line.startswith(("*", "List of", "adb server")):
            model = re.search(r"\bmodel:(\S+)", match["rest"] or "")
            found.append(Attached(match["serial"], match["state"], model[1] if model else None))
    return found


class AdbRefused(DeviceLost):
    """The server answered FAIL."""


class Reader(Protocol):
    async def read(self, n: int, /) -> bytes: ...
    async def readexactly(self, n: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> None: ...
    async def drain(self) -> None: ...
    def close(self) -> None: ...
    def get_extra_info(self, name: str, /) -> Any: ...


class AdbSocket:
    def __init__(
        self, reader: Reader, writer: Writer, errors: tuple[type[Exception], ...] = ()
    ) -> None:
        self._reader, self._writer = reader, writer
        self._errors: tuple[type[Exception], ...] = (OSError, EOFError, *errors)
        self.close = writer.close
        self._socket = writer.get_extra_info("socket")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except self._errors:
            raise DeviceLost("the adb connection closed") from None

    async def read(self, count: int) -> bytes:
        acknowledge_now(self._socket)
        with self._translated():
            return await self._reader.readexactly(count)

    async def read_some(self) -> bytes:
        acknowledge_now(self._socket)
        with self._translated():
            if not (data := await self._reader.read(1 << 18)):
                raise EOFError
            return data

    async def write(self, data: bytes) -> None:
        with self._translated():
            self._writer.write(data)
            await self._writer.drain()

    async def read_text(self) -> str:
        return printable(await self.read(int(await self.read(4), 16)))

    async def expect_okay(self) -> None:
        reply = await self.read(4)
        if reply == b"FAIL":
            raise AdbRefused(await self.read_text())
        if reply != b"OKAY":
            raise DeviceError("what listens on the adb server's port is not an adb server")

    async def request(self, service: str) -> None:
        data = service.encode()
        await self.write(b"%04x%s" % (len(data), data))
        await self.expect_okay()


def server_address() -> str | tuple[str, int]:
    """A Unix socket's path, or a host and port, from the variables that adb itself reads."""
    spec = os.environ.get("ADB_SERVER_SOCKET")
    if not spec:
        host = os.environ.get("ANDROID_ADB_SERVER_ADDRESS") or "127.0.0.1"
        spec = f"tcp:{host}:{os.environ.get('ANDROID_ADB_SERVER_PORT') or 5037}"
    if found := re.fullmatch(r"tcp:(?:\[?(.+?)\]?:)?(\d{1,5})", spec):
        return found[1] or "127.0.0.1", int(found[2])
    if found := re.fullmatch(r"local(filesystem|abstract|):(.+)", spec):
        return ("\0" if found[1] == "abstract" else "") + found[2]
    raise UsageError(
        f"ADB_SERVER_SOCKET or ANDROID_ADB_SERVER_PORT: cannot read '{spec}'. Use tcp:HOST:PORT."
    )


class AdbServer:
    """The controller's adb server. It is started if need be, and never killed: others share it."""

    def __init__(self) -> None:
        self._starting = anyio.Lock()

    async def _dial(self) -> AdbSocket:
        address = server_address()
        if isinstance(address, str):
            return AdbSocket(*await asyncio.open_unix_connection(address))
        return AdbSocket(*await asyncio.open_connection(*address))

    async def _start(self) -> None:
        if not (adb := shutil.which("adb")):
            raise DeviceError(
                "adb is not installed. Install Android's platform tools and put adb on PATH"
            )
        silent = subprocess.DEVNULL
        await anyio.run_process(
            [adb, "start-server"], stdout=silent, stderr=silent, check=False, start_new_session=True
        )

    @asynccontextmanager
    async def reach(self, port: int) -> AsyncIterator[int]:
        """A loopback port here for a port that the server listens on."""
        address = server_address()
        if not isinstance(address, str) and address[0] not in ("127.0.0.1", "localhost", "::1"):
            raise DeviceError(
                f"the adb server's forwards are on {address[0]}. Reach that host with `via`"
            )
        yield port

    async def open(self, *services: str) -> AdbSocket:
        """A socket on which each service in turn has been accepted."""
        socket = await self._dial_or_start()
        try:
            for service in services:
                await socket.request(service)
        except BaseException:
            socket.close()
            raise
        return socket

    async def _dial_or_start(self) -> AdbSocket:
        try:
            return await self._dial()
        except OSError:
            pass
        async with self._starting:
            try:
                try:
                    return await self._dial()
                except OSError:
                    await self._start()
                    return await self._dial()
            except OSError as error:
                raise DeviceLost(
                    f"the adb server is unreachable ({error}). Try `adb start-server`"
                ) from None

    async def ask(self, *services: str) -> str:
        socket = await self.open(*services)
        try:
            return await socket.read_text()
        finally:
            socket.close()

    async def attached(self) -> list[Attached]:
        return parse_devices(await self.ask("host:devices-l"))
