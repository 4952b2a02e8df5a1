"""Follow a sweep from another terminal. It ends when the sweep does."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import anyio

from ireebench_async.cli.running import run_async
from ireebench_async.cli.values import path
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, UsageError, suggest
from ireebench_async.core.events import LEVELS, Event, Output, Reporter, RunFinished
from ireebench_async.device.logcat import follow_logcat
from ireebench_async.device.selection import matches
from ireebench_async.platforms.table import ADB_PLATFORM
from ireebench_async.record.follow import follow, newest_run
from ireebench_async.record.request import read_request
from ireebench_async.support.tasks import task_group
from ireebench_async.transport.connections import Connections
from ireebench_async.views.lines import lines_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=path, metavar="DIR", help="default: the newest under runs/"
    )
    parser.add_argument(
        "--device",
        action="append",
        default=[],
        metavar="GLOB",
        help="only these devices; repeatable",
    )
    parser.add_argument(
        "--level",
        choices=LEVELS,
        default="info",
        type=str.lower,
        help="debug adds each launch and the tools' output",
    )
    parser.add_argument(
        "--output", action="store_true", help="show the tools' own output at any level"
    )
    parser.add_argument("--logcat", action="store_true", help="also show the phones' logcat")


def main(args: Namespace) -> int:
    folder: Path = args.folder or newest_run()

    def is_chosen(name: str) -> bool:
        return not args.device or any(matches(name, pattern) for pattern in args.device)

    def show(event: Event) -> None:
        if not is_chosen(event.device):
            return
        least = args.level
        if isinstance(event, Output) and event.stream == "logcat" and not args.logcat:
            return
        if isinstance(event, Output) and (args.output or event.stream == "logcat"):
            least = "debug"
        if found := lines_of(event, least):
            print(found[1])

    async def logcat(connections: Connections, device: Device) -> None:
        transport, report = connections.transport(device), Reporter(show, device.name)
        try:
            await transport.connect()
            await follow_logcat(transport, ADB_PLATFORM, report)
        except DeviceError as error:
            report.note("warning", f"no logcat: {error}")

    async def tail() -> Event | None:
        with anyio.move_on_after(
            3
        ):  # started together with the sweep, this may be the first to get here
            while not (folder / "events.jsonl").exists():
                await anyio.sleep(0.1)
        request, last = read_request(folder), None
        names = [device.name for device in request.devices]
        for pattern in args.device:
            if not any(matches(name, pattern) for name in names):
                raise UsageError(
                    f"--device {pattern}: no such device in {folder}. {suggest(pattern, names)}"
                )
        async with Connections(request.workstations) as connections, task_group() as group:
            for device in request.devices if args.logcat and not request.settings.logcat else ():
                if device.transport == "adb" and is_chosen(device.name):
                    group.start_soon(logcat, connections, device)
            async for last in follow(folder, sys.stdout.flush):
                show(last)
            group.cancel_scope.cancel()
        return last

    if isinstance(run_async(tail), RunFinished):
        return 0
    print(
        f"The sweep ended without finishing. To finish it: ireebench run --resume {folder}",
        file=sys.stderr,
    )
    return 1
