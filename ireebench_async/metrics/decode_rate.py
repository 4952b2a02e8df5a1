"""The tokens that a language model generates in a second."""

from ireebench_async.core.generation import DECODE
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.rates import TokenRate


class DecodeRate(TokenRate):
    name = DECODE
    title = "decode"
    is_watched = False  # a night watches the latency, which is its inverse


METRIC: Metric = DecodeRate()
