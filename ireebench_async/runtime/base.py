"""What every runtime's harness gives the sweep."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ireebench_async.core.case import Recipe
from ireebench_async.core.settings import Settings
from ireebench_async.support.process import Completed

DEFAULT_REPETITIONS = 3


@dataclass(frozen=True)
class Timing:
    """One launch. The latency is the median of its repetitions."""

    latency_ns: float
    cpu_time_ns: float | None = None
    allocator: dict[str, dict[str, int]] = field(default_factory=dict)
    raw: Any = None


@dataclass(frozen=True)
class Harness:
    name: str  # for messages
    timing_flags: Callable[[Settings], list[str]]
    read: Callable[[Completed], Timing]  # raises CaseError
    output_flags: Callable[[list[str]], list[str]] | None = (
        None  # write each output's raw bytes to these files
    )

    def command(self, recipe: Recipe, settings: Settings) -> list[str]:
        """The user's own flags come last, and so win."""
        return [*recipe.tool, *self.timing_flags(settings), *recipe.args]
