"""The median of some launches, with an interval that assumes nothing about their distribution."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import median

from ireebench_async.core.result import Interval

CONFIDENCE = 0.95
# Stopping as soon as an interval is narrow favours lucky samples. Each look is stricter to make up
# for it; benchmarks/accuracy.py shows what is left.
_LEVEL_OF_EACH_LOOK = 0.98
_FEWEST_TO_CONVERGE = 7  # the fewest whose range reaches that level
FEWEST_ADAPTIVE = 6  # the fewest whose range reaches CONFIDENCE


@lru_cache(maxsize=1024)
def _trimming(count: int, level: float) -> tuple[int, float]:
    """How many values to leave off each end, and the chance that the rest enclose the true median.

    Each value falls below the true median as a fair coin falls heads. So the rest miss the median
    on one side in those of the 2**count outcomes that have at most `dropped` heads.
    """
    outcomes = 2**count
    dropped = 0
    ways = 1  # to throw exactly `dropped` heads
    misses = 1  # ways to throw that many or fewer
    while True:
        ways = ways * (count - dropped) // (dropped + 1)
        if 2 * (misses + ways) / outcomes > 1 - level:
            return dropped, 1 - 2 * misses / outcomes
        dropped += 1
        misses += ways


def median_interval(samples: Sequence[float], *, adaptive: bool = False) -> tuple[Interval, float]:
    """The interval and its stated confidence, which is below `CONFIDENCE` for under six samples."""
    ordered = sorted(samples)
    level = _LEVEL_OF_EACH_LOOK if adaptive else CONFIDENCE
    dropped, coverage = _trimming(len(ordered), level)
    interval = Interval(median(ordered), low=ordered[dropped], high=ordered[-1 - dropped])
    return interval, min(coverage, CONFIDENCE)


def is_within(interval: Interval, precision: float) -> bool:
    """Whether both ends are within this fraction of the median."""
    reach = max(interval.high - interval.median, interval.median - interval.low)
    return reach <= precision * interval.median


def has_converged(samples: Sequence[float], precision: float) -> bool:
    if len(samples) < _FEWEST_TO_CONVERGE:
        return False
    interval, _ = median_interval(samples, adaptive=True)
    return is_within(interval, precision)
