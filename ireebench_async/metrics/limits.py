"""A suite's limits: reading them, and holding a result against them."""

import math
import re
from collections.abc import Iterator, Mapping

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Interval
from ireebench_async.core.text import listed
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.table import METRICS, find_metric, metric_named

_QUANTITY = re.compile(r"(?P<number>(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)\s*(?P<unit>.*)")


def _value(written: object, metric: Metric, name: str) -> float:
    units = {metric.unit: 1.0, **metric.multiples}
    quantity = _QUANTITY.fullmatch(str(written).strip().replace("_", ""))
    # In `p99 = 20` people mean milliseconds, and only `p99_ns` says otherwise.
    if name == metric.name or not metric.multiples:
        units[""] = 1.0
    scales = {unit.lower(): scale for unit, scale in units.items()}
    if quantity and quantity["unit"].lower() in scales:
        value = float(quantity["number"]) * scales[quantity["unit"].lower()]
        if 0 < value < math.inf:
            return value
    example = listed([f'"20 {unit}"' for unit in list(metric.multiples)[-2:]], "or") or "20"
    raise UsageError(f"{name} = {written!r:.60} is not an amount above 0, such as {example}.")


def read_limits(written: Mapping[str, object]) -> dict[str, float]:
    """By the metrics' stored names, in their own units. Raises `UsageError`."""
    limits = {}
    for name, text in written.items():
        metric = metric_named(name)
        if metric.name in limits:
            raise UsageError(f"{name} is a second limit on the {metric.title}. Keep one.")
        limits[metric.name] = _value(text, metric, name)
    return limits


def overlay_limits(below: Mapping[str, object], above: Mapping[str, object]) -> dict[str, object]:
    """Those above replace those on the same metrics, however each is spelled."""
    replaced = set(map(find_metric, above)) - {None}
    kept = {name: text for name, text in below.items() if find_metric(name) not in replaced}
    return kept | dict(above)


def misses(
    limits: Mapping[str, float], metrics: Mapping[str, Interval], absent: Mapping[str, str]
) -> Iterator[str]:
    """A limit that cannot be checked is not met."""
    for name, limit in limits.items():
        metric = METRICS[name]
        if name not in metrics:
            why = absent.get(name, "this case has none")
            yield f"its limit on the {metric.title} cannot be checked: {why}"
        elif metric.cost(metrics[name].median) > metric.cost(limit):
            yield _in_words(metric, metrics[name], limit)


def _in_words(metric: Metric, interval: Interval, limit: float) -> str:
    value = metric.show(interval.median)
    if value == metric.show(limit):
        value = f"{interval.median:,.10g} {metric.unit}"
    side = "over" if metric.better == "lower" else "under"
    words = f"its {metric.title} is {value}, {side} the limit of {metric.show(limit)}"
    if interval.low <= limit <= interval.high:
        words += ", though within the noise"
    return words
