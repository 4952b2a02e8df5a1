"""What changed in the history. Steps are stored, and found again where there are new points."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

import msgspec

from ireebench_async.core.result import LATENCY
from ireebench_async.device.selection import matches
from ireebench_async.record.history import Change, History, Point, Series, StoredStep

_SERIES_IN_A_TRANSACTION = 500  # so that other writers get their turn
_POINTS_BEFORE = 3


def software_change(before: str, after: str) -> str | None:
    """From two points' `software`."""
    old = msgspec.json.decode(before)
    new = msgspec.json.decode(after)
    changed = [name for name in new if name in old and old[name] != new[name]]
    return "; ".join(f"{name}: {old[name]} -> {new[name]}" for name in changed) or None


def software_notes(points: Sequence[Point]) -> list[str | None]:
    """For each point, what is new on its device."""
    return [None, *(software_change(old.software, new.software) for old, new in pairwise(points))]


def _step_at(points: list[Point], index: int, ratio: float) -> StoredStep:
    before = points[max(index - _POINTS_BEFORE, 0) : index]
    # A step's place is only known to a point or two.
    around = points[max(index - 2, 0) : index + 2]
    note = software_change(around[0].software, around[-1].software)
    if not before:
        return StoredStep(points[index].run, ratio, points[index].median / ratio, note)
    return StoredStep(points[index].run, ratio, median(point.median for point in before), note)


def _steps_in(points: list[Point]) -> Iterator[StoredStep]:
    """What A/B has confirmed, and what the numbers alone show."""
    from ireebench_async.analysis.steps import SHORTEST_STRETCH, find_steps  # it loads numpy

    nights = [point for point in points if point.is_night]
    if len(nights) >= 2 * SHORTEST_STRETCH:  # other runs then only show what people have tried
        points = nights
    ratios = {index: point.confirmed for index, point in enumerate(points) if point.confirmed}
    confirmed = dict(ratios)
    for step in find_steps([point.median for point in points]):
        is_confirmed_already = any(
            abs(index - step.index) < SHORTEST_STRETCH and (ratio > 1) == (step.ratio > 1)
            for index, ratio in confirmed.items()
        )
        if not is_confirmed_already:
            ratios.setdefault(step.index, step.ratio)
    return (_step_at(points, index, ratio) for index, ratio in ratios.items())


def analyse(history: History, metric: str = LATENCY) -> None:
    stale = history.unanalysed_series(metric)
    for start in range(0, len(stale), _SERIES_IN_A_TRANSACTION):
        with history.writing():
            for series in stale[start : start + _SERIES_IN_A_TRANSACTION]:
                history.replace_steps(series.id, _steps_in(history.points(series.id)))


def is_selected(name: str, patterns: Sequence[str]) -> bool:
    """A case also answers to its model's name."""
    if not patterns:
        return True
    return any(matches(name, pattern) or name.startswith(f"{pattern}/") for pattern in patterns)


def changes(
    history: History, devices: Sequence[str] = (), cases: Sequence[str] = (), metric: str = LATENCY
) -> list[Change]:
    """Largest first."""
    analyse(history, metric)
    selected = [
        change
        for change in history.changes(metric)
        if is_selected(change.device, devices) and is_selected(change.case, cases)
    ]
    return sorted(selected, key=lambda change: -abs(math.log(change.ratio)))


def find_series(
    history: History, devices: Sequence[str], cases: Sequence[str], metric: str = LATENCY
) -> list[Series]:
    return [
        series
        for series in history.watched_series(metric)
        if is_selected(series.device, devices) and is_selected(series.case, cases)
    ]
