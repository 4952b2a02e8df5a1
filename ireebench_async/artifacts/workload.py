"""Which function to call, and with which inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from ireebench_async.artifacts import jobs
from ireebench_async.artifacts.dims import check_dims
from ireebench_async.artifacts.signature import UNKNOWN, Function, ModuleInfo, Slot
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import ChildJob, Workshop
from ireebench_async.core.case import Bundle, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, suggest
from ireebench_async.core.limits import MAX_INPUT_BYTES
from ireebench_async.core.secrets import without_secrets

if TYPE_CHECKING:  # formats import this module, to make the inputs of their references
    from ireebench_async.artifacts.formats.base import Source

_DEFAULT_BATCH = 1  # for a dynamic first axis
_DEFAULT_DIMENSION = 32  # for any other
_MOST_VALUES = MAX_INPUT_BYTES // 8  # seeded values are drawn as numbers of 8 bytes
_USUAL_FUNCTIONS = ("main", "forward", "serving_default", "predict")
_MOST_NAMES_SHOWN = 12
_FUNCTION_FLAG = "--function="


class Value(Struct, frozen=True):
    """An array as a blob of raw bytes."""

    dtype: str
    shape: tuple[int, ...]
    digest: str

    def spec(self, path: str | Path) -> str:
        """As IREE's tools take it: `2x3xf32=@path`."""
        dims = "".join(f"{dim}x" for dim in self.shape)
        return f"{dims}{self.dtype}=@{path}"


@dataclass(frozen=True)
class Workload:
    function: str
    signature: Function | None
    args: tuple[str, ...]  # for IREE's tools
    bundles: dict[str, Bundle]  # the files that `args` name


@dataclass(frozen=True)
class _Input:
    """The text of an `--input` flag. If it has a file, the file's path completes the text."""

    text: str
    file_name: str = ""
    digest: str = ""

    def flag(self, files: Bundle) -> str:
        if not self.file_name:
            return f"--input={self.text}"
        return f"--input={self.text}{files.path(self.file_name)}"


def file_in(spec: str) -> tuple[str, str]:
    """What comes before a spec's file, and the file: ('2xf32=@', 'a.bin'). No file gives ''."""
    head, sign, path = spec.partition("@")
    if sign and (not head or head.endswith("=")):
        return head + sign, path
    return spec, ""


def split_parameter(spec: str) -> tuple[str, str]:
    """`scope=file` or `file`, as ('scope=', 'file')."""
    scope, equals, path = spec.partition("=")
    if equals and "/" not in scope:
        return scope + equals, path
    return "", spec


def choose_function(model: Model, module: ModuleInfo) -> str:
    for flag in reversed(model.run_flags):
        if flag.startswith(_FUNCTION_FLAG):
            return flag.removeprefix(_FUNCTION_FLAG)

    names = list(module.functions)
    wanted = model.function
    if wanted:
        # The names leave out each function's $async twin, and an unreadable module has none.
        if names and wanted not in names and not wanted.endswith("$async"):
            message = f"it has no function '{wanted}'. {suggest(wanted, names)}"
            raise CaseError(Cause.IMPORT, message)
        return wanted

    if not names:
        problem = "no function could be read from the module"
        raise CaseError(Cause.IMPORT, f"{problem}. Is it a whole .vmfb? If so, give --function")
    if len(names) == 1:
        return names[0]
    for name in _USUAL_FUNCTIONS:
        if name in names:
            return name
    shown = ", ".join(names[:_MOST_NAMES_SHOWN])
    raise CaseError(Cause.IMPORT, f"it has several functions ({shown}). Choose one with --function")


def signature_of(function: str, module: ModuleInfo, source: "Source") -> Function | None:
    """The module's, which shows what a variant changed, with names and gaps from the source's."""
    compiled = module.functions.get(function)
    described = source.signature
    if compiled is None or described is None:
        return compiled or described
    inputs = _merged(compiled.inputs, described.inputs)
    outputs = _merged(compiled.outputs, described.outputs)
    return Function(inputs, outputs)


def _merged(compiled: tuple[Slot, ...], described: tuple[Slot, ...]) -> tuple[Slot, ...]:
    if len(compiled) != len(described):
        return described
    slots = []
    for in_module, in_source in zip(compiled, described, strict=True):
        dtype = in_source.dtype if in_module == UNKNOWN else in_module.dtype
        slots.append(Slot(dtype, in_source.shape, in_source.name))
    return tuple(slots)


def static_slots(slots: tuple[Slot, ...], dims: Mapping[str, int]) -> tuple[Slot, ...]:
    """The slots with a size for each dynamic dimension: the one in `dims`, or a default."""
    return tuple(_static(slot, dims) for slot in slots)


