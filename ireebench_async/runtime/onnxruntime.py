"""ONNX Runtime on the CPU, through its onnxruntime_perf_test program or its wheel."""

import dataclasses
import re

from ireebench_async.artifacts.tools import user_tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause
from ireebench_async.core.settings import Settings
from ireebench_async.runtime import peers
from ireebench_async.runtime.base import Harness, Order, Prepared, Runtime, Timing
from ireebench_async.support.process import Completed

_PROGRAM = "onnxruntime_perf_test"
_WRITE_TENSORS = "ireebench_async.artifacts.formats.onnx.running:write_onnx_tensors"
_HARNESS_NAME = "perf_test"
_ADVICE = f"Put {_PROGRAM} in `tools`, or set onnxruntime_tool. {peers.WHERE_FROM}"
_AVERAGE = re.compile(rf"Average inference time cost(?: total)?: *{peers.NUMBER} ms")


def _timing_flags(settings: Settings) -> list[str]:
    whole_seconds = max(1, round(peers.seconds_of_timing(settings)))
    return ["-m", "duration", "-t", str(whole_seconds)]


def read_perf_test(done: Completed) -> Timing:
    average = _AVERAGE.search(peers.printed_by(done))
    return peers.plausible_timing(float(average[1]) * 1e6 if average else None, done)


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
        _HARNESS_NAME: Harness(_PROGRAM, _timing_flags, read_perf_test),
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
