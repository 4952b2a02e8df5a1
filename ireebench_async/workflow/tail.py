"""Following a sweep that another process runs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, UsageError, suggest
from ireebench_async.core.events import Emit, Reporter, RunFinished
from ireebench_async.device.logcat import follow_logcat
from ireebench_async.device.selection import matches
from ireebench_async.platforms.table import ADB_PLATFORM
from ireebench_async.record.follow import follow, wait_for_journal
from ireebench_async.record.request import read_request
from ireebench_async.support.tasks import task_group
from ireebench_async.transport.connections import Connections


def _chosen(devices: Sequence[Device], patterns: Sequence[str], folder: Path) -> list[Device]:
    names = [device.name for device in devices]
    for pattern in patterns:
        if not any(matches(name, pattern) for name in names):
            hint = suggest(pattern, names)
            raise UsageError(f"--device {pattern}: no such device in {folder}. {hint}")
    return [
        device
        for device in devices
        if not patterns or any(matches(device.name, pattern) for pattern in patterns)
    ]


async def _follow_phone(connections: Connections, device: Device, emit: Emit) -> None:
    transport = connections.transport(device)
    report = Reporter(emit, device.name)
    try:
        await transport.connect()
        await follow_logcat(transport, ADB_PLATFORM, report)
    except DeviceError as error:
        report.note("warning", f"no logcat: {error}")


async def tail(
    folder: Path, patterns: Sequence[str], emit: Emit, idle: Callable[[], object], *, logcat: bool
) -> RunFinished | None:
    """Emit the run's events until its writer has gone. Returns its end, if it was closed."""
    await wait_for_journal(folder)
    request = read_request(folder)
    devices = _chosen(request.devices, patterns, folder)
    ending = None
    async with Connections(request.workstations) as connections, task_group() as phones:
        if logcat and not request.settings.logcat:  # otherwise the journal has it
            for device in devices:
                if device.transport == "adb":
                    phones.start_soon(_follow_phone, connections, device, emit)
        async for event in follow(folder, idle):
            emit(event)
            ending = event if isinstance(event, RunFinished) else None
        phones.cancel_scope.cancel()
    return ending