def _static(slot: Slot, dims: Mapping[str, int]) -> Slot:
    if slot == UNKNOWN:
        problem = "the module does not declare its inputs"
        raise CaseError(Cause.IMPORT, f"{problem}. Give each with --input, such as 1x3xf32=0")
    if slot.shape is None:
        return slot
    shape = tuple(_size(dim, axis, dims) for axis, dim in enumerate(slot.shape))
    count = math.prod(shape)
    if count > _MOST_VALUES:
        message = f"an input of {count:,} values is too large to make. Give it with --input"
        raise CaseError(Cause.IMPORT, message)
    return Slot(slot.dtype, shape, slot.name)


def _size(dim: int | str, axis: int, dims: Mapping[str, int]) -> int:
    if isinstance(dim, int):
        return dim
    if axis == 0:
        return dims.get(dim, _DEFAULT_BATCH)
    return dims.get(dim, _DEFAULT_DIMENSION)


async def call_for_values(
    workshop: Workshop, job: ChildJob, **arguments: object
) -> tuple[Value, ...]:
    """Run a job that ends in `jobs.write_arrays`, and move those arrays into the cache."""
    values = []
    with workshop.cache.scratch() as folder:
        slots = await workshop.call(job, folder, list[Slot], Cause.IMPORT, **arguments)
        for position, slot in enumerate(slots):
            shape = tuple(map(int, slot.shape or ()))
            digest = await workshop.cache.take(folder / f"{position}.bin")
            values.append(Value(slot.dtype, shape, digest))
    return tuple(values)


async def make_values(
    workshop: Workshop, slots: tuple[Slot, ...], specs: tuple[str, ...]
) -> tuple[Value, ...]:
    """`jobs.make_values`, cached."""
    if not slots and not specs:
        return ()

    async def make() -> tuple[Value, ...]:
        workshop.begin()
        return await call_for_values(workshop, jobs.make_values, slots=slots, specs=specs)

    paths = [Path(path) for _, path in map(file_in, specs) if path]
    digests = [await workshop.cache.digest(path) for path in paths]
    return await workshop.cache.memo("values", (slots, specs, digests), tuple[Value, ...], make)


async def input_values(
    workshop: Workshop, model: Model, slots: tuple[Slot, ...]
) -> tuple[Value, ...]:
    """The user's inputs, or seeded ones, in the slots' types."""
    check_dims(model, slots, workshop.warn_once)
    if not model.inputs:
        return await make_values(workshop, static_slots(slots, model.dims), ())
    if len(model.inputs) != len(slots):
        message = f"its function takes {len(slots)} inputs, and {len(model.inputs)} are given"
        raise CaseError(Cause.IMPORT, message)
    return await make_values(workshop, slots, model.inputs)


async def _inputs_as_given(workshop: Workshop, model: Model) -> list[_Input]:
    inputs = []
    for position, spec in enumerate(model.inputs):
        head, path = file_in(spec)
        if not path:
            inputs.append(_Input(head))
            continue
        ending = "npy" if head == "@" else "bin"  # only a numpy file needs no shape before it
        digest = await workshop.cache.keep(Path(path))
        inputs.append(_Input(head, f"{position}.{ending}", digest))
    return inputs


async def _inputs_for(workshop: Workshop, model: Model, slots: tuple[Slot, ...]) -> list[_Input]:
    """Arrays go in raw files, and scalars as text."""
    values = await input_values(workshop, model, slots)
    inputs = []
    for position, (slot, value) in enumerate(zip(slots, values, strict=True)):
        if slot.shape is not None:
            inputs.append(_Input(value.spec(""), f"{position}.bin", value.digest))
        elif model.inputs:
            inputs.append(_Input(model.inputs[position]))
        elif "f" in slot.dtype:
            inputs.append(_Input("1.0"))
        else:
            inputs.append(_Input("1"))
    return inputs


async def prepare_workload(
    workshop: Workshop, model: Model, source: "Source", module: ModuleInfo, *, demoted: bool = False
) -> Workload:
    """`demoted` says that the variant narrowed the float types, so the user's inputs must too."""
    function = choose_function(model, module)
    signature = signature_of(function, module, source)
    if signature:
        check_dims(model, signature.inputs, workshop.warn_once)
    if signature and (demoted or not model.inputs):
        inputs = await _inputs_for(workshop, model, signature.inputs)
    else:
        inputs = await _inputs_as_given(workshop, model)

    args = []
    bundles = {}
    if _FUNCTION_FLAG + function not in model.run_flags:
        args.append(_FUNCTION_FLAG + function)

    input_files = Bundle({given.file_name: given.digest for given in inputs if given.file_name})
    if input_files.files:
        bundles["inputs"] = input_files
    args += [given.flag(input_files) for given in inputs]

    for position, spec in enumerate(model.parameters):
        scope, location = split_parameter(spec)
        # IREE picks the reader by the ending.
        name = f"parameters.{without_secrets(location).rpartition('.')[2]}"
        bundle = await workshop.cache.bundle({name: await fetch(workshop, location)})
        bundles[f"parameters{position}"] = bundle
        args.append(f"--parameters={scope}{bundle.path(name)}")
    return Workload(function, signature, tuple(args), bundles)
