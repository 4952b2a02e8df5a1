"""The median of some launches, with an interval that assumes nothing about their distribution."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import median

from ireebench_async.core.result import Interval

CONFIDENCE = 0.95
# Stopping as soon as an interval is narrow favours lucky samples. Each look is stricter to make up for it;
# benchmarks/accuracy.py shows what is left.
_LEVEL_OF_EACH_LOOK = 0.98
_FEWEST_TO_CONVERGE = 7  # the fewest whose range reaches that level
FEWEST_ADAPTIVE = 6  # the fewest whose range reaches CONFIDENCE


@lru_cache(maxsize=1024)
def _order(count: int, level: float) -> tuple[int, float]:
    """How many values to leave off each end, and the chance that the rest enclose the true median."""
    dropped, ways, outside = 0, 1, 1
    while True:
        ways = ways * (count - dropped) // (dropped + 1)
        if 2 * (outside + ways) / 2**count > 1 - level:
            return dropped, 1 - 2 * outside / 2**count
        dropped, outside = dropped + 1, outside + ways


def median_interval(samples: Sequence[float], *, adaptive: bool = False) -> tuple[Interval, float]:
    """The interval and its stated confidence, which is below `CONFIDENCE` for fewer than six samples."""
    ordered = sorted(samples)
    dropped, level = _order(len(ordered), _LEVEL_OF_EACH_LOOK if adaptive else CONFIDENCE)
    return Interval(median(ordered), ordered[dropped], ordered[-1 - dropped]), min(
        level, CONFIDENCE
    )


def is_within(interval: Interval, precision: float) -> bool:
    return (
        max(interval.high - interval.median, interval.median - interval.low)
        <= precision * interval.median
    )


def has_converged(samples: Sequence[float], precision: float) -> bool:
    return len(samples) >= _FEWEST_TO_CONVERGE and is_within(
        median_interval(samples, adaptive=True)[0], precision
    )
