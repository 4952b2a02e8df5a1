"""IREE's tools as its own suites call them: to time, to run once, to compare, or not at all."""

import dataclasses

from ireebench_async.core.case import Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import excerpt
from ireebench_async.runtime import google_benchmark
from ireebench_async.runtime.base import Harness, Timing, Trial
from ireebench_async.runtime.iree import harness
from ireebench_async.support.process import Completed

NAMES = {"time": "iree-stated", "check": "iree-run", "compile": "iree-compile"}  # by goal
COMPARING = "iree-compare"
_MATCHES = b"[SUCCESS]"
_DIFFERS = b"[FAILED]"


def _timing_flags(settings: Settings) -> list[str]:
    """A golden holds for its file's repetitions and their length. Only the user changes those."""
    flags = []
    if settings.repetitions:
        flags.append(f"--benchmark_repetitions={settings.repetitions}")
    if settings.min_time != Settings().min_time:
        flags += [f"--benchmark_min_time={settings.min_time:f}s", harness.warm_up_flag(settings)]
    return flags


def _command(recipe: Recipe, timing_flags: list[str]) -> list[str]:
    return [
        *recipe.tool,
        *harness.JSON_FLAGS,
        "--print_statistics=true",
        *recipe.args,
        *timing_flags,
    ]


def _read_timing(done: Completed) -> Timing:
    timing = harness.read_timing(done)
    return dataclasses.replace(timing, repetitions_ns=google_benchmark.repetition_times(done))


def _no_timing(done: Completed) -> Timing:
    raise CaseError(Cause.UNSUPPORTED, "this test times nothing")


def _ran(done: Completed) -> None:
    if done.status:
        raise harness.failure(done)


def _matched(done: Completed) -> None:
    if _DIFFERS in done.stdout:
        # The rest is both arrays, whole.
        lines = (line for line in done.stdout.splitlines() if line.startswith(_DIFFERS))
        raise CaseError(
            Cause.WRONG_OUTPUT, f"gave a wrong answer: {excerpt(next(lines, b''), 200)}"
        )
    _ran(done)
    if _MATCHES not in done.stdout:
        raise CaseError(Cause.TOOL_FAILED, "exited with status 0, but compared nothing")


def _untimed(trial: Trial) -> Harness:
    return dataclasses.replace(
        harness.HARNESS, title="iree-run-module", read=_no_timing, driller=None, trial=trial
    )


HARNESSES = {
    NAMES["time"]: dataclasses.replace(
        harness.HARNESS, timing_flags=_timing_flags, read=_read_timing, whole_command=_command
    ),
    NAMES["check"]: _untimed(Trial(_ran)),
    COMPARING: _untimed(Trial(_matched, verifies=True)),
    NAMES["compile"]: _untimed(Trial(None)),
}
