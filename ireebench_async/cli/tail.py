"""Follow a sweep from another terminal. It ends when the sweep does."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from shlex import quote

from ireebench_async.cli.running import run_async
from ireebench_async.cli.values import path
from ireebench_async.core.events import LEVELS, Event, Output
from ireebench_async.core.status import Status
from ireebench_async.device.selection import matches
from ireebench_async.record.follow import newest_run
from ireebench_async.views.lines import lines_of
from ireebench_async.workflow.tail import tail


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


def _show(args: Namespace, event: Event) -> None:
    if args.device and not any(matches(event.device, pattern) for pattern in args.device):
        return
    least = args.level
    if isinstance(event, Output):
        if event.stream == "logcat" and not args.logcat:
            return
        if event.stream == "logcat" or args.output:
            least = "debug"
    if described := lines_of(event, least):
        print(described[1])


def main(args: Namespace) -> int:
    folder = args.folder or newest_run()
    show = partial(_show, args)
    if run_async(lambda: tail(folder, args.device, show, sys.stdout.flush, logcat=args.logcat)):
        return Status.OK
    resume = f"ireebench run --resume {quote(str(folder))}"
    print(f"The sweep ended without finishing. To finish it: {resume}", file=sys.stderr)
    return Status.FAILED
