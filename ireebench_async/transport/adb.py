"""A phone, through an adb server."""

import os
import re
import stat
import struct
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import anyio

from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.core.text import printable
from ireebench_async.support.tasks import cleanup
from ireebench_async.transport.adb_server import AdbRefused, AdbServer, AdbSocket
from ireebench_async.transport.base import CONNECT_TIMEOUT, Transport, in_chunks
from ireebench_async.transport.shell import Channel, Stream

# A packet of shell protocol v2 is a kind, a length, and that many bytes.
_SHELL_HEADER = struct.Struct("<BI")
_STDIN = 0
_OUTPUTS: dict[int, Stream] = {1: "stdout", 2: "stderr"}
_EXIT = 3

# A packet of the sync protocol, which moves files, starts with a word and a number.
_SYNC_HEADER = struct.Struct("<4sI")
_SYNC_BLOCK_BYTES = 64 << 10
_FILE_MODE = stat.S_IFREG | 0o644

# Puts a file on the phone of a serial by another way. False if it has not.
Relay = Callable[[Path, str, str], Awaitable[bool]]

_PING_TIMEOUT = 3.0
_FORWARD_TIMEOUT = 2.0
_ADVICE = {
    "unauthorized": "unauthorized. Unlock the phone and accept the USB debugging prompt",
    "permissions": "no permissions. Add a udev rule for the phone and join the plugdev group",
    "offline": "offline. Replug the cable, or run `adb reconnect offline`",
    "not found": "not attached. Check the cable, USB debugging, and the serial in `adb devices`",
}


def explain_state(message: str) -> str:
    """What to do about the server's complaint, or else its first line."""
    for state, advice in _ADVICE.items():
        if state in message:
            return advice
    return message.partition("\n")[0]


class AdbChannel:
    """Shell protocol v2, which keeps the two streams apart."""

    def __init__(self, socket: AdbSocket) -> None:
        self._socket = socket
        self._buffer = bytearray()
        self.close = socket.close

    async def send(self, data: bytes) -> None:
        await self._socket.write(_SHELL_HEADER.pack(_STDIN, len(data)) + data)

    async def receive(self) -> tuple[Stream, bytes]:
        """Joins the packets of one stream that are already here."""
        while True:
            kind = self._next_kind()
            if kind is None:
                self._buffer += await self._socket.read_some()
            elif kind in _OUTPUTS:
                output = self._take_packet()
                while self._next_kind() == kind:
                    output += self._take_packet()
                return _OUTPUTS[kind], bytes(output)
            elif kind == _EXIT:
                raise DeviceLost("its shell was killed")
            else:
                self._take_packet()

    def _next_kind(self) -> int | None:
        """The kind of the first packet in the buffer, if all of it is here."""
        if len(self._buffer) < _SHELL_HEADER.size:
            return None
        kind, length = _SHELL_HEADER.unpack_from(self._buffer)
        if len(self._buffer) < _SHELL_HEADER.size + length:
            return None
        return int(kind)

    def _take_packet(self) -> bytearray:
        _, length = _SHELL_HEADER.unpack_from(self._buffer)
        end = _SHELL_HEADER.size + length
        data = self._buffer[_SHELL_HEADER.size : end]
        del self._buffer[:end]
        return data


def _sync_packet(kind: bytes, data: bytes) -> bytes:
    return _SYNC_HEADER.pack(kind, len(data)) + data


async def _sync_reply(socket: AdbSocket, failure: str) -> bytes | None:
    """A block of a file, or None once the transfer is complete."""
    kind, length = _SYNC_HEADER.unpack(await socket.read(_SYNC_HEADER.size))
    if kind == b"FAIL":
        reason = printable(await socket.read(length))
        raise DeviceError(f"{failure}: {reason}")
    if kind == b"DATA":
        return await socket.read(length)
    return None


def _sending(files: Mapping[str, Path]) -> Iterator[bytes]:
    for destination, source in files.items():
        yield _sync_packet(b"SEND", os.fsencode(f"{destination},{_FILE_MODE}"))
        with source.open("rb") as file:
            while block := file.read(_SYNC_BLOCK_BYTES):
                yield _sync_packet(b"DATA", block)
        yield _SYNC_HEADER.pack(b"DONE", int(time.time()))


async def _write_in_chunks(socket: AdbSocket, pieces: Iterable[bytes]) -> None:
    for chunk in in_chunks(pieces):
        await socket.write(chunk)
        await anyio.lowlevel.checkpoint()


