"""How many dispatches the compiler made of a model. It rises when a fusion is lost."""

from ireebench_async.core.provenance import DISPATCH_COUNT
from ireebench_async.core.text import plural
from ireebench_async.metrics.base import Metric


class DispatchCount(Metric):
    name = DISPATCH_COUNT
    title = "dispatch count"
    unit = "dispatches"
    margin = 0.01
    is_exact = True

    def show(self, value: float) -> str:
        return plural(round(value), "dispatch")


METRIC: Metric = DispatchCount()
