"""What metrics in bytes have in common."""

from ireebench_async.core.text import size
from ireebench_async.metrics.base import Metric


class Size(Metric):
    unit = "bytes"
    multiples = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}

    def show(self, value: float) -> str:
        return size(value)
