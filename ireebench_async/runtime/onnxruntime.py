"""ONNX Runtime on the CPU, through its onnxruntime_perf_test program or its wheel."""

import dataclasses
import math
import re

from ireebench_async.artifacts.tools import user_tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.settings import Settings
from ireebench_async.instruments.stopwatch import Cues
from ireebench_async.metrics.bench import Calls, Drill, Stretch, Unmeasurable
from ireebench_async.runtime import peers
from ireebench_async.runtime.base import Driller, Harness, Order, Prepared, Runtime, Timing
from ireebench_async.support.process import Completed
from ireebench_async.support.scripts import Script

_PROGRAM = "onnxruntime_perf_test"
_WRITE_TENSORS = "ireebench_async.artifacts.formats.onnx.running:write_onnx_tensors"
_HARNESS_NAME = "perf_test"
_ADVICE = f"Put {_PROGRAM} in `tools`, or set onnxruntime_tool. {peers.WHERE_FROM}"
_AVERAGE = re.compile(rf"Average inference time cost(?: total)?: *{peers.NUMBER} ms")
_FIRST_CALL = re.compile(rf"First inference time cost: *{peers.NUMBER} ms")
_RUN_TIME = re.compile(rf"Total inference run time: *{peers.NUMBER} s")
_STRETCH = re.compile(rf"(?m)^stretch: {peers.NUMBER} s$")
_CALLS = Script(__file__, "perf_test_calls.sh")
_CUES = Cues(done=("Session creation time cost",))  # it prints nothing before its end
_WARM_UP_SHARE = 0.1
_LEAST_FIRST_CALL_MS = 5  # from there on, half a millisecond is within a tenth


def _timing_flags(settings: Settings) -> list[str]:
    whole_seconds = max(1, round(peers.seconds_of_timing(settings)))
    return ["-m", "duration", "-t", str(whole_seconds)]


def read_perf_test(done: Completed) -> Timing:
    average = _AVERAGE.search(peers.printed_by(done))
    return peers.plausible_timing(float(average[1]) * 1e6 if average else None, done)


def _warm_up_calls(drill: Drill) -> int:
    """It warms up with one call, whatever is asked, so the first of the others are left out."""
    if not drill.warm_up:
        return 0
    return math.ceil(drill.stretches * drill.calls * _WARM_UP_SHARE)


def _drill_command(recipe: Recipe, drill: Drill) -> list[str]:
    skipped = _warm_up_calls(drill)
    total = max(skipped + drill.stretches * drill.calls, 1)
    command = [*recipe.tool, "-m", "times", "-r", str(total), *recipe.args]
    if not drill.stretches:  # no shell comes between its start and the stopwatch
        return command
    return ["sh", "-c", _CALLS.text, "sh", str(skipped), str(drill.calls), *command]


def read_calls(done: Completed, drill: Drill) -> Calls:
    read_perf_test(done)  # for its complaints
    text = peers.printed_by(done)
    means = [float(seconds) * 1e9 / drill.calls for seconds in _STRETCH.findall(text)]
    if drill.stretches and not (means and all(means)):
        raise Unmeasurable(f"this {_PROGRAM} does not list its calls")
    calls = Calls([Stretch(drill.calls, mean) for mean in means])
    first = _FIRST_CALL.search(text)
    run_time = _RUN_TIME.search(text)
    if not first or not run_time:
        why = f"this {_PROGRAM} does not tell its first call"
        if not drill.stretches:
            raise Unmeasurable(why)
        return dataclasses.replace(calls, no_first_call=why)
    first_ms = float(first[1]) + 0.5  # it drops the fraction
    calls = dataclasses.replace(
        calls, unlisted_seconds=max(first_ms / 1e3 + float(run_time[1]) - calls.seconds, 0)
    )
    if first_ms < _LEAST_FIRST_CALL_MS:
        return dataclasses.replace(calls, no_first_call=f"{_PROGRAM} tells only whole milliseconds")
    return dataclasses.replace(calls, first_call_ns=first_ms * 1e6)


async def _with_test_data(workshop: Workshop, files: peers.Files) -> peers.Files:
    """The program takes its inputs as protobufs, from a folder beside the model."""
    cache = workshop.cache
    slots = files.signature.inputs

    async def make() -> dict[str, str]:
        names = [slot.name for slot in slots]
        specs = [value.spec(cache.blob(value.digest)) for value in files.values]
        with cache.scratch() as folder:
            await workshop.call(
                _WRITE_TENSORS, folder, type(None), Cause.IMPORT, names=names, specs=specs
            )
            written = sorted(folder.glob("*.pb"))
            return {f"test_data_set_0/{path.name}": await cache.take(path) for path in written}

    test_data = await cache.memo("onnx-tensors", (slots, files.values), dict[str, str], make)
    return dataclasses.replace(files, model=Bundle(files.model.files | test_data))


class OnnxRuntime(Runtime):
    name = "onnxruntime"
    formats = ("onnx",)
    harnesses = {
        _HARNESS_NAME: Harness(
            _PROGRAM,
            _timing_flags,
            read_perf_test,
            driller=Driller(_drill_command, read_calls, _CUES),
        ),
        peers.WHEEL_NAME: peers.WHEEL,
    }

    async def prepare(self, order: Order) -> Prepared:
        program = peers.native_program(order.device, _PROGRAM, order.device.onnxruntime_tool)
        if not program:
            return await peers.prepare_wheel(
                order,
                "onnxruntime",
                _ADVICE,
                delegate="cpu",
                takes_objects=True,
                converted_to="onnx",
            )
        tool = await user_tool(order.workshop, program, order.profile, "native")
        files = await _with_test_data(order.workshop, await peers.gather_files(order, "onnx"))
        arguments = ["-e", "cpu", "-x", str(order.case.threads), files.model_path]
        recipe = peers.recipe_for(order, _HARNESS_NAME, tool, files, arguments)
        return peers.unchecked(order, recipe, program, tool, files)


RUNTIME: Runtime = OnnxRuntime()
