"""Jobs for LiteRT and ONNX Runtime, on the same cores, threads and inputs as IREE's."""

import os
import sys
from pathlib import Path

from ireebench_async.artifacts.formats.base import Source
from ireebench_async.artifacts.formats.onnx import write_onnx_tensors
from ireebench_async.artifacts.formats.table import open_source
from ireebench_async.artifacts.python_site import site_bundle
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool, user_tool
from ireebench_async.artifacts.workload import Value, input_values
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Profile
from ireebench_async.platforms.table import platform_of
from ireebench_async.runtime import wheel_timer
from ireebench_async.support import controller
from ireebench_async.support.packages import package_version
from ireebench_async.sweep.job import Job, add_check

_NATIVE = {"litert": "benchmark_model", "onnxruntime": "onnxruntime_perf_test"}
_PACKAGES = {"litert": "ai-edge-litert", "onnxruntime": "onnxruntime"}


def _native_program(case: Case, device: Device) -> Path | None:
    named = device.litert_tool if case.runtime == "litert" else device.onnxruntime_tool
    beside = os.path.join(device.tools, _NATIVE[case.runtime]) if device.tools else ""
    return Path(named or beside) if named or os.path.isfile(beside) else None


async def _wheel_tool(shop: Workshop, case: Case, device: Device, profile: Profile) -> Tool:
    package, supply = (
        _PACKAGES[case.runtime],
        f"Put {_NATIVE[case.runtime]} in `tools`, or set {case.runtime}_tool",
    )
    if case.driver == "gpu":
        raise Unsupported(f"LiteRT's wheel has no GPU delegate. {supply}")
    script = await shop.cache.bundle({"wheel_timer.py": Path(wheel_timer.__file__)})
    start = ("-I", script.path("wheel_timer.py"), f"--version={package_version(package)}")
    if device.transport == "local":
        if not package_version(package):
            raise Unsupported(f"{package} has no wheel for this machine. {supply}")
        return Tool((sys.executable, *start), {"tool": script}, "python")
    if not platform_of(profile).takes_python_wheels or not profile.python:
        raise Unsupported(f"it has no Python to run {package} with. {supply}")
    site = await site_bundle(shop, package, profile.cpu.arch, profile.python)
    argv = ("python3", *start, *(f"--site={site.path(name)}" for name in site.files))
    return Tool(argv, {"tool": script, "site": site}, "python")


async def _model_files(shop: Workshop, case: Case, source: Source) -> dict[str, str]:
    weights = source.files
    return (await shop.cache.bundle({f"model.{case.model.ending}": source.path, **weights})).files


async def _test_data(
    shop: Workshop, slots: tuple[Slot, ...], values: tuple[Value, ...]
) -> dict[str, str]:
    """The inputs, where and how onnxruntime_perf_test looks for them."""

    async def make() -> dict[str, str]:
        specs = [value.spec(shop.cache.blob(value.digest)) for value in values]
        with shop.cache.scratch() as folder:
            await shop.call(
                write_onnx_tensors,
                folder,
                type(None),
                Cause.IMPORT,
                names=[s.name for s in slots],
                specs=specs,
            )
            return {
                f"test_data_set_0/{path.name}": await shop.cache.take(path)
                for path in sorted(folder.glob("*.pb"))
            }

    return await shop.cache.memo("onnx-tensors", (slots, values), dict[str, str], make)


def _benchmark_model_args(
    case: Case, model: Bundle, inputs: Bundle, slots: tuple[Slot, ...], values: tuple[Value, ...]
) -> list[str]:
    files = (
        f"{slot.name.replace(':', '::')}:{inputs.path(name)}"
        for slot, name in zip(slots, inputs.files, strict=True)
    )
    return [
        f"--graph={model.path('model.tflite')}",
        f"--num_threads={case.threads}",
        f"--use_xnnpack={str(case.driver == 'xnnpack').lower()}",
        # Unless told otherwise the GPU delegate computes in half precision, and IREE's default does not.
        *(["--use_gpu=true", "--gpu_precision_loss_allowed=false"] if case.driver == "gpu" else []),
        f"--input_layer={','.join(slot.name for slot in slots)}",
        f"--input_layer_shape={':'.join(','.join(map(str, value.shape)) for value in values)}",
        f"--input_layer_value_files={','.join(files)}",
    ]


async def prepare_other(
    shop: Workshop, case: Case, device: Device, profile: Profile, *, verify: bool
) -> Job:
    program = _native_program(case, device)
    tool = await (
        user_tool(shop, program, profile, "native")
        if program
        else _wheel_tool(shop, case, device, profile)
    )
    source = await open_source(shop, case.model)
    assert source.signature
    signature = source.signature
    values = await input_values(shop, case.model, signature.inputs)
    inputs = Bundle({f"{position}.bin": value.digest for position, value in enumerate(values)})
    model = Bundle(await _model_files(shop, case, source))
    if not program:
        harness = "wheel"
        args = [
            f"--runtime={case.runtime}",
            f"--delegate={case.driver}",
            f"--threads={case.threads}",
        ]
        args.append(f"--model={model.path(f'model.{case.model.ending}')}")
        args += [
            f"--input={value.spec(inputs.path(name))}"
            for value, name in zip(values, inputs.files, strict=True)
        ]
    elif case.runtime == "litert":
        harness, args = (
            "benchmark_model",
            _benchmark_model_args(case, model, inputs, signature.inputs, values),
        )
    else:
        model = Bundle(model.files | await _test_data(shop, signature.inputs, values))
        harness, args = (
            "perf_test",
            ["-e", "cpu", "-x", str(case.threads), model.path("model.onnx")],
        )
    bundles = {**tool.bundles, "model": model} | ({"inputs": inputs} if values else {})
    job = Job(
        case,
        Recipe(
            harness=harness,
            tool=tool.argv,
            args=tuple(args),
            bundles=bundles,
            cpus=case.cpus,
            flavour=tool.flavour,
        ),
    )
    if verify and program:
        job.verification = f"not checked: {program.name} does not give them back"
    elif (
        verify
        and profile.cpu.arch != controller.arch()
        and any("i8" in slot.dtype for slot in signature.outputs)
    ):
        job.verification = f"not checked: {case.runtime}'s quantized kernels round differently on each architecture"
    elif verify:
        await add_check(shop, job, tool, signature.outputs)
    return job
