"""What a curve of latency settles at under a lasting load, and when it began to rise."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median, quantiles

from ireebench_async.analysis.intervals import FEWEST_ADAPTIVE, median_interval
from ireebench_async.core.result import Interval

SETTLED_SHARE = 0.2  # of the time, at its end
_LEAST_RISE = 0.05
_OPENING_SHARE = 0.05
_FEWEST_OPENING = 3
_NOISES_IN_A_RISE = 3


@dataclass(frozen=True)
class Span:
    """Calls in a row. Its times are in seconds from the first call of all."""

    start: float
    end: float
    latency_ns: float


def _mean_latency(spans: Sequence[Span]) -> float:
    """Of a call. Spans may hold different numbers of them."""
    seconds = [span.end - span.start for span in spans]
    calls = [length / span.latency_ns for length, span in zip(seconds, spans, strict=True)]
    return sum(seconds) / sum(calls)


def level(spans: Sequence[Span], first_share: float, last_share: float) -> Interval:
    """Between these shares of the whole time: the median of six parts' means.

    A device that throttles on and off has no typical call, and only a mean tells what it gets done.
    """
    whole = spans[-1].end
    chosen = [
        span
        for span in spans
        if first_share * whole <= (span.start + span.end) / 2 < last_share * whole
    ]
    chosen = chosen or [next(span for span in spans if span.end >= last_share * whole)]
    parts = min(FEWEST_ADAPTIVE, len(chosen))
    edges = [len(chosen) * number // parts for number in range(parts + 1)]
    interval, _ = median_interval([_mean_latency(chosen[a:b]) for a, b in pairwise(edges)])
    return interval


def settled(spans: Sequence[Span]) -> Interval:
    return level(spans, 1 - SETTLED_SHARE, 1)


def settled_parts(middles: Sequence[float], whole: float) -> int:
    """How many means `settled` has, from spans with these middles in this much time."""
    count = sum(middle >= (1 - SETTLED_SHARE) * whole for middle in middles)
    return min(max(count, 1), FEWEST_ADAPTIVE)


def is_still_rising(spans: Sequence[Span]) -> bool:
    middle = 1 - SETTLED_SHARE / 2
    before = level(spans, 1 - SETTLED_SHARE, middle)
    last = level(spans, middle, 1)
    return last.median > before.median * (1 + _LEAST_RISE / 2) and last.low > before.high


def _noise(latencies: Sequence[float]) -> float:
    """From one span to the next, as a share. By the calmer steps, since throttling makes others."""
    steps = [abs(later / earlier - 1) for earlier, later in pairwise(latencies)]
    return 2 * quantiles(steps, n=4)[0]


def rise_begins(spans: Sequence[Span]) -> float | None:
    """When the latency left its opening level for good. None if it did not, or cannot be told."""
    if len(spans) < 2 * _FEWEST_OPENING:
        return None
    latencies = [span.latency_ns for span in spans]
    opening_count = max(_FEWEST_OPENING, round(_OPENING_SHARE * len(spans)))
    opening = median(latencies[:opening_count])
    rise = max(_LEAST_RISE, _NOISES_IN_A_RISE * _noise(latencies))
    last = settled(spans)
    if last.median <= opening * (1 + rise):
        return None
    threshold = min(opening * (1 + rise), (opening + last.median) / 2)
    # The place that leaves the fewest slow spans before it, and fast ones after it. Slow ones count
    # double, so that throttling which comes and goes begins where it first came.
    steps = (2 if latency > threshold else -1 for latency in latencies)
    misfits = list(accumulate(steps, initial=0))[:-1]
    return spans[misfits.index(min(misfits))].start
