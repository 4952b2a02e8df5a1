"""Concurrency helpers on anyio."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar, cast

import anyio
from anyio.abc import TaskGroup

from ireebench_async.core.errors import DeviceError, IreebenchError

T = TypeVar("T")
R = TypeVar("R")


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """A task group that raises an expected error as itself. Bugs stay grouped."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        expected, bugs = errors.split((IreebenchError, OSError))
        if bugs or not expected:
            raise
        raise _first_error(expected) from None


def _first_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def background(work: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Run `work` for as long as the block does. Its error ends the block."""

    async def run() -> None:
        await work()

    async with task_group() as group:
        group.start_soon(run)
        yield
        group.cancel_scope.cancel()


async def gather(work: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """Do the work on all items at once. The results are in the order of the items."""
    results: dict[int, R] = {}

    async def work_on(position: int, item: T) -> None:
        results[position] = await work(item)

    async with task_group() as group:
        for position, item in enumerate(items):
            group.start_soon(work_on, position, item)
    return [results[position] for position in range(len(results))]


@contextmanager
def cleanup(seconds: float) -> Iterator[None]:
    """Shield and bound an undo. What a dead device misses is finished at the next contact."""
    with anyio.move_on_after(seconds, shield=True), suppress(DeviceError):
        yield


class Once:
    """Does each piece of work once, however many tasks ask. Expected errors are kept too."""

    def __init__(self) -> None:
        self._outcomes: dict[Hashable, Any] = {}
        self._under_way: dict[Hashable, anyio.Event] = {}

    async def __call__(self, key: Hashable, work: Callable[[], Awaitable[R]]) -> R:
        while key not in self._outcomes:  # whoever was at it may have been cancelled
            if key in self._under_way:
                # Not a lock, which would let one waiter through at each turn of the loop.
                await self._under_way[key].wait()
            else:
                await self._settle(key, work)
        outcome = self._outcomes[key]
        if isinstance(outcome, IreebenchError):
            raise outcome.with_traceback(None)
        return cast(R, outcome)

    async def _settle(self, key: Hashable, work: Callable[[], Awaitable[object]]) -> None:
        self._under_way[key] = anyio.Event()
        try:
            self._outcomes[key] = await work()
        except IreebenchError as error:
            self._outcomes[key] = error
        finally:
            self._under_way.pop(key).set()


class Signal:
    """Wakes whoever is waiting for something to change."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()
