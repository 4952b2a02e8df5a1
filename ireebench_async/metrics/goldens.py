"""Holding a test of IREE's own suites against its goldens, each by its format's statistic."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from ireebench_async.analysis.intervals import median_interval
from ireebench_async.core.result import Held, Interval, Launch
from ireebench_async.core.suite_test import Golden, Statistic, SuiteTest
from ireebench_async.metrics.table import METRICS

NANOSECONDS_A_MILLISECOND = 1e6
_STATISTICS: dict[Statistic, Callable[[Sequence[float]], float]] = {
    "minimum": min,
    "mean": fmean,
    "first": lambda times: times[0],
}
_IN_WORDS = {"minimum": "fastest repetition", "mean": "mean time", "first": "first repetition"}


def _measured(
    golden: Golden, launches: Sequence[Launch], counts: Mapping[str, Interval], adaptive: bool
) -> Interval | None:
    """A plugin judges one launch. This is the median of what it would have found in each."""
    if not golden.statistic:
        return counts.get(golden.metric)
    values = [
        _STATISTICS[golden.statistic](it.repetitions_ns) for it in launches if it.repetitions_ns
    ]
    if not values:
        return None
    return median_interval(values, adaptive=adaptive)[0]


def _held(golden: Golden, measured: Interval | None, is_judged: bool) -> Held:
    limit = golden.limit
    if not is_judged or (limit is None and not golden.is_required):
        return Held(golden, measured)
    if measured and limit is not None and measured.median <= limit:
        return Held(golden, measured, "met")
    if golden.doubt:
        return Held(golden, measured)
    return Held(golden, measured, "missed")


def hold(
    test: SuiteTest, launches: Sequence[Launch], counts: Mapping[str, Interval], *, adaptive: bool
) -> tuple[Held, ...]:
    return tuple(
        _held(golden, _measured(golden, launches, counts, adaptive), test.is_judged)
        for golden in test.goldens
    )


def title_of_golden(golden: Golden) -> str:
    return _IN_WORDS.get(golden.statistic or "") or METRICS[golden.metric].title


def show(golden: Golden, value: float) -> str:
    """A count is exact, since it has no tolerance."""
    if golden.statistic:
        return METRICS[golden.metric].show(value)
    return f"{value:,.0f}"


def show_interval(golden: Golden, interval: Interval) -> str:
    median, low, high = (show(golden, it) for it in (interval.median, interval.low, interval.high))
    if low == high:
        return median
    return f"{median} [{low}, {high}]"


def updated_value(held: Held) -> float | None:
    """For its file, in that file's unit. Rounded up, so that this measurement meets it."""
    if not held.measured:
        return None
    if not held.golden.statistic:
        return math.ceil(held.measured.median)
    milliseconds = held.measured.median * held.golden.headroom / NANOSECONDS_A_MILLISECOND
    digits = 3 - math.floor(math.log10(milliseconds))
    return round(math.ceil(milliseconds * 10.0**digits) / 10.0**digits, digits)


def miss_in_words(held: Held) -> str:
    golden = held.golden
    measured = held.measured
    if not measured:
        return f"its {golden.key} cannot be checked: its {title_of_golden(golden)} is not known"
    found = f"its {title_of_golden(golden)} is {show_interval(golden, measured)}"
    advice = f"To accept that, set {golden.key} to {updated_value(held)}"
    if golden.value is None or golden.limit is None:
        return f"{found}, and it has no golden. {advice}"
    over = f"over the golden {show(golden, golden.value)}"
    if golden.factor != 1:
        over += f" times {golden.factor:g}"
    if measured.low <= golden.limit:
        over += ", though within the noise"
    return f"{found}, {over}. {advice}"
