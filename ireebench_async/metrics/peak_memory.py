"""The most memory that the tool's process held, the runtime and the model included."""

from ireebench_async.core.text import size
from ireebench_async.instruments.memory import PEAK_MEMORY
from ireebench_async.metrics.base import Metric


class PeakMemory(Metric):
    name = PEAK_MEMORY
    title = "peak memory"
    unit = "bytes"
    margin = 0.05  # the kernel counts resident pages in batches, so small peaks are coarse

    def show(self, value: float) -> str:
        return size(value)


METRIC: Metric = PeakMemory()
