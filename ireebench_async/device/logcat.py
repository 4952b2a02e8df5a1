"""Following a device's system log, which the journal calls logcat."""

from contextlib import suppress

from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.events import Output, Reporter
from ireebench_async.core.text import printable
from ireebench_async.platforms.base import Platform
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import Stream

_MAX_BYTES = 256 << 20
_MAX_UNFINISHED_BYTES = 4096


async def follow_logcat(transport: Transport, platform: Platform, report: Reporter) -> None:
    """Until it is cancelled. Returns at once on a platform that has no such log."""
    if platform.log_command is None:
        return
    total = 0
    unfinished = b""

    def show(_: Stream, data: bytes) -> None:
        nonlocal total, unfinished
        total += len(data)
        pending = unfinished[-_MAX_UNFINISHED_BYTES:] + data
        lines, _newline, unfinished = pending.rpartition(b"\n")
        if lines and total <= _MAX_BYTES:
            report.emit(Output("logcat", printable(lines), device=report.device))

    with suppress(DeviceLost):  # the heartbeat decides whether the device is lost
        await transport.run(platform.log_command, timeout=None, on_output=show)
