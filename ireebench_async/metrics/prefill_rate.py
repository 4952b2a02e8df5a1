"""A language model's prompt tokens, over the time that it takes to read them all."""

from ireebench_async.core.generation import PREFILL
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.rates import TokenRate


class PrefillRate(TokenRate):
    name = PREFILL
    title = "prefill"


METRIC: Metric = PrefillRate()
