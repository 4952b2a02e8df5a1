"""Is B faster than A? From pairs of launches, looking again after each."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from ireebench_async.core.result import Ratio, Verdict

FEWEST_PAIRS = 5
MOST_PAIRS = 200
# Over all looks, about one false alarm in a hundred; benchmarks/accuracy.py measures it.
_ALPHA_OF_EACH_LOOK = 0.001
_ALPHA_OF_ONE_LOOK = 0.01
# In logarithms: a factor of 22,000 each way. It says that nothing is known, and stays finite.
WIDEST_REACH = 10
_OPPOSITES: dict[Verdict, Verdict] = {"slower": "faster", "faster": "slower"}


@lru_cache(maxsize=4096)
def _t_quantile(degrees: int, alpha: float) -> float:
    from scipy.special import stdtrit  # slow to import, and most commands never get here

    return float(-stdtrit(degrees, alpha / 2))


def judge(
    a: Sequence[float],
    b: Sequence[float],
    *,
    margin: float = 0.02,
    comparisons: int = 1,
    sequential: bool = True,
    better: Literal["lower", "higher"] = "lower",
) -> tuple[Verdict, Ratio]:
    """The verdict on B, and the ratio of B to A. `a[i]` and `b[i]` are one pair.

    `comparisons` is how many cases share the chance of a false alarm. `sequential` says that the
    caller looks again after each pair.
    """
    logs = sorted(math.log(after / before) for before, after in zip(a, b, strict=True))
    alpha = _ALPHA_OF_EACH_LOOK if sequential else _ALPHA_OF_ONE_LOOK
    centre, reach = _trimmed_interval(logs, alpha / comparisons)
    ratio = Ratio(math.exp(centre), low=math.exp(centre - reach), high=math.exp(centre + reach))
    fewest = FEWEST_PAIRS if sequential else 2
    if len(logs) < fewest:
        return "inconclusive", ratio
    return verdict_on(ratio, margin, better), ratio


def verdict_on(ratio: Ratio, margin: float, better: Literal["lower", "higher"]) -> Verdict:
    verdict = _verdict(ratio, margin)
    if better == "higher":
        return _OPPOSITES.get(verdict, verdict)
    return verdict


def _trimmed_interval(ordered: list[float], alpha: float) -> tuple[float, float]:
    """The centre and half-width of a t interval on the trimmed mean.

    Trimming a tenth of each end keeps spikes out of it.
    """
    count = len(ordered)
    cut = count // 10
    kept = ordered[cut : count - cut]
    centre = sum(kept) / len(kept)
    if count < 2:
        return centre, WIDEST_REACH
    # The kept values alone would understate the spread, so each trimmed one counts as the nearest
    # kept one.
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = sum(winsorized) / count
    squares = sum((value - mean) ** 2 for value in winsorized)
    degrees = len(kept) - 1
    standard_error = math.sqrt(squares / (len(kept) * degrees))
    return centre, min(_t_quantile(degrees, alpha) * standard_error, WIDEST_REACH)


def _verdict(ratio: Ratio, margin: float) -> Verdict:
    upper = 1 + margin
    lower = 1 / upper
    if lower <= ratio.low and ratio.high <= upper:
        return "same"
    if ratio.low > upper:
        return "slower"
    if ratio.high < lower:
        return "faster"
    return "inconclusive"
