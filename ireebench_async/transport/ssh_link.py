"""One host's ssh connection, shared by everything that talks to that host."""

import logging
import os
import random
import socket
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.transport.base import CONNECT_TIMEOUT
from ireebench_async.transport.shell import words

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # cryptography warns about old ciphers that asyncssh imports
    import asyncssh as asyncssh

logging.getLogger("asyncssh").addHandler(logging.NullHandler())
S = TypeVar("S", bound="asyncssh.SSHClientSession[bytes]")
_MAX_CONNECTIONS = 16
_MAX_LOGIN_ATTEMPTS = 20
# To asyncssh: no host keys, no authorities and no revoked keys. None would turn the check off.
_NO_KNOWN_HOSTS: tuple[list[str], ...] = ([], [], [])


def login_options(device: Device) -> dict[str, Any]:
    """For `asyncssh.connect`, which takes what the device leaves unset from ~/.ssh/config."""
    options: dict[str, Any] = {
        "keepalive_interval": 3,
        "keepalive_count_max": 3,
        "encryption_algs": "^aes128-gcm@openssh.com",  # moves files 1.3 to 1.6 times faster
        "compression_algs": ["none", "zlib@openssh.com"],
        "utf8_decode_errors": "replace",  # a Latin-1 banner must not stop the login
        "agent_forwarding": False,
        "x509_trusted_certs": None,
    }
    if device.user:
        options["username"] = device.user
    if device.port:
        options["port"] = device.port
    if device.identity_file:
        options["client_keys"] = [device.identity_file]
    if device.known_hosts:
        exists = os.path.exists(device.known_hosts)
        options["known_hosts"] = device.known_hosts if exists else _NO_KNOWN_HOSTS
    return options


def login_command(device: Device) -> str:
    """The `ssh` command that logs in as we do, and leaves again."""
    argv: list[object] = ["ssh"]
    if device.known_hosts:
        argv += ["-o", f'UserKnownHostsFile="{device.known_hosts}"']
    if device.port:
        argv += ["-p", device.port]
    if device.user:
        argv += ["-l", device.user]
    if device.identity_file:
        argv += ["-i", device.identity_file]
    return words([*argv, device.host, "exit"])


def _in_plain_words(error: Exception) -> str:
    """Such as "Connection refused", where asyncio says only "Connect call failed"."""
    # The resolver's numbers are not errno values.
    is_from_system = isinstance(error, OSError) and not isinstance(error, socket.gaierror)
    if is_from_system and error.args and type(error.args[0]) is int:
        return os.strerror(error.args[0])
    return str(error)


async def _log_in(device: Device) -> asyncssh.SSHClientConnection:
    host = device.host or ""
    problem = "no answer"
    with anyio.move_on_after(CONNECT_TIMEOUT):
        for attempt in range(1, _MAX_LOGIN_ATTEMPTS + 1):
            try:
                return await asyncssh.connect(host, **login_options(device))
            except asyncssh.HostKeyNotVerifiable:
                raise DeviceError(
                    "its host key is unknown or has changed. "
                    f"To check it and add it to known_hosts, run `{login_command(device)}`"
                ) from None
            except asyncssh.PermissionDenied:
                raise DeviceError(
                    f"{host} refused the login. "
                    "Check `user` and `identity_file`, or add the key to ssh-agent"
                ) from None
            except (ValueError, asyncssh.KeyExchangeFailed) as error:
                raise DeviceError(f"cannot use the ssh settings for {host}: {error}") from None
            except (asyncssh.ConnectionLost, ConnectionResetError, BrokenPipeError) as error:
                # This is how sshd turns logins away beyond MaxStartups.
                problem = str(error)
                await anyio.sleep(random.uniform(0.05, 0.2) * attempt)
            except (OSError, asyncssh.Error) as error:
                problem = _in_plain_words(error)
                break
    raise DeviceLost(f"unreachable: {host}: {problem}. Check that `ssh {host}` works")


@dataclass(frozen=True)
class _FailedLogin:
    time: float
    error: DeviceError


class SshLink:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._connections: list[asyncssh.SSHClientConnection] = []
        self._connecting = anyio.Lock()
        self._last_failure: _FailedLogin | None = None

    async def connection(self, position: int = 0) -> asyncssh.SSHClientConnection:
        """The open connection at this position, or else a new one.

        Tasks that ask during one attempt to connect share its outcome.
        """
        asked = anyio.current_time()
        async with self._connecting:
            self._connections = [
                connection for connection in self._connections if not connection.is_closed()
            ]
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

    async def session(self, make: Callable[[], S], command: str) -> S:
        """Open a session. Only when sshd refuses one (MaxSessions) is another connection made."""
        for position in range(_MAX_CONNECTIONS):
            connection = await self.connection(position)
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
        try:
            connection = await self.connection()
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
