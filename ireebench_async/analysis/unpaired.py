"""The ratio of two numbers that were measured apart, and the mean of many ratios."""

import math
from collections.abc import Sequence
from statistics import fmean

from ireebench_async.analysis.paired import WIDEST_REACH
from ireebench_async.core.result import Interval, Ratio

# With few samples, an interval is only their range. So much of that range, each way, holds the
# truth 95 times in 100 (Lord's range test).
_REACH_IN_RANGES = {2: 6.353, 3: 1.304, 4: 0.717, 5: 0.507}


def _reaches(interval: Interval, samples: int | None) -> tuple[float, float]:
    """Down and up, in logarithms. `samples` is None for an interval that stands as it is."""
    if samples == 1:
        return WIDEST_REACH, WIDEST_REACH
    if samples in _REACH_IN_RANGES:
        reach = _REACH_IN_RANGES[samples] * math.log(interval.high / interval.low)
        return reach, reach
    return math.log(interval.median / interval.low), math.log(interval.high / interval.median)


def _ratio(centre: float, down: float, up: float) -> Ratio:
    low = centre - min(down, WIDEST_REACH)
    high = centre + min(up, WIDEST_REACH)
    return Ratio(math.exp(centre), math.exp(low), math.exp(high))


def ratio_of(a: Interval, b: Interval, a_samples: int | None, b_samples: int | None) -> Ratio:
    """B over A. It knows the noise within each run, and nothing of what drifted between them."""
    a_down, a_up = _reaches(a, a_samples)
    b_down, b_up = _reaches(b, b_samples)
    centre = math.log(b.median / a.median)
    return _ratio(centre, down=math.hypot(b_down, a_up), up=math.hypot(b_up, a_down))


def has_interval(ratio: Ratio) -> bool:
    return ratio.high / ratio.low < math.exp(WIDEST_REACH)


def geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    """Of these very cases, whose errors are taken to be independent."""
    centre = fmean(math.log(ratio.estimate) for ratio in ratios)
    if not all(map(has_interval, ratios)):
        return _ratio(centre, WIDEST_REACH, WIDEST_REACH)
    down = math.hypot(*(math.log(ratio.estimate / ratio.low) for ratio in ratios))
    up = math.hypot(*(math.log(ratio.high / ratio.estimate) for ratio in ratios))
    return _ratio(centre, down / len(ratios), up / len(ratios))
