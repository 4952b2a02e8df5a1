"""A language model's timing, which is the same for every runtime."""

import dataclasses

from ireebench_async.core.generation import DECODE, FIRST_TOKEN, PREFILL
from ireebench_async.runtime.base import Timing


def with_token_rates(step: Timing, prefill_ns: float, tokens: int, batch: int = 1) -> Timing:
    """`step` is of one decode step, and that stays the case's latency."""
    rates = {
        PREFILL: batch * tokens * 1e9 / prefill_ns,
        DECODE: batch * 1e9 / step.latency_ns,
        FIRST_TOKEN: prefill_ns,
    }
    return dataclasses.replace(step, metrics={**step.metrics, **rates})
