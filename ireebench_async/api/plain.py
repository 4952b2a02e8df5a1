"""Async functions as plain ones. Each has a loop in a thread of its own, so that it also works
where a loop is running already, as in a notebook. An interrupt cancels it, and waits for its
clean-up."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import partial, wraps
from typing import ParamSpec, TypeVar

from anyio.from_thread import start_blocking_portal

P = ParamSpec("P")
T = TypeVar("T")


def plain(function: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    def call(*args: P.args, **keywords: P.kwargs) -> T:
        with start_blocking_portal() as portal:
            return portal.call(partial(function, *args, **keywords))

    return wraps(function)(call)


def plain_iterator(function: Callable[P, AsyncIterator[T]]) -> Callable[P, Iterator[T]]:
    def iterate(*args: P.args, **keywords: P.kwargs) -> Iterator[T]:
        items = function(*args, **keywords)

        async def next_item() -> list[T]:
            async for item in items:
                return [item]
            return []

        with start_blocking_portal() as portal:
            while batch := portal.call(next_item):
                yield from batch

    return wraps(function)(iterate)
