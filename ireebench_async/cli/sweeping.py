"""Conducting a sweep at the terminal: the live view, signals, and the summary."""

import sys
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from ireebench_async.cli.again import finisher_of
from ireebench_async.cli.running import Interrupted, print_json, run_async
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import CaseFinished, Event, Level
from ireebench_async.core.text import plural
from ireebench_async.record.history import open_history
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.views.lines import line_printer
from ireebench_async.views.summary import summarize
from ireebench_async.workflow.archive import folder_record
from ireebench_async.workflow.run import Outcome, finish


def prose(args: Namespace) -> TextIO:
    """Where text for people goes: stdout, unless a program is reading that."""
    return (
        sys.stderr if getattr(args, "json", False) or getattr(args, "jsonl", False) else sys.stdout
    )


def _stream_result(event: Event) -> None:
    if isinstance(event, CaseFinished):
        with suppress(OSError):
            print(to_json(event.result).decode(), end="", flush=True)


@contextmanager
def _watching(folder: RunFolder, args: Namespace) -> Iterator[None]:
    least: Level = "debug" if args.verbose else "info"
    if getattr(args, "jsonl", False):
        folder.listeners.append(_stream_result)
    if not sys.stderr.isatty():
        folder.views.append(line_printer(sys.stderr, least))
        yield
        return
    from ireebench_async.views.live import live_view

    with live_view(folder.state, least) as show:
        folder.views.append(show)
        yield
        folder.views.remove(show)


def conduct(
    folder: RunFolder, args: Namespace, work: Callable[[Outcome], Awaitable[None]]
) -> tuple[Outcome, int | None]:
    """Returns the outcome, and the exit status if a signal ended the work. The folder is closed afterwards."""
    outcome, interrupted = Outcome(folder), None
    with folder:
        with _watching(folder, args):
            try:
                run_async(lambda: work(outcome))
            except Interrupted as signal:
                interrupted = signal.code
        finish(outcome, interrupted or outcome.status)
    return outcome, interrupted


def nothing_failed(args: Namespace) -> int:
    print(f"Nothing failed in {args.rerun_failed}.", file=prose(args))
    if args.json:
        print_json([])
    return 0


def remember(outcome: Outcome, args: Namespace) -> None:
    """Put the run into the history. The run's folder is whole whether or not that works."""
    try:
        with open_history(args.history) as history:
            history.add(folder_record(outcome.folder.path, outcome.results))
    except UsageError as error:
        print(f"warning: this run is not in the history: {error}", file=sys.stderr)


def print_summary(
    outcome: Outcome, args: Namespace, interrupted: int | None, where: object = None
) -> None:
    folder = outcome.folder
    text = f"{summarize(outcome.results, outcome.failed_devices)} Results: {where or folder.path}"
    if folder.write_error:
        text += f"\nStopped: {folder.write_error}"
    elif interrupted:
        text += f"\nInterrupted with {plural(len(folder.state.never_run), 'planned case')} not run."
    if (interrupted or folder.state.is_incomplete) and (finisher := finisher_of(folder.request)):
        text += f"\nTo finish it: ireebench {finisher} --resume {folder.path}"
    with suppress(OSError):
        write_atomically(folder.path / "summary.txt", text + "\n")
    print(f"\n{text}", file=prose(args))
