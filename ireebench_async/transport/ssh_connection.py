"""What the two ways to log in have in common: asyncssh, and the `ssh` program."""

import random
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, DeviceLost
from ireebench_async.transport.adb_server import Reader, Writer
from ireebench_async.transport.shell import Channel
from ireebench_async.transport.ssh_config import SshConfig, login_command


class SessionRefused(Exception):
    """sshd allows this connection no more of them (MaxSessions)."""


class TunnelRefused(Exception):
    def __init__(self, *, is_forbidden: bool) -> None:
        self.is_forbidden = is_forbidden  # by sshd. Otherwise nothing listens there


class Tunnel(NamedTuple):
    reader: Reader
    writer: Writer
    errors: tuple[type[Exception], ...] = ()  # that those two raise, beyond the usual


class Connection(Protocol):
    """Its methods raise `DeviceLost` once it has closed."""

    reports_refused_tunnels: bool  # otherwise one that is refused only closes

    def is_closed(self) -> bool: ...

    async def open(self, command: str) -> Channel:
        """May raise `SessionRefused`."""

    async def tunnel(self, port: int) -> Tunnel:
        """To that port of the host's loopback. May raise `TunnelRefused`."""

    def forward(self, port: int) -> AbstractAsyncContextManager[int]: ...

    def close(self) -> None: ...


def unknown_host_key(device: Device) -> DeviceError:
    return DeviceError(
        "its host key is unknown or has changed. "
        f"To check it and add it to known_hosts, run `{login_command(device)}`"
    )


def refused_login(device: Device) -> DeviceError:
    return DeviceError(
        f"{device.host} refused the login. Check `user` and `identity_file`, or add the key to "
        "ssh-agent. If it asks for a password or a code, first log in with a ControlMaster"
    )


def unreachable(device: Device, problem: str) -> DeviceLost:
    return DeviceLost(
        f"unreachable: {device.host}: {problem}. Check that `ssh {device.host}` works"
    )


def is_proxied(config: SshConfig | None) -> bool:
    return bool(config and (config.get("proxyjump") or config.get("proxycommand")))


async def pause_after(attempt: int) -> None:
    """sshd turns logins away beyond MaxStartups."""
    await anyio.sleep(random.uniform(0.05, 0.2) * attempt)
