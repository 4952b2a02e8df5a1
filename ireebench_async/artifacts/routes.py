"""Trying a model's routes to the compiler in turn, and saying why those that failed did."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from ireebench_async.artifacts.workshop import JobCrashed, LoggedError
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import listed

T = TypeVar("T")


def _briefly(error: CaseError) -> str:
    return error.brief if isinstance(error, LoggedError) else str(error)


def _all_failed(name: str, failures: dict[str | None, CaseError]) -> CaseError:
    errors = list(failures.values())
    reasons = [f"through {route}, {_briefly(error)}" for route, error in failures.items()]
    message = f"cannot build {name}: {'; '.join(reasons)}"
    if logs := [str(error.log) for error in errors if isinstance(error, LoggedError)]:
        message += f". See {listed(logs, 'and')}"
    return CaseError(errors[0].cause, message)


async def first_that_works(
    routes: Sequence[Model], build: Callable[[Model], Awaitable[T]]
) -> tuple[T, list[str]]:
    """What was built, and a note on each route that failed before it."""
    if len(routes) == 1:
        return await build(routes[0]), []
    failures: dict[str | None, CaseError] = {}
    for route in routes:
        try:
            built = await build(route)
        except CaseError as error:
            # The outcome is cached, so a deadline or a lack of memory must not decide it.
            if isinstance(error, JobCrashed) or error.cause not in (Cause.IMPORT, Cause.COMPILE):
                raise
            failures[route.export] = error
            continue
        return built, [
            f"Exported through {route.export}, since through {failed}, {_briefly(error)}"
            for failed, error in failures.items()
        ]
    raise _all_failed(routes[0].name, failures)
