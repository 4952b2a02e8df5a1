"""The seam: a number that a case yields, and the study that it may take to get it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ireebench_async.analysis.intervals import FEWEST_ADAPTIVE, median_interval
from ireebench_async.core.result import Interval, Studied
from ireebench_async.core.text import latency
from ireebench_async.instruments.base import Instrument
from ireebench_async.metrics.bench import Bench


class Metric(Protocol):
    """Subclass it. Values are positive, since they are compared by their ratios."""

    name: str  # its key in `metrics` and in the history, so it never changes
    title: str  # for people
    unit: str
    multiples: Mapping[str, float] = {}  # other units that a limit may be written in
    better: Literal["lower", "higher"] = "lower"
    margin: float = 0.02  # a difference within it is "same", unless --margin says otherwise
    least_change: float = 0.0  # in its unit. A night takes no notice of less
    is_exact: bool = False  # the build has it without being run, so it needs no reruns
    is_watched: bool = True  # by each night that has it
    instruments: Sequence[Instrument] = ()  # for every launch. They go nearest to the tool

    def read(self, reported: Mapping[str, float]) -> float | None:
        """From what the harness and the instruments reported of one launch. None if unknown."""
        return reported.get(self.name)

    def show(self, value: float) -> str:
        return f"{value:.4g} {self.unit}"

    def cost(self, value: float) -> float:
        """A value, or a ratio of two, turned so that more is worse. It is its own inverse."""
        return value if self.better == "lower" else 1 / value


class Time(Metric):
    unit = "ns"
    multiples = {"us": 1e3, "\u00b5s": 1e3, "\u03bcs": 1e3, "ms": 1e6, "s": 1e9}

    def __init__(self, name: str, title: str, margin: float) -> None:
        self.name = name
        self.title = title
        self.margin = margin

    def show(self, value: float) -> str:
        return latency(value)


@dataclass(kw_only=True)
class Sample:
    """One taking of a study, which is a launch or a few."""

    metrics: dict[str, float] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # why, by metric
    data: Any = None  # for the study's own `conclude`
    # The sweep fills these in.
    seconds: float = 0.0
    throttled: str | None = None  # why it is left out


@dataclass(frozen=True)
class Findings:
    metrics: dict[str, Interval]
    studied: Studied = field(default_factory=Studied)


@dataclass(frozen=True)
class Chart:
    """For the HTML report."""

    title: str
    kind: Literal["histogram", "line"]
    x_unit: str
    y_unit: str
    lines: dict[str, Sequence[Sequence[float]]]  # by name: x and y, or for a bar from, to and y
    marks: dict[str, float] = field(default_factory=dict)  # on the x axis
    x_end: float = 0.0  # of a line chart, which starts at 0


class Study(Protocol):
    """Metrics that take launches of their own, and so are measured only on request. Subclass it.

    One is made for each case, and may keep what it learns from sample to sample.
    """

    name: str  # for --metric
    metrics: Sequence[Metric]  # the study's name stands for the first
    invites_throttling: bool = False  # it then takes one sample, and that is never left out

    def sample_count(self, launches: int | None) -> int:
        return launches or FEWEST_ADAPTIVE

    @abstractmethod
    async def take(self, bench: Bench) -> Sample:
        """Raises `Unmeasurable` if it can give none of its metrics."""

    def conclude(self, samples: Sequence[Sample]) -> Findings:
        """From at least one."""
        return Findings(self.medians(samples))

    def medians(self, samples: Sequence[Sample]) -> dict[str, Interval]:
        """Of each metric that most of the samples have."""
        intervals = {}
        for metric in self.metrics:
            values = [each.metrics[metric.name] for each in samples if metric.name in each.metrics]
            if 2 * len(values) > len(samples):
                intervals[metric.name], _ = median_interval(values)
        return intervals

    @staticmethod
    def values_behind(studied: Studied) -> int | None:
        """How many values its intervals are drawn from. None if they stand as they are."""
        return studied.samples

    @staticmethod
    def charts(details: Mapping[str, Any], metrics: Mapping[str, Interval]) -> list[Chart]:
        """From what a result has stored."""
        return []
