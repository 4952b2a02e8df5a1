"""Which function to call, and with which inputs."""

import math
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.importers import Source
from ireebench_async.artifacts.signature import UNKNOWN, Function, ModuleInfo, Slot
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, suggest
from ireebench_async.core.limits import MAX_INPUT_BYTES

_DEFAULT_BATCH, _DEFAULT_DIMENSION = 1, 32


class Value(Struct, frozen=True):
    """An array as a blob of raw bytes."""

    dtype: str
    shape: tuple[int, ...]
    digest: str

    def spec(self, path: str | Path) -> str:
        return f"{''.join(f'{dim}x' for dim in self.shape)}{self.dtype}=@{path}"


@dataclass(frozen=True)
class Workload:
    function: str
    signature: Function | None
    args: tuple[str, ...]
    bundles: dict[str, Bundle]


def file_in(spec: str) -> tuple[str, str]:
    """What comes before a spec's file, and the file: ('2xf32=@', 'a.bin'). No file gives ''."""
    head, at, path = spec.partition("@")
    return (head + at, path) if at and (not head or head.endswith("=")) else (spec, "")


def split_parameter(spec: str) -> tuple[str, str]:
    """`scope=file` or `file`, as ('scope=', 'file')."""
    scope, equals, path = spec.partition("=")
    return (scope + equals, path) if equals and "/" not in scope else ("", spec)


def choose_function(model: Model, module: ModuleInfo) -> str:
    if typed := [
        flag.removeprefix("--function=")
        for flag in model.run_flags
        if flag.startswith("--function=")
    ]:
        return typed[-1]
    names = list(module.functions)
    if model.function:
        if names and model.function not in names and not model.function.endswith("$async"):
            raise CaseError(
                Cause.IMPORT,
                f"it has no function '{model.function}'. {suggest(model.function, names)}",
            )
        return model.function
    if len(names) == 1:
        return names[0]
    if usual := next(
        (name for name in ("main", "forward", "serving_default", "predict") if name in names), None
    ):
        return usual
    if not names:
        raise CaseError(
            Cause.IMPORT,
            "no function could be read from the module. Is it a whole .vmfb? If so, give --function",
        )
    raise CaseError(
        Cause.IMPORT,
        f"it has several functions ({', '.join(names[:12])}). Choose one with --function",
    )


def signature_of(function: str, module: ModuleInfo, source: Source) -> Function | None:
    """The module's own, which shows what a variant changed, with names and gaps filled from the source."""
    own = module.functions.get(function)
    if not source.description:
        return own
    described = source.description.signature

    def merge(mine: tuple[Slot, ...], theirs: tuple[Slot, ...]) -> tuple[Slot, ...]:
        if len(mine) != len(theirs):
            return theirs
        return tuple(
            b if a == UNKNOWN else Slot(a.dtype, b.shape, b.name)
            for a, b in zip(mine, theirs, strict=True)
        )

    return (
        Function(merge(own.inputs, described.inputs), merge(own.outputs, described.outputs))
        if own
        else described
    )


def _static(slot: Slot, dims: dict[str, int]) -> Slot:
    if slot == UNKNOWN:
        raise CaseError(
            Cause.IMPORT,
            "the module does not declare its inputs. Give each with --input, such as 1x3xf32=0",
        )
    shape = [
        dim
        if isinstance(dim, int)
        else dims.get(dim, _DEFAULT_DIMENSION if axis else _DEFAULT_BATCH)
        for axis, dim in enumerate(slot.shape or ())
    ]
    if math.prod(shape) > MAX_INPUT_BYTES // 8:
        raise CaseError(
            Cause.IMPORT,
            f"an input of {math.prod(shape):,} values is too large to make. Give it with --input",
        )
    return Slot(slot.dtype, None if slot.shape is None else tuple(shape), slot.name)


async def make_values(
    shop: Workshop, slots: tuple[Slot, ...], specs: tuple[str, ...]
) -> tuple[Value, ...]:
    if not slots and not specs:
        return ()
    files = [await shop.cache.digest(Path(path)) for _, path in map(file_in, specs) if path]
    return await shop.cache.memo(
        "values",
        (slots, specs, files),
        tuple[Value, ...],
        lambda: call_for_values(shop, "make_values", slots=slots, specs=specs),
    )


async def call_for_values(shop: Workshop, job: str, **arguments: object) -> tuple[Value, ...]:
    with shop.cache.scratch() as folder:
        made = await shop.call(job, folder, list[Slot], Cause.IMPORT, **arguments)
        return tuple(
            [
                Value(
                    slot.dtype,
                    tuple(map(int, slot.shape or ())),
                    await shop.cache.take(folder / f"{position}.bin"),
                )
                for position, slot in enumerate(made)
            ]
        )


async def input_values(shop: Workshop, model: Model, slots: tuple[Slot, ...]) -> tuple[Value, ...]:
    """The user's inputs, or seeded ones, in the slots' types."""
    if not model.inputs:
        named = {dim for slot in slots for dim in slot.shape or () if isinstance(dim, str)}
        if unknown := [name for name in model.dims if named and name not in named]:
            raise CaseError(
                Cause.IMPORT,
                f"it has no dynamic dimension '{unknown[0]}'. {suggest(unknown[0], named)}",
            )
        return await make_values(shop, tuple(_static(slot, model.dims) for slot in slots), ())
    if len(model.inputs) != len(slots):
        raise CaseError(
            Cause.IMPORT,
            f"its function takes {len(slots)} inputs, and {len(model.inputs)} are given",
        )
    return await make_values(shop, slots, model.inputs)


async def prepare_workload(
    shop: Workshop, model: Model, source: Source, module: ModuleInfo, *, demoted: bool = False
) -> Workload:
    """`demoted` says that the variant narrowed the float types, so the user's inputs must follow."""
    function = choose_function(model, module)
    signature = signature_of(function, module, source)
    files: dict[str, str] = {}
    specs: list[tuple[str, str]] = []  # the text, and the name of the file that completes it
    if model.inputs and not (demoted and signature):
        for position, (head, path) in enumerate(map(file_in, model.inputs)):
            name = f"{position}{'.npy' if head == '@' else '.bin'}" if path else ""
            if path:
                files[name] = await shop.cache.keep(Path(path))
            specs.append((head, name))
    elif signature:
        values = await input_values(shop, model, signature.inputs)
        for position, (slot, value) in enumerate(zip(signature.inputs, values, strict=True)):
            if slot.shape is None:
                specs.append(
                    (
                        model.inputs[position]
                        if model.inputs
                        else "1.0"
                        if "f" in slot.dtype
                        else "1",
                        "",
                    )
                )
            else:
                files[f"{position}.bin"] = value.digest
                specs.append((value.spec(""), f"{position}.bin"))
    bundles = {"inputs": Bundle(files)} if files else {}
    args = [] if f"--function={function}" in model.run_flags else [f"--function={function}"]
    args += [
        f"--input={head}{bundles['inputs'].path(name) if name else ''}" for head, name in specs
    ]
    for position, (scope, location) in enumerate(map(split_parameter, model.parameters)):
        name = f"parameters.{location.rpartition('.')[2]}"  # IREE picks the reader by the ending
        bundle = bundles[f"parameters{position}"] = await shop.cache.bundle(
            {name: await fetch(shop, location)}
        )
        args.append(f"--parameters={scope}{bundle.path(name)}")
    return Workload(function, signature, tuple(args), bundles)
