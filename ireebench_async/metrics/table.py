"""Every metric."""

import math
from collections.abc import Mapping

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.metrics.base import Metric
from ireebench_async.support.tables import load_table

_MODULES = (
    "latency",
    "peak_memory",
)
METRICS: dict[str, Metric] = load_table(__package__, "METRIC", _MODULES)


def metric_named(name: str) -> Metric:
    if name not in METRICS:
        raise UsageError(f"there is no metric '{name}'. {suggest(name, METRICS)}")
    return METRICS[name]


def read_metrics(reported: Mapping[str, float]) -> dict[str, float]:
    """Each metric that one launch gives a usable value for."""
    values = {name: metric.read(reported) for name, metric in METRICS.items()}
    return {name: value for name, value in values.items() if value and 0 < value < math.inf}
