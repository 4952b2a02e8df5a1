"""Calls a second, where more is better.

Copy this to metrics/toy.py, and add the line `"toy",` to the table there.
"""

from ireebench_async.metrics.base import Metric


class Toy(Metric):
    name = "calls_per_s"
    title = "throughput"
    unit = "calls/s"
    better = "higher"

    def read(self, reported):
        return 1e9 / reported["latency_ns"]


METRIC: Metric = Toy()
