"""Debug lines for a run's log files, from code that knows nothing of runs.

The run, the device and the case are bound once, where the work on each begins. Tasks inherit them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # commands that have no run should not pay for the import
    from structlog import BoundLogger

_logger: ContextVar["BoundLogger | None"] = ContextVar("logger", default=None)


@contextmanager
def using(logger: "BoundLogger | None") -> Iterator[None]:
    token = _logger.set(logger)
    try:
        yield
    finally:
        _logger.reset(token)


@contextmanager
def bound(**context: object) -> Iterator[None]:
    logger = _logger.get()
    with using(logger.bind(**context) if logger else None):
        yield


def debug(event: str, **fields: object) -> None:
    """Outside a run it goes nowhere."""
    logger = _logger.get()
    if logger:
        logger.debug(event, **fields)
