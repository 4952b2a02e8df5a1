"""The most memory that the tool's process held, the runtime and the model included."""

from ireebench_async.instruments.memory import PEAK_MEMORY
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.sizes import Size


class PeakMemory(Size):
    name = PEAK_MEMORY
    title = "peak memory"
    # The kernel counts resident pages in batches, so small peaks are coarse.
    margin = 0.05
    least_change = 2e6


METRIC: Metric = PeakMemory()
