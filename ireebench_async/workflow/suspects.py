"""Which of a night's results the history casts doubt on, and which build each should beat."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from msgspec.structs import replace

from ireebench_async.core.case import Recipe
from ireebench_async.core.result import Result
from ireebench_async.metrics.base import Metric
from ireebench_async.record.history import Point
from ireebench_async.record.trends import software_change
from ireebench_async.record.verdict import Suspect
from ireebench_async.support.files import to_json

_WINDOW = 10
_ALWAYS_SUSPECT = 0.05  # however noisy the series: the A/B is cheap, and a miss is not
FindRecipe = Callable[[str | None], Recipe | None]  # by fingerprint, if its files are still there


@dataclass
class Nominee:
    suspect: Suspect
    result: Result
    baseline: Recipe | None = None  # without one, there is nothing to rerun it against


@dataclass(frozen=True)
class _Level:
    median: float  # of the recent points, so that one lucky night is no baseline
    noise: float  # from one night to the next, as a share


def _level_of(points: Sequence[Point]) -> _Level:
    values = [point.median for point in points[-_WINDOW:]]
    moves = [abs(after / before - 1) for before, after in pairwise(values)]
    noise = statistics.median(moves) if len(moves) > 2 else 0.0
    return _Level(statistics.median(values), noise)


@dataclass(frozen=True)
class _OpenSlowdown:
    """One that an earlier night confirmed."""

    since: str | None
    level_before: float
    halfway: float  # anything below has recovered


def _since_last_slowdown(points: Sequence[Point]) -> tuple[Sequence[Point], _OpenSlowdown | None]:
    """A slowdown is announced once. From then on the series is watched at its new level."""
    confirmed = [position for position, point in enumerate(points) if point.confirmed and position]
    if not confirmed:
        return points, None
    start = confirmed[-1]
    level_before = _level_of(points[:start]).median
    halfway = level_before * (points[start].confirmed or 1) ** 0.5
    for position in range(start + 1, len(points)):
        if points[position].median < halfway:
            return points[position:], None
    return points[start:], _OpenSlowdown(points[start].label, level_before, halfway)


def _still_slow(result: Result, tonight: float, slowdown: _OpenSlowdown) -> Nominee:
    since = slowdown.since or "an earlier run"
    suspect = Suspect(
        device=result.device,
        case=result.case,
        outcome="known",
        against_history=tonight / slowdown.level_before,
        note=f"confirmed at {since}. Fix it, or use `ireebench history accept`",
    )
    return Nominee(suspect, result)


def nominate(
    result: Result, earlier: Sequence[Point], metric: Metric, margin: float, find_recipe: FindRecipe
) -> Nominee | None:
    tonight = metric.cost(result.intervals[metric.name].median)
    earlier = [replace(point, median=metric.cost(point.median)) for point in earlier]
    points, slowdown = _since_last_slowdown(earlier)
    level = _level_of(points)
    allowance = max(margin, min(2 * level.noise, _ALWAYS_SUSPECT))
    if tonight <= level.median * (1 + allowance):
        if slowdown and tonight >= slowdown.halfway:
            return _still_slow(result, tonight, slowdown)
        return None

    suspect = Suspect(
        device=result.device,
        case=result.case,
        against_history=tonight / level.median,
        note=software_change(points[-1].software, to_json(result.software).decode()),
    )
    slowest_good = level.median * (1 + max(margin, level.noise))
    good = [point for point in reversed(points[-_WINDOW:]) if point.median <= slowest_good]
    if good[0].fingerprint == result.fingerprint:
        # The build cannot be the cause, so this is worth a line only when it is far out.
        suspect.outcome = "environment"
        is_far_out = suspect.against_history > 1 + max(_ALWAYS_SUSPECT, 4 * level.noise)
        return Nominee(suspect, result) if is_far_out else None
    for point in good:
        if recipe := find_recipe(point.fingerprint):
            suspect.last_good = point.label
            return Nominee(suspect, result, recipe)
    suspect.note = "the last good build is no longer in the cache"
    return Nominee(suspect, result)
