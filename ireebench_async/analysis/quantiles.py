"""A high quantile of single calls that were made in several launches, with its interval."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from statistics import stdev

from ireebench_async.analysis.intervals import CONFIDENCE
from ireebench_async.core.result import Interval

_ONE_SIDE = (1 - CONFIDENCE) / 2


def fewest_calls(share: float) -> int:
    """With fewer, even the slowest call is too often below the quantile to bound it."""
    return math.ceil(math.log(_ONE_SIDE) / math.log(share))


def quantile(ordered: Sequence[float], share: float) -> float:
    """The least value that this share of them do not exceed."""
    return _at_rank(ordered, math.ceil(round(share * len(ordered), 6)))


def _at_rank(ordered: Sequence[float], rank: int) -> float:
    return ordered[min(max(rank, 1), len(ordered)) - 1]


def _reach_between_launches(launches: Sequence[Sequence[float]], value: float) -> float:
    """How uncertain the share of calls up to `value` is, by how much the launches differ in it."""
    from scipy.special import stdtrit  # slow to import

    if len(launches) < 2:
        return 0.0
    shares = [bisect_right(sorted(calls), value) / len(calls) for calls in launches]
    standard_error = stdev(shares) / math.sqrt(len(shares))
    return float(-stdtrit(len(shares) - 1, _ONE_SIDE)) * standard_error


def quantile_interval(launches: Sequence[Sequence[float]], share: float) -> Interval:
    """Of all their calls together.

    The interval is that of independent calls. Slow calls come in bursts, and some processes are
    slow throughout, so it is widened to what the differences between launches ask for.
    """
    from scipy.special import bdtrik

    ordered = sorted(call for calls in launches for call in calls)
    count = len(ordered)
    value = quantile(ordered, share)
    # The number of calls below the true quantile is binomial.
    low_rank = math.floor(bdtrik(_ONE_SIDE, count, share)) + 1
    high_rank = math.ceil(bdtrik(1 - _ONE_SIDE, count, share)) + 1
    reach = _reach_between_launches(launches, value)
    low_rank = min(low_rank, math.floor((share - reach) * count))
    high_rank = max(high_rank, math.ceil((share + reach) * count))
    return Interval(value, low=_at_rank(ordered, low_rank), high=_at_rank(ordered, high_rank))
