"""One host's ssh connection, shared by everything that talks to that host."""

import os
import random
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.core.text import excerpt, integer
from ireebench_async.support import log
from ireebench_async.transport.base import CONNECT_TIMEOUT
from ireebench_async.transport.process_channel import ProcessChannel
from ireebench_async.transport.ssh_config import SshConfig, login_command, read_config
from ireebench_async.transport.ssh_options import (
    asyncssh,
    needs_the_program,
    options_from,
    options_without_ssh,
)
from ireebench_async.transport.ssh_program import SshProgram, SshRefusal, has_live_master

S = TypeVar("S", bound="asyncssh.SSHClientSession[bytes]")
Connection = asyncssh.SSHClientConnection | SshProgram
_MAX_CONNECTIONS = 16
_MAX_LOGIN_ATTEMPTS = 20
_MAX_PROGRAM_ATTEMPTS = 4


def _unknown_host_key(device: Device) -> DeviceError:
    return DeviceError(
        "its host key is unknown or has changed. "
        f"To check it and add it to known_hosts, run `{login_command(device)}`"
    )


def _refused_login(device: Device) -> DeviceError:
    return DeviceError(
        f"{device.host} refused the login. Check `user` and `identity_file`, or add the key to "
        "ssh-agent. If it asks for a password or a code, first log in with a ControlMaster"
    )


def _unreachable(device: Device, problem: str) -> DeviceLost:
    return DeviceLost(
        f"unreachable: {device.host}: {problem}. Check that `ssh {device.host}` works"
    )


def _is_proxied(config: SshConfig | None) -> bool:
    return bool(config and (config.get("proxyjump") or config.get("proxycommand")))


async def _pause_after(attempt: int) -> None:
    """sshd turns logins away beyond MaxStartups."""
    await anyio.sleep(random.uniform(0.05, 0.2) * attempt)


def _in_plain_words(error: Exception) -> str:
    """Such as "Connection refused", where asyncio says only "Connect call failed"."""
    # The resolver's numbers are not errno values.
    is_from_system = isinstance(error, OSError) and not isinstance(error, socket.gaierror)
    if is_from_system and error.args and type(error.args[0]) is int:
        return os.strerror(error.args[0])
    return str(error)


async def _log_in_ourselves(device: Device, config: SshConfig | None) -> Connection:
    problem = "no answer"
    users_timeout = config and integer(config.get("connecttimeout"))
    with anyio.move_on_after(max(CONNECT_TIMEOUT, users_timeout or 0)):
        for attempt in range(1, _MAX_LOGIN_ATTEMPTS + 1):
            try:
                options = options_from(config) if config else options_without_ssh(device)
                return await asyncssh.connect(**options)
            except asyncssh.HostKeyNotVerifiable:
                raise _unknown_host_key(device) from None
            except asyncssh.PermissionDenied:
                raise _refused_login(device) from None
            except (asyncssh.ConnectionLost, ConnectionResetError, BrokenPipeError) as error:
                problem = str(error)
                if _is_proxied(config):
                    break  # this may have been a jump host that refused our key
                await _pause_after(attempt)
            except OSError as error:
                problem = _in_plain_words(error)
                break
            except (ValueError, asyncssh.Error) as error:
                raise DeviceError(
                    f"cannot use the ssh settings for {device.host}: {error}"
                ) from None
    raise _unreachable(device, problem)


async def _log_in_by_program(config: SshConfig) -> Connection:
    device = config.device
    said = ""
    for attempt in range(1, _MAX_PROGRAM_ATTEMPTS + 1):
        program = SshProgram(config)
        try:
            await program.log_in()
        except SshRefusal as refusal:
            said = str(refusal)
        else:
            return program
        if "Host key verification failed" in said:
            raise _unknown_host_key(device)
        if "Permission denied (" in said or "authentication failures" in said:
            raise _refused_login(device)
        if not said.startswith("kex_exchange_identification"):
            break
        await _pause_after(attempt)
    raise _unreachable(device, excerpt(" ".join(said.splitlines())).rstrip("."))


async def _log_in(device: Device) -> Connection:
    """With asyncssh, which needs no process for each channel. Where that fails, ssh has its say."""
    config = await read_config(device)
    if not config:
        return await _log_in_ourselves(device, None)
    if not needs_the_program(config):
        try:
            return await _log_in_ourselves(device, config)
        except DeviceError as error:
            is_down = isinstance(error, DeviceLost) and not _is_proxied(config)
            if is_down and not await has_live_master(config):
                raise
            log.debug("trying the ssh program", after=str(error))
    return await _log_in_by_program(config)


@dataclass(frozen=True)
class _FailedLogin:
    time: float
    error: DeviceError


class SshLink:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._connections: list[Connection] = []
        self._connecting = anyio.Lock()
        self._last_failure: _FailedLogin | None = None

    async def connection(self, position: int = 0) -> Connection:
        """The open connection at this position, or else a new one.

        Tasks that ask during one attempt to connect share its outcome.
        """
        asked = anyio.current_time()
        async with self._connecting:
            for closed in [each for each in self._connections if each.is_closed()]:
                self._connections.remove(closed)
                closed.close()
            if position < len(self._connections):
                return self._connections[position]
            if self._last_failure and self._last_failure.time >= asked:
                raise self._last_failure.error
            try:
                self._connections.append(await _log_in(self._device))
            except DeviceError as error:
                self._last_failure = _FailedLogin(anyio.current_time(), error)
                raise
            return self._connections[-1]

    async def session(self, make: Callable[[], S], command: str) -> S | ProcessChannel:
        """Open a session. Only when sshd refuses one (MaxSessions) is another connection made."""
        for position in range(_MAX_CONNECTIONS):
            connection = await self.connection(position)
            if isinstance(connection, SshProgram):
                return await connection.open(command)
            try:
                _, session = await connection.create_session(
                    make, command, encoding=None, request_pty=False
                )
                return cast(S, session)
            except (OSError, asyncssh.Error) as error:
                was_refused = isinstance(error, asyncssh.ChannelOpenError)
                if connection.is_closed() or not was_refused:
                    raise DeviceLost(f"the ssh connection closed ({error})") from None
        raise DeviceError("sshd refuses to open sessions. Raise MaxSessions in its sshd_config")

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        connection = await self.connection()
        if isinstance(connection, SshProgram):
            async with connection.forward(port) as local_port:
                yield local_port
            return
        try:
            listener = await connection.forward_local_port("127.0.0.1", 0, "127.0.0.1", port)
        except asyncssh.Error as error:
            raise DeviceLost(f"the ssh connection closed ({error})") from None
        try:
            yield listener.get_port()
        finally:
            listener.close()

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
