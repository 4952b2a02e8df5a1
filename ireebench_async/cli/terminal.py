"""The terminal as a workflow's front end: the live view, signals, and the summary."""

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO, TypeVar

from ireebench_async.cli.running import print_json, run_async, warn
from ireebench_async.cli.streams import discard_stdout, for_people
from ireebench_async.core.events import CaseFinished, Event, Level, Reporter
from ireebench_async.record.history import default_path
from ireebench_async.record.request import read_request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.support.files import to_json
from ireebench_async.views.lines import line_printer, lines_of
from ireebench_async.workflow.conduct import FrontEnd, Outcome
from ireebench_async.workflow.sweeper import Sweeper, sweep_here

T = TypeVar("T")


def _streams_results(args: Namespace) -> bool:
    return getattr(args, "jsonl", False)


def prose(args: Namespace) -> TextIO:
    """Where text for people goes: stdout, unless a program is reading that."""
    if args.json or _streams_results(args):
        return sys.stderr
    return for_people(sys.stdout)


def _stream_result(folder: RunFolder, event: Event) -> None:
    if not isinstance(event, CaseFinished):
        return
    try:
        print(to_json(event.result).decode(), end="", flush=True)
    except OSError as error:
        discard_stdout()
        detail = f"stdout took no more results: {error.strerror}. They are all in results.jsonl"
        Reporter(folder.emit).problem("results not streamed", detail)


@contextmanager
def _watching(args: Namespace, folder: RunFolder) -> Iterator[None]:
    least: Level = "debug" if args.verbose else "info"
    if _streams_results(args):
        folder.listeners.append(partial(_stream_result, folder))
    if not sys.stderr.isatty():
        folder.views.append(line_printer(sys.stderr, least))
        yield
        return
    # These load rich.
    from ireebench_async.views.live import Progress, live_view
    from ireebench_async.views.tuning_live import Standings

    board = Standings() if folder.request.tune else Progress(folder.state)
    with live_view(board, partial(lines_of, least=least), sys.stderr) as show:
        folder.views.append(show)
        yield
        folder.views.remove(show)


def history_for(args: Namespace) -> Path:
    """A run that is resumed goes on in its own, if that is on this machine."""
    flags = vars(args)
    if flags.get("history"):
        return Path(args.history)
    own = read_request(args.resume).history if flags.get("resume") else None
    if own and Path(own).parent.is_dir():
        return Path(own)
    return default_path()


def run_workflow(
    args: Namespace, workflow: Callable[[FrontEnd], Awaitable[T]], sweeper: Sweeper = sweep_here
) -> T:
    front_end = FrontEnd(history_for(args), partial(_watching, args), sweeper, warn)
    return run_async(partial(workflow, front_end), front_end.interruption.deliver)


def show_summary(outcome: Outcome, args: Namespace) -> None:
    print(f"\n{outcome.summary()}", file=prose(args))


def show_results(outcome: Outcome, args: Namespace) -> int:
    if args.json:
        print_json(outcome.results)
    return outcome.status


def show_run(outcome: Outcome, args: Namespace) -> int:
    show_summary(outcome, args)
    return show_results(outcome, args)


def show_nothing_failed(args: Namespace) -> int:
    print(f"Nothing failed in {args.rerun_failed}.", file=prose(args))
    if args.json:
        print_json([])
    return 0
