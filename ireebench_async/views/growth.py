"""The dispatches that explain a change, in words."""

from collections.abc import Sequence

from ireebench_async.analysis.dispatches import explaining
from ireebench_async.core.difference import Growth
from ireebench_async.core.text import latency

GROWTH_COLUMNS = ("dispatches", "before", "after", "change")


def _time(ns: float, otherwise: str) -> str:
    return latency(ns) if ns else otherwise


def growth_rows(dispatches: Sequence[Growth]) -> list[list[str]]:
    rows = []
    for each in explaining(dispatches):
        change = each.after_ns - each.before_ns
        sign = "-" if change < 0 else "+"
        times = [_time(each.before_ns, "new"), _time(each.after_ns, "gone")]
        rows.append([each.name, *times, sign + latency(abs(change))])
    return rows


def growth_lines(dispatches: Sequence[Growth]) -> list[str]:
    return [f"{name}: {before} -> {after}" for name, before, after, _ in growth_rows(dispatches)]
