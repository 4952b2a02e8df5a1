"""Is B faster than A? From pairs of launches, looking again after each."""

import math
from collections.abc import Sequence
from functools import lru_cache

from ireebench_async.core.result import Ratio, Verdict

FEWEST_PAIRS = 5
MOST_PAIRS = 200
# Over all looks this comes to about one false alarm in a hundred; benchmarks/accuracy.py measures it.
_ALPHA_OF_EACH_LOOK = 0.001
_ALPHA_OF_ONE_LOOK = 0.01


@lru_cache(maxsize=4096)
def _t_quantile(degrees: int, alpha: float) -> float:
    from scipy.special import stdtrit

    return float(-stdtrit(degrees, alpha / 2))


def judge(
    a: Sequence[float],
    b: Sequence[float],
    *,
    margin: float = 0.02,
    comparisons: int = 1,
    sequential: bool = True,
) -> tuple[Verdict, Ratio]:
    """A t interval on the trimmed mean of log(B/A). Trimming a tenth of each end keeps spikes out of it."""
    logs = sorted(math.log(after / before) for before, after in zip(a, b, strict=True))
    count, cut = len(logs), len(logs) // 10
    kept = logs[cut : count - cut]
    centre = sum(kept) / len(kept)
    if count < 2:
        return "inconclusive", Ratio(math.exp(centre), math.exp(centre - 10), math.exp(centre + 10))
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = sum(winsorized) / count
    error = math.sqrt(
        sum((value - mean) ** 2 for value in winsorized) / (len(kept) * (len(kept) - 1))
    )
    alpha = (_ALPHA_OF_EACH_LOOK if sequential else _ALPHA_OF_ONE_LOOK) / comparisons
    reach = min(_t_quantile(len(kept) - 1, alpha) * error, 10)
    ratio = Ratio(math.exp(centre), math.exp(centre - reach), math.exp(centre + reach))
    if sequential and count < FEWEST_PAIRS:
        return "inconclusive", ratio
    if 1 / (1 + margin) <= ratio.low and ratio.high <= 1 + margin:
        return "same", ratio
    if ratio.low > 1 and ratio.estimate > 1 + margin:
        return "slower", ratio
    if ratio.high < 1 and ratio.estimate < 1 / (1 + margin):
        return "faster", ratio
    return "inconclusive", ratio
