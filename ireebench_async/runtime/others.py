"""LiteRT and ONNX Runtime: their makers' native benchmark programs, and their wheels through `wheel_timer`."""

import re

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.settings import Settings
from ireebench_async.runtime import iree
from ireebench_async.runtime.base import DEFAULT_REPETITIONS, Harness, Timing
from ireebench_async.support.process import Completed

_NUMBER = r"(\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2})?)"
# Most precise first, each with its unit in nanoseconds.
_LITERT_FORMATS = (
    (rf"Inference timings in us:.*Inference \(avg\): {_NUMBER}", 1e3),
    (rf"Average inference timings in us:.*(?:no stats|Inference): {_NUMBER}", 1e3),
    (
        rf"(?s)count=\d+ .*?\bcount=\d+ (?:first=[^\n]*? avg|curr)={_NUMBER}",
        1e3,
    ),  # the first such line is the warm-up
    (rf"Inference \(avg\): +{_NUMBER} ms", 1e6),
    (rf"Inference \(avg\): +{_NUMBER} us", 1e3),
)


def _seconds(settings: Settings) -> float:
    return settings.min_time * (settings.repetitions or DEFAULT_REPETITIONS)


def _everything(done: Completed) -> str:
    if done.status:
        raise CaseError(Cause.TOOL_FAILED, done.problem)
    return f"{done.text}\n{done.stderr.decode(errors='replace')}"


def _timing(nanoseconds: float | None, done: Completed) -> Timing:
    if not nanoseconds or nanoseconds > 1e18:
        raise CaseError(Cause.TOOL_FAILED, f"reported no timing, or one of zero. It {done.problem}")
    return Timing(nanoseconds)


def read_benchmark_model(done: Completed) -> Timing:
    text = _everything(done)
    if re.search(
        r"(?i)GPU acceleration is unsupported|model graph will not be executed by the delegate",
        text,
    ):
        raise CaseError(
            Cause.TOOL_FAILED, "fell back to the CPU: the delegate took none of the model"
        )
    found = (
        float(match[1]) * scale
        for pattern, scale in _LITERT_FORMATS
        if (match := re.search(pattern, text))
    )
    return _timing(next(found, None), done)


def read_perf_test(done: Completed) -> Timing:
    average = re.search(
        rf"Average inference time cost(?: total)?: *{_NUMBER} ms", _everything(done)
    )
    return _timing(float(average[1]) * 1e6 if average else None, done)


BENCHMARK_MODEL = Harness(
    "benchmark_model",
    lambda settings: [
        f"--num_runs={settings.repetitions or DEFAULT_REPETITIONS}",
        f"--min_secs={_seconds(settings):f}",
        "--warmup_runs=1",
        f"--warmup_min_secs={settings.min_time:f}",
    ],
    read_benchmark_model,
)
PERF_TEST = Harness(
    "onnxruntime_perf_test",
    lambda settings: ["-m", "duration", "-t", str(max(1, round(_seconds(settings))))],
    read_perf_test,
)
WHEEL = Harness(
    "the runtime's wheel",
    lambda settings: [
        f"--repetitions={settings.repetitions or DEFAULT_REPETITIONS}",
        f"--min-time={settings.min_time:f}",
    ],
    iree.read_timing,
    lambda files: [f"--output={file}" for file in files],
)
