"""The right answer for a model's inputs, from the most independent source that there is."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.arrays import NO_ARRAY, values_of
from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.compiler import build_module
from ireebench_async.artifacts.fitting import early_feed, fitted_source, random_outputs
from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.inputs.feed import Feed, Value
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.parts import build_parts, bundles_of, module_flags
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.sources import with_local_files
from ireebench_async.artifacts.targets import cpu_target
from ireebench_async.artifacts.toolchain import RUN_TOOL, runtime_program
from ireebench_async.artifacts.workload import Workload, prepare_workload
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Model, Part, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Cpu
from ireebench_async.core.text import excerpt
from ireebench_async.support import controller

_IGNORED = "(ignored)"
_REFUSAL_CHARACTERS = 120
# Flags with which a build would no longer be for this machine, or at full precision.
_NOT_PLAIN = re.compile("target|demote-f32|demote-contraction|numeric-precision")


class Reference(Struct, frozen=True):
    """With no outputs, `origin` says why there is no reference."""

    origin: str
    outputs: tuple[Value | None, ...] = ()  # None for one that is not to be checked
    quantized: bool = False
    weakness: str | None = None  # why it is not independent of what it checks
    is_fallback: bool = False  # it is so weak that to match it is not to be verified
    notes: tuple[str, ...] = ()


async def find_reference(
    workshop: Workshop, model: Model, build: str | None, delegate: str | None = None
) -> Reference:
    """The user's expected outputs, or else the format's own runtime, or else a plain CPU build.

    `delegate` is for checking that runtime itself: on a quantized model its fast kernels are far
    from its plain ones.
    """
    model = replace(model, static=False)
    key = ("reference", digest_of(model, build, delegate))
    return await workshop.cache.once(key, lambda: _find(workshop, model, build, delegate))


async def _find(
    workshop: Workshop, model: Model, build: str | None, delegate: str | None
) -> Reference:
    model_format = format_of(model)
    if model.expected_outputs:
        expected = await _expected_outputs(workshop, model)
        return Reference("the expected output", expected, model_format.may_be_quantized)
    if model_format.is_compiled:
        return Reference("a ready module has no reference. Give --expected-output to check it")

    feed = await early_feed(workshop, model, build)
    if not feed or not feed.signature:
        return await _computed(workshop, model, feed, build, delegate)
    random = await random_outputs(workshop, model, feed, build)
    slots = feed.signature.outputs
    if slots and len(random) == len(slots):
        return Reference("its outputs are random")
    reference = await _computed(workshop, model, feed, build, delegate)
    return _without_incomparable(reference, slots, random)


def _without_incomparable(
    reference: Reference, slots: Sequence[Slot], random: Collection[int]
) -> Reference:
    outputs = list(reference.outputs)
    notes = []
    for position, (slot, value) in enumerate(zip(slots, outputs, strict=False)):
        label = slot.label(position, "output")
        if position in random:
            notes.append(f"'{label}' is random")
        elif value and value.dtype == NO_ARRAY:
            notes.append(f"'{label}' is a {slot.dtype}")
        else:
            continue
        outputs[position] = None
    if not notes:
        return reference
    if not any(outputs):
        return Reference(f"its outputs cannot be compared: {'; '.join(notes)}")
    return replace(reference, outputs=tuple(outputs), notes=(f"Not checked: {'; '.join(notes)}",))


async def _computed(
    workshop: Workshop, model: Model, feed: Feed | None, build: str | None, delegate: str | None
) -> Reference:
    model_format = format_of(model)
    quantized = model_format.may_be_quantized
    runtime = model_format.reference_name
    refusal = None
    try:
        if feed:
            source = await fitted_source(workshop, model, feed)
            outputs = await model_format.reference(workshop, model, source, feed, delegate)
            if outputs is not None:
                reference = Reference(runtime, outputs, quantized)
                if delegate:
                    return replace(reference, weakness=f"checked only against {runtime} itself")
                return reference
    except CaseError as error:
        # It has had its say about the inputs, so it cannot load the model, or take its types.
        refusal = f"{runtime} cannot run the model: {excerpt(str(error), _REFUSAL_CHARACTERS)}"

    try:
        outputs = await _from_plainest_build(workshop, model, feed, build)
    except CaseError as error:
        return Reference(f"no reference could be made: {error}")
    origin = "a plain CPU build"
    weakness = "checked only against another build by IREE"
    if refusal:
        return Reference(
            origin, outputs, quantized, f"{weakness}, since {refusal}", is_fallback=True
        )
    return Reference(origin, outputs, quantized, weakness)


async def _expected_outputs(workshop: Workshop, model: Model) -> tuple[Value | None, ...]:
    specs = tuple(spec for spec in model.expected_outputs if spec != _IGNORED)
    specs = await with_local_files(workshop, specs)
    try:
        values = iter(await values_of(workshop, specs))
    except CaseError as error:
        raise CaseError(Cause.IMPORT, f"cannot read the expected output: {error}") from None
    return tuple(None if spec == _IGNORED else next(values) for spec in model.expected_outputs)


async def _from_plainest_build(
    workshop: Workshop, model: Model, feed: Feed | None, build: str | None
) -> tuple[Value, ...]:
    """First without the user's compiler and flags, since they are what is being checked."""
    flags = tuple(flag for flag in model.compile_flags if not _NOT_PLAIN.search(flag))
    try:
        return await _from_cpu_build(workshop, model, feed, (), None)
    except CaseError:
        if not flags and build is None:
            raise
    return await _from_cpu_build(workshop, model, feed, flags, build)


