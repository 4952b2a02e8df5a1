"""A phone, through an adb server."""

import os
import re
import struct
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import anyio

from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.core.text import printable
from ireebench_async.support.tasks import cleanup
from ireebench_async.transport.adb_server import AdbRefused, AdbServer, AdbSocket
from ireebench_async.transport.base import CHUNK_BYTES, CONNECT_TIMEOUT, Transport
from ireebench_async.transport.shell import Channel, Stream

_STDIN, _STDOUT, _STDERR, _EXIT = range(4)
_HEADER = struct.Struct("<BI")
_SYNC_BLOCK = 64 << 10
_STATES = {
    "unauthorized": "unauthorized. Unlock the phone and accept the USB debugging prompt",
    "permissions": "no permissions. Add a udev rule for the phone and join the plugdev group",
    "offline": "offline. Replug the cable, or run `adb reconnect offline`",
    "not found": "not attached. Check the cable, USB debugging, and the serial in `adb devices`",
}


def explain_state(message: str) -> str:
    return next(
        (advice for word, advice in _STATES.items() if word in message), message.partition("\n")[0]
    )


class _AdbChannel:
    """Shell protocol v2, which keeps the two streams apart."""

    def __init__(self, socket: AdbSocket) -> None:
        self._socket, self._buffer = socket, bytearray()
        self.close = socket.close

    async def send(self, data: bytes) -> None:
        await self._socket.write(_HEADER.pack(_STDIN, len(data)) + data)

    async def receive(self) -> tuple[Stream, bytes]:
        """Joins the packets of one stream that are already here."""
        found, output = None, b""
        while True:
            kind, length = (
                _HEADER.unpack_from(self._buffer)
                if len(self._buffer) >= _HEADER.size
                else (None, 0)
            )
            is_whole = len(self._buffer) >= (end := _HEADER.size + length)
            if found and not (is_whole and kind == found):
                return ("stdout" if found == _STDOUT else "stderr"), output
            if not is_whole:
                self._buffer += await self._socket.read_some()
                continue
            if kind == _EXIT:
                raise DeviceLost("its shell was killed")
            if kind in (_STDOUT, _STDERR):
                found, output = kind, output + self._buffer[_HEADER.size : end]
            del self._buffer[:end]


def _sync_packet(kind: bytes, data: bytes) -> bytes:
    return kind + struct.pack("<I", len(data)) + data


class AdbTransport(Transport):
    def __init__(self, server: AdbServer, serial: str, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._server, self._serial = server, serial
        self._select = f"host:transport:{serial}"
        self._on_network = bool(re.fullmatch(r".+:\d+", serial))
        self._connected_before = False

    async def connect(self) -> None:
        self.disconnect()
        with anyio.move_on_after(CONNECT_TIMEOUT):
            if self._on_network:
                await self._connect_over_network()
            self._connected_before = True
            if "shell_v2" not in await self._features():
                raise DeviceError(
                    "its adbd has no shell v2 protocol. ireebench needs Android 10 or later"
                )
            return
        raise DeviceLost(
            f"unreachable: no answer from {self._serial}. Check its power and the network"
        )

    async def _features(self) -> str:
        try:
            return await self._server.ask(self._select, "host:features")
        except AdbRefused as refusal:
            raise DeviceLost(explain_state(str(refusal))) from None

    async def _connect_over_network(self) -> None:
        # After a silent cut the server still lists the phone as a device, so ask the phone itself.
        with suppress(DeviceLost), anyio.move_on_after(3 if self._connected_before else None):
            if self._connected_before:
                (await self._server.open(self._select, "sync:")).close()
            else:
                await self._features()
            return
        with suppress(AdbRefused):
            await self._server.ask(f"host:disconnect:{self._serial}")
        reply = await self._server.ask(f"host:connect:{self._serial}")
        if "connected to" not in reply and "authenticate" not in reply:
            raise DeviceLost(
                f"unreachable: {reply}. Check that the phone is on, with wireless debugging"
            )

    async def _service(self, service: str) -> AdbSocket:
        try:
            return await self._server.open(self._select, service)
        except AdbRefused as refusal:
            raise DeviceLost(explain_state(str(refusal))) from None

    async def open(self, command: str) -> Channel:
        return _AdbChannel(await self._service(f"shell,v2,raw:{command}"))

    async def restart_adbd(self, *, as_root: bool) -> bool:
        """`adb root` or `adb unroot`. True if adbd is restarting, which closes all its streams."""
        reply = b""
        with (
            suppress(DeviceLost),
            closing(await self._service("root:" if as_root else "unroot:")) as socket,
        ):
            while not reply.endswith(b"\n"):
                reply += await socket.read(1)
        return b"restarting" in reply

    async def put(self, source: Path, destination: str) -> None:
        with closing(await self._service("sync:")) as socket, source.open("rb") as file:
            await socket.write(
                _sync_packet(b"SEND", os.fsencode(destination) + b",33188")
            )  # a file, 0644
            while chunk := file.read(CHUNK_BYTES):
                blocks = range(0, len(chunk), _SYNC_BLOCK)
                await socket.write(
                    b"".join(_sync_packet(b"DATA", chunk[at : at + _SYNC_BLOCK]) for at in blocks)
                )
                await anyio.lowlevel.checkpoint()
            await socket.write(b"DONE" + struct.pack("<I", int(time.time())))
            await self._sync_reply(socket, f"cannot write {destination}")

    async def get(self, source: str, destination: Path) -> None:
        with closing(await self._service("sync:")) as socket, destination.open("wb") as file:
            await socket.write(_sync_packet(b"RECV", os.fsencode(source)))
            while (block := await self._sync_reply(socket, f"cannot read {source}")) is not None:
                file.write(block)

    @staticmethod
    async def _sync_reply(socket: AdbSocket, doing: str) -> bytes | None:
        kind, length = struct.unpack("<4sI", await socket.read(8))
        if kind == b"FAIL":
            raise DeviceError(f"{doing}: {printable(await socket.read(length))}")
        return await socket.read(length) if kind == b"DATA" else None

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        server_port = None
        try:
            # Shielded, because a forward whose number we never learnt could not be removed.
            with anyio.move_on_after(2, shield=True):
                # With tcp:0 the server picks a free port, so no one's forward is replaced.
                with closing(await self._service(f"host:forward:tcp:0;tcp:{port}")) as socket:
                    await socket.expect_okay()
                    server_port = int(await socket.read_text())
            if server_port is None:
                raise DeviceLost("the adb server did not answer a request for a forward")
            async with self._server.reach(server_port) as local_port:
                yield local_port
        finally:
            with cleanup(1):
                await self.remove_forwards(port, server_port)

    async def remove_forwards(self, port: int, server_port: int | None = None) -> None:
        # Listing first: ours may have vanished with the phone, and its number gone to someone else.
        ours = rf"^{re.escape(self._serial)} (tcp:{server_port or '[0-9]+'}) tcp:{port}$"
        for local in re.findall(ours, await self._server.ask("host:list-forward"), re.MULTILINE):
            with closing(await self._service(f"host:killforward:{local}")) as socket:
                await socket.expect_okay()
