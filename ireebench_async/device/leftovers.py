"""Finding our own processes on a device, by a mark in their environment and never by name."""

from ireebench_async.core.hardware import Profile
from ireebench_async.platforms.base import SocketState
from ireebench_async.platforms.table import platform_of
from ireebench_async.support.scripts import Script
from ireebench_async.transport.base import Transport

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
