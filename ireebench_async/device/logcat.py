"""Following a phone's log."""

from contextlib import suppress

from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.events import Output, Reporter
from ireebench_async.core.text import printable
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import Stream

_MAX_BYTES = 256 << 20


async def follow_logcat(transport: Transport, report: Reporter) -> None:
    total, unfinished = 0, b""

    def show(_: Stream, data: bytes) -> None:
        nonlocal total, unfinished
        total += len(data)
        lines, _newline, unfinished = (unfinished[-4096:] + data).rpartition(b"\n")
        if lines and total <= _MAX_BYTES:
            report.emit(Output("logcat", printable(lines), device=report.device))

    with suppress(DeviceLost):  # the heartbeat decides whether the device is lost
        await transport.run("logcat -T 1", timeout=None, on_output=show)
