"""What a night's result is held against: its series' recent nights. Pure."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from ireebench_async.metrics.base import Metric
from ireebench_async.record.history import Point

WINDOW = 10


@dataclass(frozen=True)
class Baseline:
    points: Sequence[Point]  # oldest first, and at least one
    noise: float  # from one night to the next, as a share
    unjudged: Sequence[Point]  # the nights since its last point
    better: Literal["lower", "higher"]

    @property
    def level(self) -> float:
        """A value that was really measured, and that one lucky night does not move."""
        # Of two in the middle the better one, so that a bad night hides no slowdown.
        middle = statistics.median_low if self.better == "lower" else statistics.median_high
        return middle(point.median for point in self.points)

    @property
    def typical(self) -> Point:
        """The latest at that level."""
        level = self.level
        return next(point for point in reversed(self.points) if point.median == level)


def _noise_of(points: Sequence[Point]) -> float:
    values = [point.median for point in points[-WINDOW:]]
    moves = [abs(after / before - 1) for before, after in pairwise(values)]
    return statistics.median(moves) if len(moves) > 2 else 0.0


def baseline_of(
    earlier: Sequence[Point], fresh_starts: Iterable[float], metric: Metric
) -> Baseline | None:
    """`fresh_starts` are the times of acceptances and fixes. A confirmed step is one too."""
    steps = (point.time for point in earlier if point.confirmed)
    start = max([0.0, *fresh_starts, *steps])
    recent = [point for point in earlier if point.time >= start]
    standing = [point for point in recent if point.standing]
    plain_runs = [point for point in recent if not point.is_night]
    # Until a night has been judged, whatever is there is better than nothing.
    points = (standing or plain_runs or recent[:1])[-WINDOW:]
    if not points:
        return None
    judged = [point for point in earlier if point.standing]
    unjudged = [point for point in recent if point.is_night and point.time > points[-1].time]
    return Baseline(points, _noise_of(judged or points), unjudged, metric.better)
