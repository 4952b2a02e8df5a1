"""The time of one warm call of the model. Every harness reports it."""

from ireebench_async.core.result import LATENCY
from ireebench_async.metrics.base import Metric, Time

METRIC: Metric = Time(LATENCY, "latency", margin=0.02)
