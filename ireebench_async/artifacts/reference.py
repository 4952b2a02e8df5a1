"""The right answer for a model's inputs, from the most independent source that there is."""

import re
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.compiler import build_module, inspect_module
from ireebench_async.artifacts.importers import Source, open_source
from ireebench_async.artifacts.targets import cpu_target
from ireebench_async.artifacts.toolchain import RUN_TOOL, in_build, runtime_folder
from ireebench_async.artifacts.workload import (
    Value,
    call_for_values,
    input_values,
    make_values,
    prepare_workload,
)
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Cpu
from ireebench_async.support import controller
from ireebench_async.support.packages import package_version

OWN_RUNTIMES = {
    "onnx": ("onnxruntime", "ONNX Runtime", "onnxruntime"),
    "tflite": ("litert", "LiteRT", "ai-edge-litert"),
}
_IGNORED = "(ignored)"


class Reference(Struct, frozen=True):
    """With no outputs, `origin` says why there is no reference."""

    origin: str
    outputs: tuple[Value | None, ...] = ()
    quantized: bool = False


async def find_reference(
    shop: Workshop, model: Model, build: str | None, delegate: str | None = None
) -> Reference:
    """`delegate` is for checking LiteRT itself: on a quantized model its fast kernels are far from its plain ones."""
    return await shop.cache.once(
        ("reference", digest_of(model, build, delegate)),
        lambda: _find(shop, model, build, delegate),
    )


async def _find(shop: Workshop, model: Model, build: str | None, delegate: str | None) -> Reference:
    source = await open_source(shop, model)
    quantized = source.description is not None
    if model.expected_outputs:
        try:
            given = iter(
                await make_values(
                    shop, (), tuple(s for s in model.expected_outputs if s != _IGNORED)
                )
            )
        except CaseError as error:
            raise CaseError(Cause.IMPORT, f"cannot read the expected output: {error}") from None
        outputs = tuple(
            None if spec == _IGNORED else next(given) for spec in model.expected_outputs
        )
        return Reference("the expected output", outputs, quantized)
    if model.format == "vmfb":
        return Reference("a ready module has no reference. Give --expected-output to check it")
    refusal = ""
    if source.description:
        try:
            return Reference(
                OWN_RUNTIMES[model.format][1],
                await _from_own_runtime(shop, model, source, delegate),
                quantized,
            )
        except CaseError as error:
            refusal = f" ({OWN_RUNTIMES[model.format][1]} refuses the model: {str(error)[:120]})"
    problem = ""
    # First without the user's compiler and flags, since they are what is being checked.
    needed = tuple(flag for flag in model.compile_flags if not re.search("target|demote-f32", flag))
    for flags, compiler in dict.fromkeys([((), None), (needed, build)]):
        try:
            return Reference(
                f"a plain CPU build{refusal}",
                await _from_plain_build(shop, model, source, flags, compiler),
                quantized,
            )
        except CaseError as error:
            problem = str(error)
    return Reference(f"no reference could be made: {problem}")


async def _from_own_runtime(
    shop: Workshop, model: Model, source: Source, delegate: str | None
) -> tuple[Value, ...]:
    assert source.description
    runtime, _, package = OWN_RUNTIMES[model.format]
    values = await input_values(shop, model, source.description.signature.inputs)
    specs = [value.spec(shop.cache.blob(value.digest)) for value in values]
    options = {"delegate": delegate} if delegate else {}
    return await shop.cache.memo(
        "references",
        (source.digest, values, package_version(package), delegate),
        tuple[Value, ...],
        lambda: call_for_values(
            shop, f"run_{runtime}", path=str(source.path), specs=specs, **options
        ),
    )


async def _from_plain_build(
    shop: Workshop, model: Model, source: Source, flags: tuple[str, ...], build: str | None
) -> tuple[Value, ...]:
    target = cpu_target(Cpu(arch=controller.arch()))
    module = await build_module(
        shop, model, (*target.flags, *flags), build=build, label="its reference"
    )
    workload = await prepare_workload(
        shop, model, source, await inspect_module(shop, module.digest, build)
    )
    slots = workload.signature.outputs if workload.signature else ()
    if not slots:
        raise CaseError(Cause.IMPORT, "the function returns nothing")

    async def run() -> tuple[Value, ...]:
        from ireebench_async.artifacts.tensors import DTYPES, numpy_type

        with shop.cache.scratch() as folder:
            for bundle in workload.bundles.values():
                (folder / "store" / bundle.id).mkdir(parents=True, exist_ok=True)
                for name, digest in bundle.files.items():
                    (folder / "store" / bundle.id / name).unlink(missing_ok=True)
                    (folder / "store" / bundle.id / name).symlink_to(shop.cache.blob(digest))
            (work := folder / "tmp").mkdir()
            paths: list[Path] = [work / f"{position}.bin" for position in range(len(slots))]
            tool = in_build(build, RUN_TOOL) or runtime_folder() / RUN_TOOL
            argv = [
                str(tool),
                f"--module={shop.cache.blob(module.digest)}",
                "--device=local-sync",
                *workload.args,
            ]
            done = await shop.run([*argv, *(f"--output=@{path.name}" for path in paths)], cwd=work)
            if done.status:
                raise CaseError(Cause.IMPORT, f"{RUN_TOOL} {done.problem}")
            values = []
            for slot, path in zip(slots, paths, strict=True):
                if slot.dtype not in DTYPES:
                    raise CaseError(
                        Cause.IMPORT, f"outputs of type {slot.dtype} cannot be compared"
                    )
                count = path.stat().st_size // numpy_type(slot.dtype).itemsize
                values.append(Value(slot.dtype, (count,), await shop.cache.take(path)))
            return tuple(values)

    return await shop.cache.memo(
        "references", (module.digest, workload.args), tuple[Value, ...], run
    )
