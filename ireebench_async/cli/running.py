"""Running async work from a command, so that a signal cancels it and its cleanup still happens."""

import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from ireebench_async.support.files import to_json
from ireebench_async.support.tasks import task_group

T = TypeVar("T")


class Interrupted(SystemExit):
    """Its code is 128 plus the signal's number."""

    code: int


def run_async(work: Callable[[], Awaitable[T]]) -> T:
    outcome: list[T] = []
    received: list[int] = []
    # Under nohup a hang-up is ignored, and stays so.
    numbers = [
        signal.SIGINT,
        signal.SIGTERM,
        *[signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN),
    ]

    async def main() -> None:
        with anyio.open_signal_receiver(*numbers) as signals:
            async with task_group() as group:

                async def watch() -> None:
                    received.append(await anext(signals))
                    group.cancel_scope.cancel()

                group.start_soon(watch)
                outcome.append(await work())
                group.cancel_scope.cancel()

    try:
        anyio.run(main)
    except ExceptionGroup as errors:  # one error reads better, and can be caught, without its group
        if len(errors.exceptions) > 1:
            raise
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
    if received:
        raise Interrupted(128 + received[0])
    return outcome[0]


def print_json(document: object) -> None:
    sys.stdout.write(to_json(document, indent=True).decode())
