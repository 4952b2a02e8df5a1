"""From a model's feed to the flags and files of IREE's tools."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.inputs.feed import Feed, Input, Value
from ireebench_async.artifacts.inputs.feeding import (
    FUNCTION_FLAG,
    choose_function,
    feed_for,
    is_declared,
    retyped,
)
from ireebench_async.artifacts.inputs.rule import Kind
from ireebench_async.artifacts.inputs.specs import file_in
from ireebench_async.artifacts.parameters import parameter_files
from ireebench_async.artifacts.signature import UNKNOWN, Function, ModuleInfo, Slot
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Model


@dataclass(frozen=True)
class Workload:
    function: str
    signature: Function | None
    feed: Feed  # in the module's own types
    args: tuple[str, ...]  # for IREE's tools
    bundles: dict[str, Bundle]  # the files that `args` name


@dataclass(frozen=True)
class _Argument:
    """The text of an `--input` flag. If it has a file, the file's path completes the text."""

    text: str
    file_name: str = ""
    digest: str = ""

    def flag(self, files: Bundle) -> str:
        if not self.file_name:
            return f"--input={self.text}"
        return f"--input={self.text}{files.path(self.file_name)}"


def signature_of(compiled: Function | None, described: Function | None) -> Function | None:
    """The module's, which shows what a variant changed, with names and gaps from the source's."""
    if compiled is None or described is None:
        return compiled or described
    inputs = _merged(compiled.inputs, described.inputs)
    outputs = _merged(compiled.outputs, described.outputs)
    return Function(inputs, outputs)


def _merged(compiled: tuple[Slot, ...], described: tuple[Slot, ...]) -> tuple[Slot, ...]:
    if len(compiled) != len(described):
        return described
    return tuple(map(_retyped_slot, described, compiled))


def _retyped_slot(in_source: Slot, in_module: Slot) -> Slot:
    if in_module == UNKNOWN:
        return in_source
    return replace(in_source, dtype=in_module.dtype)


def _function_in(module: ModuleInfo, model: Model, feed: Feed | None) -> str:
    names = list(module.functions)
    if feed and feed.function in names:
        return feed.function
    if feed and len(names) == 1:  # an importer may rename it
        return names[0]
    return choose_function(model, names)


def _goes_as_given(given: Input) -> bool:
    """IREE's tools do not mind an integer's sign."""
    return (given.given_as or "").lstrip("su") == given.slot.dtype.lstrip("su")


async def _as_given(workshop: Workshop, given: Input) -> _Argument:
    head, path = file_in(given.rule.spec)
    if not path:
        return _Argument(head)
    ending = "npy" if head == "@" else "bin"  # only a numpy file needs no shape before it
    return _Argument(head, f"{given.position}.{ending}", await workshop.cache.keep(Path(path)))


def _as_made(made: Input, value: Value) -> _Argument:
    """Arrays go in raw files, and scalars as text."""
    if made.slot.shape is not None:
        return _Argument(value.spec(""), f"{made.position}.bin", value.digest)
    if made.rule.kind == Kind.GIVEN:
        return _Argument(made.rule.spec)
    if "f" in made.slot.dtype:
        return _Argument(str(float(made.rule.scalar)))
    return _Argument(str(made.rule.scalar))


async def _arguments(workshop: Workshop, feed: Feed, *, demoted: bool) -> list[_Argument]:
    is_opaque = not is_declared(feed.signature)  # we may then not even know the types
    arguments = []
    for each, value in zip(feed.inputs, feed.values, strict=True):
        if _goes_as_given(each) and (is_opaque or not demoted):
            arguments.append(await _as_given(workshop, each))
        else:
            arguments.append(_as_made(each, value))
    return arguments


async def prepare_workload(
    workshop: Workshop,
    model: Model,
    module: ModuleInfo,
    feed: Feed | None,
    *,
    demoted: bool = False,
    as_given: bool = False,
) -> Workload:
    """`feed` is the `early_feed`. `demoted` says that the variant narrowed the float types.

    With `as_given`, the model's inputs go to the tool as they are, and none is added.
    """
    function = _function_in(module, model, feed)
    signature = signature_of(module.functions.get(function), feed.signature if feed else None)
    if not feed:
        source = await open_source(workshop, model)
        to_fit = None if as_given else signature
        feed = await feed_for(workshop, model, format_of(model), source, function, to_fit)
    elif signature:
        feed = await retyped(workshop, feed, [slot.dtype for slot in signature.inputs])
    inputs = await _arguments(workshop, feed, demoted=demoted)

    args = []
    bundles = {}
    if not any(flag.startswith(FUNCTION_FLAG) for flag in model.run_flags):
        args.append(FUNCTION_FLAG + function)

    input_files = Bundle({given.file_name: given.digest for given in inputs if given.file_name})
    if input_files.files:
        bundles["inputs"] = input_files
    args += [given.flag(input_files) for given in inputs]
    parameters, their_files = await parameter_files(workshop, model)
    return Workload(function, signature, feed, (*args, *parameters), bundles | their_files)
