"""One host's ssh connection, shared by everything that talks to that host."""

import logging
import os
import random
import socket
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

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


class SshLink:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._connections: list[asyncssh.SSHClientConnection] = []
        self._connecting = anyio.Lock()
        self._failure: tuple[float, DeviceError] | None = None

    async def connection(self, position: int = 0) -> asyncssh.SSHClientConnection:
        """The open connection. Tasks that ask during one attempt to connect share its outcome."""
        asked = anyio.current_time()
        async with self._connecting:
            self._connections = [each for each in self._connections if not each.is_closed()]
            if position >= len(self._connections):
                if self._failure and self._failure[0] >= asked:
                    raise self._failure[1]
                try:
                    self._connections.append(await self._connect())
                except DeviceError as error:
                    self._failure = (anyio.current_time(), error)
                    raise
            return self._connections[min(position, len(self._connections) - 1)]

    def _options(self) -> dict[str, Any]:
        device = self._device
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
            # A missing file knows no host. None would turn the check off.
            options["known_hosts"] = (
                device.known_hosts if os.path.exists(device.known_hosts) else ([], [], [])
            )
        return options

    async def _connect(self) -> asyncssh.SSHClientConnection:
        host, problem = self._device.host or "", "no answer"
        with anyio.move_on_after(CONNECT_TIMEOUT):
            for attempt in range(20):
                try:
                    return await asyncssh.connect(host, **self._options())
                except asyncssh.HostKeyNotVerifiable:
                    raise DeviceError(self._untrusted_key()) from None
                except asyncssh.PermissionDenied:
                    raise DeviceError(
                        f"{host} refused the login. Check `user` and `identity_file`, or add the key to ssh-agent"
                    ) from None
                except (ValueError, asyncssh.KeyExchangeFailed) as error:
                    raise DeviceError(f"cannot use the ssh settings for {host}: {error}") from None
                except (asyncssh.ConnectionLost, ConnectionResetError, BrokenPipeError) as error:
                    problem = str(error)  # how sshd turns logins away beyond MaxStartups
                    await anyio.sleep(random.uniform(0.05, 0.2) * (attempt + 1))
                except (OSError, asyncssh.Error) as error:
                    numbered = isinstance(error, OSError) and not isinstance(error, socket.gaierror)
                    problem = (
                        os.strerror(error.args[0])
                        if numbered and type(error.args[0]) is int
                        else str(error)
                    )
                    break
        raise DeviceLost(f"unreachable: {host}: {problem}. Check that `ssh {host}` works")

    def _untrusted_key(self) -> str:
        device = self._device
        login = [
            "ssh",
            *(["-o", f'UserKnownHostsFile="{device.known_hosts}"'] if device.known_hosts else []),
            *(["-p", device.port] if device.port else []),
            *(["-l", device.user] if device.user else []),
            *(["-i", device.identity_file] if device.identity_file else []),
        ]
        return (
            f"its host key is unknown or has changed. To check it and add it to known_hosts, "
            f"run `{words([*login, device.host, 'exit'])}`"
        )

    async def session(self, make: Callable[[], S], command: str) -> S:
        """Open a session. Only when sshd refuses one (MaxSessions) is another connection made."""
        for position in range(_MAX_CONNECTIONS):
            connection = await self.connection(position)
            try:
                _, session = await connection.create_session(
                    make, command, encoding=None, request_pty=False
                )
                return session  # type: ignore[return-value]
            except (OSError, asyncssh.Error) as error:
                if connection.is_closed() or not isinstance(error, asyncssh.ChannelOpenError):
                    raise DeviceLost(f"the ssh connection closed ({error})") from None
        raise DeviceError("sshd refuses to open sessions. Raise MaxSessions in its sshd_config")

    @asynccontextmanager
    async def forward(self, port: int) -> AsyncIterator[int]:
        try:
            listener = await (await self.connection()).forward_local_port(
                "127.0.0.1", 0, "127.0.0.1", port
            )
        except asyncssh.Error as error:
            raise DeviceLost(f"the ssh connection closed ({error})") from None
        try:
            yield listener.get_port()
        finally:
            listener.close()

    def close(self) -> None:
        while self._connections:
            self._connections.pop().close()
