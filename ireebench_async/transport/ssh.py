"""A host, through ssh."""

import os
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, closing
from pathlib import Path
from shlex import quote

import anyio

from ireebench_async.core.errors import DeviceError
from ireebench_async.core.text import excerpt
from ireebench_async.support.process import Capture
from ireebench_async.transport.base import CHUNK_BYTES, Transport, in_chunks
from ireebench_async.transport.shell import Channel, MarkedStream, new_marker
from ireebench_async.transport.ssh_link import SshLink

# A transfer's script is one line, so a newline in a path is spelled `$newline`. The x keeps `$()`
# from trimming it.
_TRANSFER_SET_UP = r"umask 022; newline=$(printf '\nx'); newline=${newline%x}"
_ARCHIVED_BYTES = 64 << 20


class GreetingFilter:
    """Drops what start-up files print: everything up to the end of a marker's line."""

    def __init__(self, marker: str) -> None:
        self._marker_line = f"{marker}\n".encode()
        self._held = b""
        self._is_past = False

    def feed(self, data: bytes) -> bytes:
        if self._is_past:
            return data
        greeting, marker_line, rest = (self._held + data).partition(self._marker_line)
        self._held = greeting[-len(self._marker_line) :]  # the line may be cut short
        self._is_past = bool(marker_line)
        return rest


async def _read_trailer(channel: Channel, marker: str) -> bytes:
    """What follows the marker on its line of stdout. All other output is dropped."""
    reply = MarkedStream(marker.encode())
    while reply.trailer is None:
        stream, data = await channel.receive()
        if stream == "stdout":
            reply.feed(data)
    return reply.trailer


def _on_one_line(path: str) -> str:
    return quote(path).replace("\n", "'\"$newline\"'")


def _contents(source: Path) -> Iterator[bytes]:
    with source.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _archive(files: Mapping[str, Path]) -> Iterator[bytes]:
    for name, source in files.items():
        member = tarfile.TarInfo(name)
        member.size = source.stat().st_size
        yield member.tobuf()
        yield from _contents(source)
        yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(tarfile.RECORDSIZE)


class SshTransport(Transport):
    """Files go through `cat`, since one greeting in a start-up file is enough to break sftp."""

    def __init__(self, link: SshLink, env: Mapping[str, str]) -> None:
        super().__init__(env)
        self._link = link

    async def connect(self) -> None:
        self.disconnect()
        await self._link.connection()

    async def open(self, command: str) -> Channel:
        # The login shell parses this line. It means the same in bash, zsh, fish and tcsh.
        line = f"exec /bin/sh -c 'PATH=$PATH:/usr/bin:/bin:/usr/sbin:/sbin; {command}'"
        return await self._link.session(line)

    async def _start_transfer(self, script: str) -> Channel:
        """Run a script of one line. The rest of the channel's input is left for it to read."""
        channel = await self.open('IFS= read -r script; eval "$script"')
        await channel.send(os.fsencode(f"{_TRANSFER_SET_UP}; {script}\n"))
        return channel

    async def _pipe(self, pieces: Iterable[bytes], command: str) -> str | None:
        """Why the command failed, if it did."""
        marker = new_marker()
        script = (
            f"why=$( ({command}) 2>&1 ); status=$?; "
            # After a failed write the input is still read to its end, so that the reason arrives.
            "[ $status = 0 ] || cat >/dev/null; "
            f"echo {marker}$status $why"
        )
        with closing(await self._start_transfer(script)) as channel:
            for chunk in in_chunks(pieces):
                await channel.send(chunk)
                await anyio.lowlevel.checkpoint()
            await channel.send(b"")
            reply = await _read_trailer(channel, marker)
        status, _, why = reply.partition(b" ")
        return None if status == b"0" else excerpt(why)

    async def put(self, source: Path, destination: str) -> None:
        why = await self._pipe(_contents(source), f"cat >{_on_one_line(destination)}")
        if why is not None:
            raise DeviceError(f"cannot write {destination}: {why}")

    async def put_all(self, folder: str, files: Mapping[str, Path]) -> None:
        """Small ones go in one archive. If that fails, as without `tar`, each goes by itself."""
        small = {name: it for name, it in files.items() if it.stat().st_size <= _ARCHIVED_BYTES}
        unpack = f"cd {_on_one_line(folder)} && tar -xmf - && cat >/dev/null"
        if len(small) > 1 and await self._pipe(_archive(small), unpack) is None:
            files = {name: source for name, source in files.items() if name not in small}
        await super().put_all(folder, files)

    async def get(self, source: str, destination: Path) -> None:
        begin = new_marker()
        end = new_marker()
        script = f"echo {begin}; cat <{_on_one_line(source)}; echo {end}$?"
        greeting = GreetingFilter(begin)
        body = MarkedStream(end.encode())
        errors = Capture()
        with closing(await self._start_transfer(script)) as channel, destination.open("wb") as file:
            while body.trailer is None:
                stream, data = await channel.receive()
                if stream == "stderr":
                    errors.add(data)
                else:
                    file.write(body.feed(greeting.feed(data)))
        if body.trailer != b"0":
            why = excerpt(errors.value()) or "is it there?"
            raise DeviceError(f"cannot read {source}: {why}")

    def forward(self, port: int) -> AbstractAsyncContextManager[int]:
        return self._link.forward(port)
