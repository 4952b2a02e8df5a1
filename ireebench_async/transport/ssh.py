"""A host, through asyncssh."""

import os
import secrets
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, closing
from pathlib import Path
from shlex import quote

import anyio

from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.core.text import excerpt
from ireebench_async.support.process import Capture
from ireebench_async.support.tasks import Signal
from ireebench_async.transport.base import CHUNK_BYTES, Transport
from ireebench_async.transport.inbox import Inbox
from ireebench_async.transport.shell import MarkedStream
from ireebench_async.transport.ssh_link import SshLink, asyncssh
from ireebench_async.transport.tcp import acknowledge_now


class _SshChannel(asyncssh.SSHClientSession[bytes]):
    _channel: asyncssh.SSHClientChannel[bytes]

    def __init__(self) -> None:
        self._inbox = Inbox(
            lambda on: self._channel.resume_reading() if on else self._channel.pause_reading()
        )
        self.receive = self._inbox.receive
        self._writable, self._changed = True, Signal()

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel, self._socket = chan, chan.get_extra_info("socket")

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        acknowledge_now(self._socket)
        self._inbox.add("stdout" if datatype is None else "stderr", data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inbox.end(f"the ssh connection closed ({exc})" if exc else "its ssh session ended")
        self._changed.notify()

    def pause_writing(self) -> None:
        self._writable = False

    def resume_writing(self) -> None:
        self._writable = True
        self._changed.notify()

    async def send(self, data: bytes) -> None:
        try:
            self._channel.write(data) if data else self._channel.write_eof()
        except OSError:
            raise DeviceLost(self._inbox.ended or "its ssh session ended") from None
        while not self._writable and not self._inbox.ended:
            await self._changed.wait()

    def close(self) -> None:
        self._channel.abort()


def _on_one_line(path: str) -> str:
    return quote(path).replace("\n", "'\"$newline\"'")


class SshTransport(Transport):
    """Files go through `cat`, since one greeting in a start-up file is enough to break sftp."""

    def __init__(self, link: SshLink, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._link = link

    async def connect(self) -> None:
        self.disconnect()
        await self._link.connection()

    async def open(self, command: str) -> _SshChannel:
        # The login shell parses this line. It means the same in bash, zsh, fish and tcsh.
        line = f"exec /bin/sh -c 'PATH=$PATH:/usr/bin:/bin:/usr/sbin:/sbin; {command}'"
        return await self._link.session(_SshChannel, line)

    async def _start_transfer(self, script: str) -> _SshChannel:
        channel = await self.open('IFS= read -r script; eval "$script"')
        await channel.send(
            os.fsencode(f"umask 022; newline=$(printf '\\nx'); newline=${{newline%x}}; {script}\n")
        )
        return channel

    async def put(self, source: Path, destination: str) -> None:
        marker = f"%{secrets.token_hex(8)}:"
        # After a failed write the input is still read to its end, so that the reason reaches us.
        script = f"why=$( (cat >{_on_one_line(destination)}) 2>&1 ); status=$?; cat >/dev/null"
        with closing(await self._start_transfer(f"{script}; echo {marker}$status $why")) as channel:
            with source.open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    await channel.send(chunk)
                    await anyio.lowlevel.checkpoint()
            await channel.send(b"")
            reply = MarkedStream(marker.encode())
            while reply.trailer is None:
                stream, data = await channel.receive()
                reply.feed(data if stream == "stdout" else b"")
        status, _, why = reply.trailer.partition(b" ")
        if status != b"0":
            raise DeviceError(f"cannot write {destination}: {excerpt(why)}")

    async def get(self, source: str, destination: Path) -> None:
        begin, end = (f"%{secrets.token_hex(8)}:" for _ in range(2))
        script = f"echo {begin}; cat <{_on_one_line(source)}; echo {end}$?"
        greeting, body, errors = b"", MarkedStream(end.encode()), Capture()
        started = False
        with closing(await self._start_transfer(script)) as channel, destination.open("wb") as file:
            while body.trailer is None:
                stream, data = await channel.receive()
                if stream == "stderr":
                    errors.add(data)
                    continue
                if not started:
                    greeting, found, data = (greeting[-64:] + data).partition(f"{begin}\n".encode())
                    started = bool(found)
                file.write(body.feed(data))
        if body.trailer != b"0":
            raise DeviceError(f"cannot read {source}: {excerpt(errors.value()) or 'is it there?'}")

    def forward(self, port: int) -> AbstractAsyncContextManager[int]:
        return self._link.forward(port)
