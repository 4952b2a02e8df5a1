"""How the user's own `ssh` would reach a host. OpenSSH reads its files, and says with -G."""

import getpass
import os
import pwd
import re
import shutil
import socket
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError
from ireebench_async.support.process import run_program
from ireebench_async.transport.shell import words

_SECONDS = 20  # a `Match exec` may ask the network


def _device_flags(device: Device) -> list[str]:
    flags = []
    if device.known_hosts:
        without_tokens = device.known_hosts.replace("%", "%%")
        flags += ["-o", f'UserKnownHostsFile="{without_tokens}"']
    if device.port:
        flags += ["-p", str(device.port)]
    if device.user:
        flags += ["-l", device.user]
    if device.identity_file:
        flags += ["-i", device.identity_file]
    return flags


def login_command(device: Device) -> str:
    """The `ssh` command that logs in as we do, and leaves again."""
    return words(["ssh", *_device_flags(device), device.host, "exit"])


def account_home() -> str:
    """What OpenSSH takes for `~`, whatever HOME says."""
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_dir
    return os.path.expanduser("~")


def ssh_program() -> list[str]:
    """With the configuration in HOME, where that is another folder and has one, as in much CI."""
    config = os.path.expanduser("~/.ssh/config")
    if os.path.isfile(config) and not config.startswith(os.path.join(account_home(), ".ssh/")):
        return ["ssh", "-F", config]
    return ["ssh"]


@dataclass(frozen=True)
class SshConfig:
    device: Device
    values: Mapping[str, list[str]]  # by lower-case keyword

    def all(self, keyword: str) -> list[str]:
        return [value for value in self.values.get(keyword, []) if value != "none"]

    def get(self, keyword: str) -> str:
        """Empty for one that is unset, or `none`."""
        return next(iter(self.all(keyword)), "")

    def command(self, *flags: str) -> list[str]:
        """The `ssh` for this host, less the command that it is to run there."""
        return [*ssh_program(), *flags, *_device_flags(self.device), "--", self.device.host or ""]

    def with_tokens(self, text: str) -> str:
        """-G leaves them in. One that is not known here stays, and ssh itself then has a try."""
        tokens = {
            "%": "%",
            "d": account_home(),
            "h": self.get("hostname"),
            "i": str(os.getuid()),
            "k": self.get("hostkeyalias") or self.device.host or "",
            "l": socket.gethostname(),
            "n": self.device.host or "",
            "p": self.get("port"),
            "r": self.get("user"),
            "u": getpass.getuser(),
        }
        return re.sub("%(.)", lambda token: tokens.get(token[1], token[0]), text)

    def path(self, text: str) -> str:
        return os.path.expanduser(os.path.expandvars(self.with_tokens(text)))


def parse_config(device: Device, printed: str) -> SshConfig:
    values: dict[str, list[str]] = {}
    for line in printed.splitlines():
        keyword, _, value = line.partition(" ")
        values.setdefault(keyword.lower(), []).append(value)
    return SshConfig(device, values)


async def read_config(device: Device) -> SshConfig | None:
    """None on a controller whose `ssh` is missing, or cannot run at all."""
    if not shutil.which("ssh"):
        return None
    done = await run_program(SshConfig(device, {}).command("-G", "-T"), timeout=_SECONDS)
    if b"No user exists for uid" in done.stderr:  # as in some containers
        return None
    if done.status:
        raise DeviceError(f"cannot use the ssh settings for {device.host}: `ssh -G` {done.problem}")
    return parse_config(device, os.fsdecode(done.stdout))
