"""The adb server's socket protocol.

The `adb` program exits 0 when a phone dies mid-command, and costs six times the CPU.
"""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Any, Protocol

import anyio

from ireebench_async.core.errors import DeviceError, DeviceLost, UsageError
from ireebench_async.core.text import printable
from ireebench_async.transport.tcp import acknowledge_now

_DEFAULT_HOST = "127.0.0.1"
_DEFAULT_PORT = 5037
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CLOSED = "the adb connection closed"
_READ_BYTES = 256 << 10

# A serial may hold spaces, so it is the state that shows where the serial ends.
_LISTING = re.compile(
    r"(?P<serial>.+?)\s+"
    r"(?P<state>device|offline|unauthorized|authorizing|connecting|bootloader|recovery"
    r"|rescue|sideload|host|detached|unknown|no permissions)"
    r"(?:[\s;](?P<details>.*))?"
)
_MODEL = re.compile(r"\bmodel:(?P<model>\S+)")
_CHATTER = ("*", "List of", "adb server")
_TCP_SOCKET = re.compile(r"tcp:(?:\[?(?P<host>.+?)\]?:)?(?P<port>\d{1,5})")
_UNIX_SOCKET = re.compile(r"local(?P<namespace>filesystem|abstract|):(?P<name>.+)")


@dataclass(frozen=True)
class Attached:
    serial: str
    state: str
    model: str | None


def parse_devices(listing: str) -> list[Attached]:
    """Read `adb devices -l`, with or without the server's chatter."""
    phones = []
    for line in listing.splitlines():
        fields = _LISTING.fullmatch(line.strip())
        if fields and not line.startswith(_CHATTER):
            model = _model_in(fields["details"] or "")
            phones.append(Attached(fields["serial"], fields["state"], model))
    return phones


def _model_in(details: str) -> str | None:
    match = _MODEL.search(details)
    return match["model"] if match else None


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
    """A connection to the server, over asyncio's streams or asyncssh's.

    `errors` are what these streams raise, beyond the usual, when the connection breaks.
    """

    def __init__(
        self, reader: Reader, writer: Writer, errors: tuple[type[Exception], ...] = ()
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._errors: tuple[type[Exception], ...] = (OSError, EOFError, *errors)
        self.close = writer.close
        self._socket = writer.get_extra_info("socket")

    async def read(self, count: int) -> bytes:
        acknowledge_now(self._socket)
        try:
            return await self._reader.readexactly(count)
        except self._errors:
            raise DeviceLost(_CLOSED) from None

    async def read_some(self) -> bytes:
        acknowledge_now(self._socket)
        try:
            data = await self._reader.read(_READ_BYTES)
        except self._errors:
            raise DeviceLost(_CLOSED) from None
        if not data:
            raise DeviceLost(_CLOSED)
        return data

    async def write(self, data: bytes) -> None:
        try:
            self._writer.write(data)
            await self._writer.drain()
        except self._errors:
            raise DeviceLost(_CLOSED) from None

    async def read_text(self) -> str:
        """A text, which follows its length in four hexadecimal digits."""
        length = int(await self.read(4), 16)
        return printable(await self.read(length))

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
        host = os.environ.get("ANDROID_ADB_SERVER_ADDRESS") or _DEFAULT_HOST
        port = os.environ.get("ANDROID_ADB_SERVER_PORT") or _DEFAULT_PORT
        spec = f"tcp:{host}:{port}"
    tcp = _TCP_SOCKET.fullmatch(spec)
    if tcp:
        return tcp["host"] or _DEFAULT_HOST, int(tcp["port"])
    unix = _UNIX_SOCKET.fullmatch(spec)
    if unix and unix["namespace"] == "abstract":
        return "\0" + unix["name"]
    if unix:
        return unix["name"]
    raise UsageError(
        f"ADB_SERVER_SOCKET or ANDROID_ADB_SERVER_PORT: cannot read '{spec}'. Use tcp:HOST:PORT."
    )


class AdbServer:
    """The controller's adb server: started if need be, and never killed, since others share it."""

    def __init__(self) -> None:
        self._starting = anyio.Lock()

    async def _dial(self) -> AdbSocket:
        address = server_address()
        if isinstance(address, str):
            return AdbSocket(*await asyncio.open_unix_connection(address))
        return AdbSocket(*await asyncio.open_connection(*address))

    async def _start(self) -> None:
        adb = shutil.which("adb")
        if not adb:
            raise DeviceError(
                "adb is not installed. Install Android's platform tools and put adb on PATH"
            )
        await anyio.run_process(
            [adb, "start-server"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            check=False,
            start_new_session=True,
        )

    @asynccontextmanager
    async def reach(self, port: int) -> AsyncIterator[int]:
        """A loopback port here for a port that the server listens on."""
        address = server_address()
        if not isinstance(address, str) and address[0] not in _LOOPBACK:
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
        with suppress(OSError):
            return await self._dial()
        async with self._starting:
            with suppress(OSError):  # another task may have started it while this one waited
                return await self._dial()
            try:
                await self._start()
                return await self._dial()
            except OSError as error:
                raise DeviceLost(
                    f"the adb server is unreachable ({error}). Try `adb start-server`"
                ) from None

    async def ask(self, *services: str) -> str:
        """The text with which the last service answers."""
        with closing(await self.open(*services)) as socket:
            return await socket.read_text()

    async def attached(self) -> list[Attached]:
        return parse_devices(await self.ask("host:devices-l"))
