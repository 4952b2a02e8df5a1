"""A language model's launch: the stock tool times the prefill, and then a decode step."""

import dataclasses
import re

from ireebench_async.core.case import Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.runtime.base import Timing
from ireebench_async.runtime.iree import harness
from ireebench_async.runtime.tokens import with_token_rates
from ireebench_async.support.process import Completed
from ireebench_async.transport.shell import words

NAME = "iree-llm"
_BETWEEN = re.compile(rb"(?m)^prefilled (?P<batch>\d+) x (?P<tokens>\d+) tokens\r?$")


def _command(recipe: Recipe, flags: list[str]) -> list[str]:
    prefill = recipe.prefill
    assert prefill
    steps = [
        words([*recipe.tool, *flags, *prefill.args]),
        f"echo && echo prefilled {prefill.batch} x {prefill.tokens} tokens",
        words(["exec", *recipe.tool, *flags, *recipe.args]),
    ]
    return ["sh", "-c", " && ".join(steps)]


def read_timing(done: Completed) -> Timing:
    between = _BETWEEN.search(done.stdout)
    if not between:
        harness.read_timing(done)  # which says why the prefill failed
        raise CaseError(Cause.TOOL_FAILED, "timed the prefill, and no decode step")
    step = harness.read_timing(dataclasses.replace(done, stdout=done.stdout[between.end() :]))
    prefill = harness.read_timing(dataclasses.replace(done, stdout=done.stdout[: between.start()]))
    return with_token_rates(step, prefill.latency_ns, int(between["tokens"]), int(between["batch"]))


HARNESS = dataclasses.replace(harness.HARNESS, read=read_timing, whole_command=_command)