async def _from_cpu_build(
    workshop: Workshop, model: Model, feed: Feed | None, flags: tuple[str, ...], build: str | None
) -> tuple[Value, ...]:
    target = cpu_target(Cpu(arch=controller.arch()))
    flags = (*target.flags, *flags)
    module = await build_module(
        workshop, model, flags, build=build, label="its reference", feed=feed
    )
    info = await inspect_module(workshop, module.digest, build)
    workload = await prepare_workload(workshop, model, info, feed)
    if not workload.signature or not workload.signature.outputs:
        raise CaseError(Cause.IMPORT, "the function returns nothing")

    def flags_for(part: Part) -> tuple[str, ...]:
        return (*flags, *(flag for flag in part.compile_flags if not _NOT_PLAIN.search(flag)))

    parts = bundles_of(await build_parts(workshop, model, flags_for, build, "its reference"))

    async def run() -> tuple[Value, ...]:
        return await _run_here(workshop, module.digest, parts, workload, build)

    key = (module.digest, workload.args, *parts.values())
    return await workshop.cache.memo("references", key, tuple[Value, ...], run)


async def _run_here(
    workshop: Workshop,
    module_digest: str,
    parts: dict[str, Bundle],
    workload: Workload,
    build: str | None,
) -> tuple[Value, ...]:
    assert workload.signature
    outputs = {f"{position}.bin": slot for position, slot in enumerate(workload.signature.outputs)}
    cache = workshop.cache
    argv = [
        str(runtime_program(build, RUN_TOOL)),
        *module_flags(parts),
        "--module=module.vmfb",  # IREE would split a whole path at any @ in it
        "--device=local-sync",
        *workload.args,
        *(f"--output=@{name}" for name in outputs),
    ]
    with cache.scratch() as folder:
        # The arguments name their files as on a device, where a launch starts beside the store.
        _link_bundles(cache, (parts | workload.bundles).values(), folder / "store")
        start = folder / "tmp"
        start.mkdir()
        (start / "module.vmfb").symlink_to(cache.blob(module_digest))
        done = await workshop.run(argv, cwd=start)
        if done.status:
            raise CaseError(Cause.IMPORT, f"{RUN_TOOL} {done.problem}")
        values = [await _take_output(cache, start / name, slot) for name, slot in outputs.items()]
    return tuple(values)


def _link_bundles(cache: Cache, bundles: Iterable[Bundle], store: Path) -> None:
    for bundle in bundles:
        folder = store / bundle.id
        folder.mkdir(parents=True, exist_ok=True)
        for name, digest in bundle.files.items():
            (folder / name).unlink(missing_ok=True)  # two bundles can be the same
            (folder / name).symlink_to(cache.blob(digest))


async def _take_output(cache: Cache, path: Path, slot: Slot) -> Value:
    """As a flat array: a raw file does not tell the sizes of dynamic dimensions."""
    from ireebench_async.artifacts.tensors import DTYPES, numpy_type

    if slot.dtype not in DTYPES:
        raise CaseError(Cause.IMPORT, f"outputs of type {slot.dtype} cannot be compared")
    count = path.stat().st_size // numpy_type(slot.dtype).itemsize
    return Value(slot.dtype, (count,), await cache.take(path))
