"""Follow a sweep from another terminal. It ends when the sweep does, and says how."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from shlex import quote

from ireebench_async.cli.running import run_async
from ireebench_async.cli.values import path
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import LEVELS, Emit, Event, Level, Output
from ireebench_async.core.status import Status
from ireebench_async.core.text import printable
from ireebench_async.device.selection import matches
from ireebench_async.record.follow import newest_run
from ireebench_async.record.request import read_request
from ireebench_async.record.state import RunState
from ireebench_async.views.lines import Lines, lines_of
from ireebench_async.workflow.earlier import finisher_of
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
        "--verbose",
        "-v",
        "--output",  # its earlier name. Elsewhere that is a file
        dest="output",
        action="store_true",
        help="show the tools' own output at any level",
    )
    parser.add_argument("--logcat", action="store_true", help="also show the phones' logcat")


def _is_chosen(args: Namespace, device: str) -> bool:
    return not args.device or any(matches(device, pattern) for pattern in args.device)


def _least_level(args: Namespace, event: Event) -> Level | None:
    """None for an event that is not wanted at any."""
    usual: Level = args.level
    if not isinstance(event, Output):
        return usual
    if event.stream == "logcat" and not args.logcat:
        return None
    if event.stream == "logcat" or args.output:
        return "debug"
    return usual


@contextmanager
def _view(args: Namespace) -> Iterator[Emit]:
    """The live table on a terminal, and plain lines in a pipe."""

    def lines_for(event: Event) -> Lines | None:
        least = _least_level(args, event)
        if least and _is_chosen(args, event.device):
            return lines_of(event, least)
        return None

    def print_lines(event: Event) -> None:
        if lines := lines_for(event):
            print(lines.text)

    if not sys.stdout.isatty():
        yield print_lines
        return
    from ireebench_async.views.live import Progress, live_view  # these load rich
    from ireebench_async.views.tuning_live import Standings

    board: Standings | Progress = Progress(RunState(), partial(_is_chosen, args))
    with suppress(UsageError):  # it may not have begun yet
        if read_request(args.folder).tune:
            board = Standings()
    with live_view(board, lines_for, sys.stdout) as show:
        yield show


def main(args: Namespace) -> int:
    folder = args.folder = args.folder or newest_run()
    with _view(args) as show:
        ending = run_async(
            lambda: tail(folder, args.device, show, sys.stdout.flush, logcat=args.logcat)
        )
    if ending:
        outcome = ": ".join(filter(None, [f"status {ending.status}", ending.headline]))
        if ending.status or args.level in ("debug", "info"):
            print(printable("\n".join([f"The sweep ended with {outcome}.", *ending.details])))
        return Status.OK
    text = "The sweep ended without finishing."
    finisher = finisher_of(read_request(folder))
    if finisher:
        text += f" To finish it: ireebench {finisher} --resume {quote(str(folder))}"
    print(text, file=sys.stderr)
    return Status.FAILED
