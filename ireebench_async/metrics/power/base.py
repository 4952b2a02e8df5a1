"""The seam: finding a source of power readings on a device, and reading it."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple, Protocol

from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled

Watts = dict[str, float]  # by rail. They do not overlap, so they add up
_MOST_OF_A_RANGE = 0.5


class Meter(Protocol):
    """A source, as one device has it."""

    script: str  # prints one reading
    period: float = 0.2
    lag: float = 0.0  # for so many seconds, its readings still tell of what went before
    window: float = 2.5  # the seconds of readings that make a sample

    @abstractmethod
    def watts(self, samples: Sequence[Sampled]) -> Watts:
        """The mean over these, of which there are a few. Raises `Unmeasurable`."""

    def caveats(self) -> list[str]:
        """Sentences about all that it has read."""
        return []


class Source(Protocol):
    name: str  # for people, and in a series' conditions, so it never changes
    counters: Sequence[str] = ()  # patterns for the files that need reading
    other_files: Sequence[str] = ()
    sees_cards: bool = False  # a graphics card has a supply of its own, which most sources miss

    def question(self, placement: Placement) -> str:
        """A command whose output `meter` needs, beside the files."""
        return ""

    @abstractmethod
    def meter(self, listing: str, placement: Placement) -> Meter | None:
        """None if the device has no such source. Raises `Unmeasurable` for one that would lie.

        `listing` has the output of `question`, and the lines of its files as `grep -H` prints them.
        """


class Count(NamedTuple):
    seconds: float
    joules: float


@dataclass(frozen=True)
class Counter:
    counts: Sequence[Count]
    wraps_at: float | None = None

    @property
    def watts(self) -> float | None:
        """A step back is a wrap or, where the range is unknown, a reset that tells nothing."""
        seconds = 0.0
        joules = 0.0
        for earlier, later in pairwise(self.counts):
            used = later.joules - earlier.joules
            if used < 0 and self.wraps_at:
                used += self.wraps_at
                # No machine uses half the range between two readings, so that was a reset.
                if used > self.wraps_at * _MOST_OF_A_RANGE:
                    continue
            if used >= 0:
                seconds += later.seconds - earlier.seconds
                joules += used
        if seconds <= 0:
            return None
        return joules / seconds


def mean_watts(readings: Iterable[Mapping[str, float]]) -> Watts:
    """For a source that tells its power, and has no counter."""
    by_rail: dict[str, list[float]] = {}
    for reading in readings:
        for rail, watts in reading.items():
            by_rail.setdefault(rail, []).append(watts)
    return {rail: fmean(values) for rail, values in by_rail.items()}


def counted_watts(counters: Mapping[str, Counter]) -> Watts:
    """Empty unless every counter was read, since a part would pass for the whole."""
    by_rail = {}
    for rail, counter in counters.items():
        watts = counter.watts
        if watts is None:
            return {}
        by_rail[rail] = watts
    return by_rail
