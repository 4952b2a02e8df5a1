"""The time of one warm call of the model. Every harness reports it."""

from ireebench_async.core import text
from ireebench_async.core.result import LATENCY
from ireebench_async.metrics.base import Metric


class Latency(Metric):
    name = LATENCY
    title = "latency"
    unit = "ns"

    def show(self, value: float) -> str:
        return text.latency(value)


METRIC: Metric = Latency()
