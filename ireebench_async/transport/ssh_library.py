"""A connection through asyncssh, which needs no process for each channel."""

import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.core.text import integer
from ireebench_async.transport.base import CONNECT_TIMEOUT
from ireebench_async.transport.inbox import Inbox
from ireebench_async.transport.outflow import Outflow
from ireebench_async.transport.shell import Channel
from ireebench_async.transport.ssh_config import SshConfig
from ireebench_async.transport.ssh_connection import (
    Connection,
    SessionRefused,
    Tunnel,
    TunnelRefused,
    is_proxied,
    pause_after,
    refused_login,
    unknown_host_key,
    unreachable,
)
from ireebench_async.transport.ssh_options import asyncssh, options_from, options_without_ssh
from ireebench_async.transport.tcp import acknowledge_now

_MAX_LOGIN_ATTEMPTS = 20


class _SshChannel(asyncssh.SSHClientSession[bytes]):
    _channel: asyncssh.SSHClientChannel[bytes]

    def __init__(self) -> None:
        self._inbox = Inbox(self._set_reading)
        self.receive = self._inbox.receive
        self._outflow = Outflow()

    def _set_reading(self, reading: bool) -> None:
        if reading:
            self._channel.resume_reading()
        else:
            self._channel.pause_reading()

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan
        self._socket = chan.get_extra_info("socket")

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        acknowledge_now(self._socket)
        self._inbox.add("stdout" if datatype is None else "stderr", data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inbox.end(f"the ssh connection closed ({exc})" if exc else "its ssh session ended")
        self._outflow.end()

    def pause_writing(self) -> None:
        self._outflow.pause()

    def resume_writing(self) -> None:
        self._outflow.resume()

    async def send(self, data: bytes) -> None:
        """No data ends the command's input."""
        try:
            if data:
                self._channel.write(data)
            else:
                self._channel.write_eof()
        except OSError:
            raise DeviceLost(self._inbox.ended or "its ssh session ended") from None
        await self._outflow.drained()

    def close(self) -> None:
        self._channel.abort()


def _closed(error: Exception) -> DeviceLost:
    return DeviceLost(f"the ssh connection closed ({error})")


class _LibraryConnection(Connection):
    reports_refused_tunnels = True

    def __init__(self, client: asyncssh.SSHClientConnection) -> None:
        self._client = client

    def is_closed(self) -> bool:
        return self._client.is_closed()

    async def open(self, command: str) -> Channel:
        try:
            _, session = await self._client.create_session(
                _SshChannel, command, encoding=None, request_pty=False
            )
        except (OSError, asyncssh.Error) as error:
            if isinstance(error, asyncssh.ChannelOpenError) and not self.is_closed():
                raise SessionRefused from None
            raise _closed(error) from None
        return cast(_SshChannel, session)

    async def tunnel(self, port: int) -> Tunnel:
        try:
            reader, writer = await self._client.open_connection("127.0.0.1", port)
        except asyncssh.Error as error:
            if self.is_closed():
                raise _closed(error) from None
            is_forbidden = error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED
            raise TunnelRefused(is_forbidden=is_forbidden) from None
        return Tunnel(reader, writer, (asyncssh.Error,))

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        try:
            listener = await self._client.forward_local_port("127.0.0.1", 0, "127.0.0.1", port)
        except asyncssh.Error as error:
            raise _closed(error) from None
        try:
            yield listener.get_port()
        finally:
            listener.close()

    def close(self) -> None:
        self._client.close()


def _in_plain_words(error: Exception) -> str:
    """Such as "Connection refused", where asyncio says only "Connect call failed"."""
    # The resolver's numbers are not errno values.
    is_from_system = isinstance(error, OSError) and not isinstance(error, socket.gaierror)
    if is_from_system and error.args and type(error.args[0]) is int:
        return os.strerror(error.args[0])
    return str(error)


async def log_in(device: Device, config: SshConfig | None) -> Connection:
    problem = "no answer"
    users_timeout = config and integer(config.get("connecttimeout"))
    with anyio.move_on_after(max(CONNECT_TIMEOUT, users_timeout or 0)):
        for attempt in range(1, _MAX_LOGIN_ATTEMPTS + 1):
            try:
                options = options_from(config) if config else options_without_ssh(device)
                return _LibraryConnection(await asyncssh.connect(**options))
            except asyncssh.HostKeyNotVerifiable:
                raise unknown_host_key(device) from None
            except asyncssh.PermissionDenied:
                raise refused_login(device) from None
            except (asyncssh.ConnectionLost, ConnectionResetError, BrokenPipeError) as error:
                problem = str(error)
                if is_proxied(config):
                    break  # this may have been a jump host that refused our key
                await pause_after(attempt)
            except OSError as error:
                problem = _in_plain_words(error)
                break
            except (ValueError, asyncssh.Error) as error:
                raise DeviceError(
                    f"cannot use the ssh settings for {device.host}: {error}"
                ) from None
    raise unreachable(device, problem)
