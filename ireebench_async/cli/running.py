"""Running async work from a command, so that a signal ends it and its cleanup still happens."""

import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

import anyio

from ireebench_async.core.text import printable
from ireebench_async.support.files import to_json
from ireebench_async.support.tasks import background

T = TypeVar("T")
WARNING = "warning: "
# Takes what would go to stderr before a run begins. The Python API prints nothing.
LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def _signals_to_catch() -> list[signal.Signals]:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup it stays ignored
        numbers.append(signal.SIGHUP)
    return numbers


def run_async(
    work: Callable[[], Awaitable[T]], interrupt: Callable[[int], bool] = lambda _: False
) -> T:
    """A signal cancels the work and exits, unless `interrupt` takes its status."""
    if threading.current_thread() is not threading.main_thread():  # where no signal arrives
        return anyio.run(work)
    status = 0

    async def watch(signals: AsyncIterator[signal.Signals], scope: anyio.CancelScope) -> None:
        nonlocal status
        async for number in signals:
            if not interrupt(128 + number):
                status = 128 + number
                scope.cancel()
                return

    async def main() -> list[T]:
        with (
            anyio.open_signal_receiver(*_signals_to_catch()) as signals,
            anyio.CancelScope() as scope,
        ):
            async with background(lambda: watch(signals, scope)):
                return [await work()]
        return []

    try:
        answers = anyio.run(main)
    except ExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        (only,) = errors.exceptions  # it reads better, and can be caught, without its group
        raise only from only.__cause__
    if status:
        raise SystemExit(status)
    return answers[0]


def print_json(document: object) -> None:
    sys.stdout.write(to_json(document, indent=True).decode())


def print_answer(document: object, text: str, *, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        print(text)


def say(text: str) -> None:
    listener = LISTENER.get()
    if listener:
        listener(text)
    else:
        print(printable(text), file=sys.stderr)


def warn(text: str) -> None:
    say(f"{WARNING}{text}")