async def _await_answers(socket: AdbSocket, destinations: Iterable[str]) -> None:
    for destination in destinations:
        await _sync_reply(socket, f"cannot write {destination}")


class AdbTransport(Transport):
    def __init__(
        self, server: AdbServer, serial: str, env: Mapping[str, str], relay: Relay | None = None
    ) -> None:
        super().__init__(env)
        self._relay = relay
        self._server = server
        self._serial = serial
        self._select = f"host:transport:{serial}"  # sends the next request to this phone
        self._on_network = bool(re.fullmatch(r".+:\d+", serial))
        self._connected_before = False

    async def connect(self) -> None:
        self.disconnect()
        with anyio.move_on_after(CONNECT_TIMEOUT):
            if self._on_network and not await self._is_attached():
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

    async def _is_attached(self) -> bool:
        with suppress(DeviceLost):
            if not self._connected_before:
                await self._features()
                return True
            # After a silent cut the server still lists the phone, so ask the phone itself.
            with anyio.move_on_after(_PING_TIMEOUT):
                socket = await self._server.open(self._select, "sync:")
                socket.close()
                return True
        return False

    async def _connect_over_network(self) -> None:
        with suppress(AdbRefused):
            await self._server.ask(f"host:disconnect:{self._serial}")
        reply = await self._server.ask(f"host:connect:{self._serial}")
        # A phone that is yet to authorize us is attached, and `_features` gives the advice for it.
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
        return AdbChannel(await self._service(f"shell,v2,raw:{command}"))

    async def restart_adbd(self, *, as_root: bool) -> bool:
        """`adb root` or `adb unroot`. True if adbd is restarting, which closes all its streams."""
        service = "root:" if as_root else "unroot:"
        reply = b""
        with suppress(DeviceLost), closing(await self._service(service)) as socket:
            while not reply.endswith(b"\n"):
                reply += await socket.read(1)
        return b"restarting" in reply

    async def put(self, source: Path, destination: str) -> None:
        await self._send_files({destination: source})

    async def put_all(self, folder: str, files: Mapping[str, Path]) -> None:
        direct = {}
        for name, source in files.items():
            destination = f"{folder}/{name}"
            if not (self._relay and await self._relay(source, self._serial, destination)):
                direct[destination] = source
        if direct:
            await self._send_files(direct)

    async def _send_files(self, files: Mapping[str, Path]) -> None:
        """The answers are read at the end, so that no file waits for the one before it."""
        with closing(await self._service("sync:")) as socket:
            try:
                await _write_in_chunks(socket, _sending(files))
            except DeviceLost:  # adbd hangs up once it has refused one, and has said why
                await _await_answers(socket, files)
                raise
            await _await_answers(socket, files)

    async def get(self, source: str, destination: Path) -> None:
        with closing(await self._service("sync:")) as socket, destination.open("wb") as file:
            await socket.write(_sync_packet(b"RECV", os.fsencode(source)))
            while True:
                block = await _sync_reply(socket, f"cannot read {source}")
                if block is None:
                    return
                file.write(block)

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        server_port = None
        try:
            server_port = await self._add_forward(port)
            async with self._server.reach(server_port) as local_port:
                yield local_port
        finally:
            with cleanup(1):
                await self.remove_forwards(port, server_port)

    async def _add_forward(self, port: int) -> int:
        """The port on which the server now listens."""
        # Shielded, because a forward whose number we never learnt could not be removed.
        with anyio.move_on_after(_FORWARD_TIMEOUT, shield=True):
            # With tcp:0 the server picks a free port, so no one's forward is replaced.
            with closing(await self._service(f"host:forward:tcp:0;tcp:{port}")) as socket:
                await socket.expect_okay()
                return int(await socket.read_text())
        raise DeviceLost("the adb server did not answer a request for a forward")

    async def remove_forwards(self, port: int, server_port: int | None = None) -> None:
        """Remove the forward from `server_port`, or else every one to `port` on this phone."""
        # Listing first: ours may have vanished with the phone, and its number gone to someone else.
        listing = await self._server.ask("host:list-forward")
        number = server_port or "[0-9]+"
        ours = rf"^{re.escape(self._serial)} (?P<local>tcp:{number}) tcp:{port}$"
        for forward in re.finditer(ours, listing, re.MULTILINE):
            with closing(await self._service(f"host:killforward:{forward['local']}")) as socket:
                await socket.expect_okay()
