"""From a loaded language model's prompt to its first token's logits: one prefill."""

from ireebench_async.core.generation import FIRST_TOKEN
from ireebench_async.metrics.base import Metric, Time


class FirstToken(Time):
    is_watched = False  # a night watches the prefill's rate, which follows from it


METRIC: Metric = FirstToken(FIRST_TOKEN, "time to first token", margin=0.02)
