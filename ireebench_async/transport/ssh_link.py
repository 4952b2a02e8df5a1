"""One host's ssh connection, shared by everything that talks to that host."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.core.text import excerpt
from ireebench_async.support import log
from ireebench_async.transport.shell import Channel
from ireebench_async.transport.ssh_config import SshConfig, read_config
from ireebench_async.transport.ssh_connection import (
    Connection,
    SessionRefused,
    is_proxied,
    pause_after,
    refused_login,
    unknown_host_key,
    unreachable,
)
from ireebench_async.transport.ssh_program import SshProgram, SshRefusal, has_live_master

_MAX_CONNECTIONS = 16
_MAX_PROGRAM_ATTEMPTS = 4
# Settings that asyncssh cannot follow, and that it would be wrong to ignore.
_ONLY_FOR_SSH = ("revokedhostkeys", "knownhostscommand", "bindaddress", "bindinterface")


def _needs_the_program(config: SshConfig) -> bool:
    return any(map(config.get, _ONLY_FOR_SSH)) or config.get("proxyusefdpass") == "yes"


async def _log_in_ourselves(device: Device, config: SshConfig | None) -> Connection:
    # asyncssh takes a fifth of a second to import, so only those who use it pay for that.
    from ireebench_async.transport import ssh_library

    return await ssh_library.log_in(device, config)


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
            raise unknown_host_key(device)
        if "Permission denied (" in said or "authentication failures" in said:
            raise refused_login(device)
        if not said.startswith("kex_exchange_identification"):
            break
        await pause_after(attempt)
    raise unreachable(device, excerpt(" ".join(said.splitlines())).rstrip("."))


async def _log_in(device: Device) -> Connection:
    """With asyncssh. Where that fails, ssh has its say."""
    config = await read_config(device)
    if not config:
        return await _log_in_ourselves(device, None)
    if not _needs_the_program(config):
        try:
            return await _log_in_ourselves(device, config)
        except DeviceError as error:
            is_down = isinstance(error, DeviceLost) and not is_proxied(config)
            if is_down and not await has_live_master(config):
                raise
            log.debug("trying the ssh program", after=str(error))
    return await _log_in_by_program(config)


@dataclass(frozen=True)
class _FailedLogin:
    time: float
    error: DeviceError


class SshLink:
    def __init__(self, device: Device, first_login: Callable[[], float] = lambda: 0.0) -> None:
        """`first_login` gives the time before which it does not log in, by the loop's clock."""
        self._device = device
        self._first_login = first_login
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
            await anyio.sleep_until(self._first_login())
            try:
                self._connections.append(await _log_in(self._device))
            except DeviceError as error:
                self._last_failure = _FailedLogin(anyio.current_time(), error)
                raise
            return self._connections[-1]

    async def session(self, command: str) -> Channel:
        """Only when sshd refuses one (MaxSessions) is another connection made."""
        for position in range(_MAX_CONNECTIONS):
            connection = await self.connection(position)
            with suppress(SessionRefused):
                return await connection.open(command)
        raise DeviceError("sshd refuses to open sessions. Raise MaxSessions in its sshd_config")

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        connection = await self.connection()
        async with connection.forward(port) as local_port:
            yield local_port

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
