"""The seam: a number that each launch yields, and what it means."""

from collections.abc import Mapping, Sequence
from typing import Literal, Protocol

from ireebench_async.instruments.base import Instrument


class Metric(Protocol):
    """Subclass it. Values are positive, since they are compared by their ratios."""

    name: str  # its key in `metrics` and in the history, so it never changes
    title: str  # for people
    unit: str
    better: Literal["lower", "higher"] = "lower"
    margin: float = 0.02  # a difference within it is "same", unless --margin says otherwise
    instruments: Sequence[Instrument] = ()  # of its own, which go nearest to the tool

    def read(self, reported: Mapping[str, float]) -> float | None:
        """From what the harness and the instruments reported of one launch. None if unknown."""
        return reported.get(self.name)

    def show(self, value: float) -> str:
        return f"{value:.4g} {self.unit}"

    def cost(self, value: float) -> float:
        """A value, or a ratio of two, turned so that more is worse. It is its own inverse."""
        return value if self.better == "lower" else 1 / value
