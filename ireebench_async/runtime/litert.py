"""LiteRT, through its benchmark_model program or its wheel."""

import dataclasses
import re
from collections.abc import Sequence

from ireebench_async.analysis.settling import SETTLED_SHARE
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.tools import user_tool
from ireebench_async.core.case import Case, Model, Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.stopwatch import Cues
from ireebench_async.metrics.bench import Calls, Drill, Stretch, Unmeasurable
from ireebench_async.runtime import peers
from ireebench_async.runtime.base import (
    Backend,
    Driller,
    Harness,
    Order,
    Prepared,
    Runtime,
    Timing,
    repetitions,
)
from ireebench_async.runtime.peers import NUMBER
from ireebench_async.support.process import Completed

_PROGRAM = "benchmark_model"  # also its harness's stored name
_ADVICE = f"Put {_PROGRAM} in `tools`, or set litert_tool. {peers.WHERE_FROM}"
# What its releases have printed, the most precise first, each with its unit in nanoseconds.
_AVERAGES = (
    (rf"Inference timings in us:.*Inference \(avg\): {NUMBER}", 1e3),
    (rf"Average inference timings in us:.*(?:no stats|Inference): {NUMBER}", 1e3),
    # The first line with a count is the warm-up's.
    (rf"(?s)count=\d+ .*?\bcount=\d+ (?:first=[^\n]*? avg|curr)={NUMBER}", 1e3),
    (rf"Inference \(avg\): +{NUMBER} ms", 1e6),
    (rf"Inference \(avg\): +{NUMBER} us", 1e3),
)
_FELL_BACK = re.compile(
    r"(?i)GPU acceleration is unsupported|model graph will not be executed by the delegate"
)

# In microseconds. Where all calls took the same, as one call does, it is shorter.
_PHASE = re.compile(
    r"\bcount=(?P<count>[1-9]\d{0,9}) "
    r"(?:first=[^\n]*? avg=(?P<mean>\d+(?:\.\d+)?(?:e\+\d\d)?)|curr=(?P<only>\d{1,15}))"
)
_CUES = Cues(
    ready=("Running benchmark for at least",),
    done=("nference timings in us", "BENCHMARK RESULTS"),
    may_be_on_stderr=True,
)
_PARTLY = "partially executed by the delegate"
_SPLIT = re.compile(
    r"(?P<gpu>\d+) operations will run on the GPU, and the remaining (?P<cpu>\d+) operations"
)


def _split_notes(text: str) -> tuple[str, ...]:
    if split := _SPLIT.search(text):
        counts = f"{split['gpu']} operations ran on the GPU, and {split['cpu']} on the CPU"
        return (f"Only partly the GPU's time: {counts}",)
    if any("GPU" in line and _PARTLY in line for line in text.splitlines()):
        return ("Only partly the GPU's time: the rest of the model ran on the CPU",)
    return ()


def _timing_flags(settings: Settings) -> list[str]:
    return [
        f"--num_runs={repetitions(settings)}",
        f"--min_secs={peers.seconds_of_timing(settings):f}",
        "--warmup_runs=1",
        f"--warmup_min_secs={max(settings.min_time, settings.least_warm_up):f}",
    ]


def read_benchmark_model(done: Completed) -> Timing:
    text = peers.printed_by(done)
    if _FELL_BACK.search(text):
        problem = "fell back to the CPU: the delegate took none of the model"
        raise CaseError(Cause.TOOL_FAILED, problem)
    for pattern, unit_ns in _AVERAGES:
        if match := re.search(pattern, text):
            timing = peers.plausible_timing(float(match[1]) * unit_ns, done)
            return dataclasses.replace(timing, notes=_split_notes(text))
    return peers.plausible_timing(None, done)


def _drill_command(recipe: Recipe, drill: Drill) -> list[str]:
    """It tells only of two phases. A drill without a warm-up has its last fifth in the second."""
    if drill.must_be_single:
        raise Unmeasurable(f"{_PROGRAM} does not tell single calls")
    total = drill.stretches * drill.calls
    timed = total
    if not drill.warm_up:
        timed = round(total * SETTLED_SHARE)
    flags = [
        f"--warmup_runs={max(total - timed, 1)}",
        f"--warmup_min_secs={drill.warm_up:f}",
        f"--num_runs={max(timed, 1)}",
        "--min_secs=0",
        "--max_secs=1000000",
    ]
    return [*recipe.tool, *flags, *recipe.args]


def read_phases(done: Completed, drill: Drill) -> Calls:
    read_benchmark_model(done)  # for its complaints
    phases = list(_PHASE.finditer(peers.printed_by(done)))
    means = [float(phase["mean"] or phase["only"]) * 1e3 for phase in phases]
    if len(phases) != 2 or not all(means):
        raise Unmeasurable(f"this {_PROGRAM} does not list its warm-up and its runs")
    warm_up, timed = map(Stretch, (int(phase["count"]) for phase in phases), means)
    if drill.warm_up:
        return Calls([timed], unlisted_seconds=warm_up.seconds)
    return Calls([warm_up, timed])


def _arguments(case: Case, files: peers.Files) -> list[str]:
    arguments = [
        f"--graph={files.model_path}",
        f"--num_threads={case.threads}",
        f"--use_xnnpack={str(case.driver == 'xnnpack').lower()}",
    ]
    if case.driver == "gpu":
        # Unless told otherwise it computes in half precision, and IREE's default does not.
        arguments += ["--use_gpu=true", "--gpu_precision_loss_allowed=false"]
    names = [slot.name for slot in files.signature.inputs]
    shapes = [",".join(map(str, value.shape)) for value in files.values]
    value_files = [
        f"{name.replace(':', '::')}:{path}"  # a colon in a name is doubled
        for name, path in zip(names, files.input_paths, strict=True)
    ]
    return [
        *arguments,
        f"--input_layer={','.join(names)}",
        f"--input_layer_shape={':'.join(shapes)}",
        f"--input_layer_value_files={','.join(value_files)}",
    ]


class LiteRt(Runtime):
    name = "litert"
    formats = ("tflite",)
    own_keys = ("litert_delegates",)
    harnesses = {
        _PROGRAM: Harness(
            _PROGRAM,
            _timing_flags,
            read_benchmark_model,
            driller=Driller(_drill_command, read_phases, _CUES),
        ),
        peers.WHEEL_NAME: peers.WHEEL,
    }

    def backends(
        self, matrix: Matrix, model: Model, module: ModuleInfo | None
    ) -> Sequence[Backend]:
        # The GPU delegate finds its GPU by itself, so it is placed on cores like the others.
        return [Backend(delegate) for delegate in matrix.litert_delegates]

    async def prepare(self, order: Order) -> Prepared:
        case = order.case
        program = peers.native_program(order.device, _PROGRAM, order.device.litert_tool)
        if not program and case.driver == "gpu":
            raise Unsupported(f"LiteRT's wheel has no GPU delegate. {_ADVICE}")
        if not program:
            return await peers.prepare_wheel(order, "ai-edge-litert", _ADVICE, delegate=case.driver)
        tool = await user_tool(order.workshop, program, order.profile, "native")
        files = await peers.gather_files(order)
        recipe = peers.recipe_for(order, _PROGRAM, tool, files, _arguments(case, files))
        return peers.unchecked(order, recipe, program, tool, files)


RUNTIME: Runtime = LiteRt()
