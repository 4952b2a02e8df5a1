"""How slow the slowest single calls are."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import Any

from ireebench_async.analysis.quantiles import fewest_calls, quantile, quantile_interval
from ireebench_async.core.result import LATENCY, Interval, Studied
from ireebench_async.core.text import duration, latency
from ireebench_async.metrics.base import Chart, Findings, Sample, Study, Time
from ireebench_async.metrics.bench import Bench, Drill, Unmeasurable

_SHARES = {"p99_ns": 0.99, "p90_ns": 0.9}
_WANTED_SECONDS = 20.0  # of calls, in all launches together
_WANTED_SECONDS_IN_A_PAIR = 2.0
_MOST_CALLS_IN_A_LAUNCH = 2000  # each is 500 bytes of output
_BINS = 40
_UNEVEN = 1.25  # a mean over a median


def _calls_in_all(bench: Bench, launches: int) -> int:
    """Enough for the highest quantile that `--timeout` leaves time for."""
    affordable = bench.calls_in(bench.placement.settings.timeout)
    needed = [fewest_calls(share) for name, share in _SHARES.items() if bench.wants(name)]
    fewest = max((count for count in needed if count <= affordable), default=None)
    if fewest is None:
        raise Unmeasurable(_too_slow(min(needed), bench.latency_ns))
    seconds = _WANTED_SECONDS_IN_A_PAIR if bench.is_paired else _WANTED_SECONDS
    return max(fewest, min(bench.calls_in(seconds), launches * _MOST_CALLS_IN_A_LAUNCH))


def _too_slow(calls: int, latency_ns: float) -> str:
    time = duration(calls * latency_ns / 1e9)
    return f"it takes {calls} calls, which would be {time}. Allow that with --timeout"


def _notes(ordered: Sequence[float]) -> tuple[str, ...]:
    typical = quantile(ordered, 0.5)
    if fmean(ordered) < typical * _UNEVEN:
        return ()
    return (f"Its calls are uneven: half take {latency(typical)} or less. The latency is a mean",)


def _histogram(ordered: Sequence[float]) -> list[list[float]]:
    """From, to and count. Bins grow by a factor, so that one very slow call hides nothing."""
    least = ordered[0]
    factor = max(ordered[-1] / least, 1.01) ** (1 / _BINS)
    edges = [least * factor**number for number in range(_BINS + 1)]
    counts_up_to = [0, *(bisect_right(ordered, edge) for edge in edges[1:-1]), len(ordered)]
    counts = (later - earlier for earlier, later in pairwise(counts_up_to))
    bins = zip(pairwise(edges), counts, strict=True)
    return [[round(start, 1), round(end, 1), count] for (start, end), count in bins if count]


class Tail(Study):
    name = "tail"
    metrics = (Time("p99_ns", "p99", margin=0.15), Time("p90_ns", "p90", margin=0.05))

    async def take(self, bench: Bench) -> Sample:
        launches = self.sample_count(bench.placement.settings.launches)
        if bench.is_paired:
            launches = 1
        count = math.ceil(_calls_in_all(bench, launches) / launches)
        drilled = await bench.drill(Drill(count, warm_up=bench.warm_up, must_be_single=True))
        stretches = drilled.calls.stretches
        if any(stretch.calls != 1 for stretch in stretches):
            raise Unmeasurable(
                "the tool timed several calls together. Remove its --benchmark flags"
            )
        calls = sorted(stretch.latency_ns for stretch in stretches)
        sample = Sample(data=calls)
        for name, share in _SHARES.items():
            if len(calls) >= fewest_calls(share):
                sample.metrics[name] = quantile(calls, share)
            else:
                sample.absent[name] = _too_few(share, count * launches, bench)
        return sample

    def conclude(self, samples: Sequence[Sample]) -> Findings:
        launches = [sample.data for sample in samples]
        ordered = sorted(call for calls in launches for call in calls)
        intervals = {
            name: quantile_interval(launches, share)
            for name, share in _SHARES.items()
            if len(ordered) >= fewest_calls(share)
        }
        details = {
            "calls": len(ordered),
            "p50_ns": quantile(ordered, 0.5),
            "slowest_ns": ordered[-1],
            "histogram": _histogram(ordered),
        }
        return Findings(intervals, Studied(notes=_notes(ordered), details=details))

    @staticmethod
    def values_behind(studied: Studied) -> int | None:
        return None  # a percentile is not given without the calls that its interval takes

    @staticmethod
    def charts(details: Mapping[str, Any], metrics: Mapping[str, Interval]) -> list[Chart]:
        marks = {
            name.removesuffix("_ns"): metrics[name].median for name in _SHARES if name in metrics
        }
        marks["p50"] = details["p50_ns"]
        title = f"{details['calls']:,} single calls, counted on a logarithmic scale"
        return [Chart(title, "histogram", "ns", "calls", {LATENCY: details["histogram"]}, marks)]


def _too_few(share: float, asked: int, bench: Bench) -> str:
    needed = fewest_calls(share)
    if asked < needed:
        return _too_slow(needed, bench.latency_ns)
    return f"it takes {needed} calls, and too few were made or could be counted"


STUDY: type[Study] = Tail
