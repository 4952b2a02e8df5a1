"""A language model's timing and check, which are the same for every runtime."""

import dataclasses

from ireebench_async.artifacts.formats.decoder import TOLERANCES
from ireebench_async.artifacts.reference import Reference
from ireebench_async.artifacts.tools import Tool
from ireebench_async.core.case import Model
from ireebench_async.core.generation import DECODE, FIRST_TOKEN, PREFILL
from ireebench_async.runtime.base import Timing
from ireebench_async.runtime.check import Check


def with_token_rates(step: Timing, prefill_ns: float, tokens: int, batch: int = 1) -> Timing:
    """`step` is of one decode step, and that stays the case's latency."""
    rates = {
        PREFILL: batch * tokens * 1e9 / prefill_ns,
        DECODE: batch * 1e9 / step.latency_ns,
        FIRST_TOKEN: prefill_ns,
    }
    return dataclasses.replace(step, metrics={**step.metrics, **rates})


def logits_check(model: Model, tool: Tool, logits: Reference, arguments: tuple[str, ...]) -> Check:
    assert model.llm
    tolerance = TOLERANCES[model.llm.weights] if model.tolerance is None else model.tolerance
    return Check(tool, logits, (), tolerance, model.absolute_tolerance, arguments)
