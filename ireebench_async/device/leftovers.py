"""Finding our own processes on a device, by a mark in their environment and never by name."""

from ireebench_async.core.hardware import Profile
from ireebench_async.platforms.base import SocketState
from ireebench_async.platforms.table import platform_of
from ireebench_async.support.scripts import Script
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import SHELL_MARK

MARK = "IREEBENCH_LAUNCH"
_KILL = Script(__file__, "leftovers.sh")


def kill_script(profile: Profile, mark: str, variable: str = MARK) -> str:
    """Kills the processes whose `variable` starts with `mark`, and waits until they have gone."""
    find = platform_of(profile).find_marked_script(variable, mark)
    return f"find_marked() {{ {find}; }}\n{_KILL.text}"


async def marked_sockets(
    transport: Transport, profile: Profile, mark: str, port: int, state: SocketState
) -> list[bool]:
    """For each TCP socket on the port in that state, whether a marked process holds it."""
    platform = platform_of(profile)
    find = platform.find_marked_script(MARK, mark)
    done = await transport.run(f"{find}; {platform.sockets_script(port, state)}")
    ours, _, on_port = done.text.partition("\n")
    return [socket in ours.split() for socket in on_port.split()]


async def end_stranded_shells(transport: Transport, profile: Profile) -> None:
    """Those of the transport's family that a cut link has left. No lease need name them."""
    family = transport.family
    transport.family = ""  # so that the shell which ends them is not among them
    transport.disconnect()
    try:
        await transport.run(kill_script(profile, family, SHELL_MARK))
    finally:
        transport.family = family
        transport.disconnect()
