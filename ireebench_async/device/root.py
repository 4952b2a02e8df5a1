"""Becoming root on a device without a prompt."""

from dataclasses import dataclass
from shlex import quote

import anyio

from ireebench_async.core.hardware import Profile
from ireebench_async.transport.base import Transport

_PROMPT_TIMEOUT = 5.0  # a su that is waiting for a tap on the screen never answers


@dataclass(frozen=True)
class Root:
    """Some `su` builds hide the command's status, so callers read their writes back."""

    name: str
    prefix: str

    def wrap(self, script: str) -> str:
        return f"{self.prefix} {quote(script)}"


async def find_root(transport: Transport, profile: Profile) -> Root | None:
    ways = [Root("already root", "sh -c")]
    if profile.platform == "android":
        ways += [Root("su", "su root sh -c"), Root("su -c", "su -c")]
    else:
        ways += [Root("sudo", "sudo -n sh -c")]
    for way in ways:
        with anyio.move_on_after(_PROMPT_TIMEOUT):
            if (await transport.run(way.wrap("id -u"))).text.split()[-1:] == ["0"]:
                return way
    return None


def how_to_get_root(profile: Profile) -> str:
    if profile.platform == "android":
        return "use a userdebug build, or grant the shell root in Magisk"
    return "allow this user `sudo -n`"
