"""The public functions of an MLIR file, through the compiler's own parser."""

import mmap
import re
from collections.abc import Iterator
from typing import Any

from iree.compiler import ir
from msgspec.structs import replace

from ireebench_async.artifacts.formats.base import Description
from ireebench_async.artifacts.formats.steps import IMPORTED
from ireebench_async.artifacts.signature import Function, Slot, parse_slot

_FUNCTIONS = ("func.func", "util.func")
_RANDOM = re.compile(
    r"(?i)\b(?:onnx\.(?:Random|Multinomial|Bernoulli)"
    r"|aten\.(?:rand|normal|uniform|bernoulli|multinomial)|hlo\.rng\b)"
)
_NUMBERED_NAME = re.compile(r"(arg)?\d+")


def operations_in(operation: Any) -> Iterator[Any]:
    """At any depth, each before those inside it."""
    for region in operation.regions:
        for block in region:
            for inner in block:
                yield inner.operation
                yield from operations_in(inner.operation)


def attribute(operation: Any, name: str) -> Any:
    if name in operation.attributes:
        return operation.attributes[name]
    return None


def public_functions(module: Any) -> dict[str, Any]:
    functions = {}
    for view in module.body.operations:
        operation = view.operation
        visibility = attribute(operation, "sym_visibility")
        is_public = visibility is None or visibility.value == "public"
        if operation.name in _FUNCTIONS and is_public and len(operation.regions[0].blocks):
            functions[operation.attributes["sym_name"].value] = operation
    return functions


def op_name(operation: Any) -> str:
    if operation.name == "torch.operator":
        return str(operation.attributes["name"].value)
    return str(operation.name)


def _slots(types: Any, attributes: Any) -> tuple[Slot, ...]:
    texts = [str(each) for each in attributes or [""] * len(types)]
    return tuple(parse_slot(f"{kind} {text}") for kind, text in zip(types, texts, strict=True))


def _argument_names(path: str, function: str) -> list[str]:
    """As the text has them, such as `x` for %x. The parser keeps none."""
    head = rb'func[ a-z]* @"?' + re.escape(function.encode()) + rb'"?\s*\('
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        found = re.search(head + rb"(?P<arguments>[^@]{0,100000}?)\)\s*(?:->|attributes|\{)", text)
        if not found:
            return []
        arguments = found["arguments"].decode(errors="replace")
        del found  # it holds on to the map
    return re.findall(r"%([\w.$-]+)\s*:", arguments)


def _function(path: str, name: str, operation: Any) -> Function:
    kind = operation.attributes["function_type"].value
    inputs = _slots(kind.inputs, attribute(operation, "arg_attrs"))
    names = _argument_names(path, name)
    if len(names) == len(inputs):
        inputs = tuple(map(_with_alias, inputs, names))
    return Function(inputs, _slots(kind.results, attribute(operation, "res_attrs")))


def _with_alias(slot: Slot, name: str) -> Slot:
    if slot.name or slot.dtype == "?" or _NUMBERED_NAME.fullmatch(name):
        return slot
    return replace(slot, alias=name)


def describe(path: str) -> Description:
    """Empty for what this parser refuses: the user's own compiler may take it, or say why not."""
    with ir.Context():
        try:
            module = ir.Module.parseFile(path)
        except ir.MLIRError:
            return Description()
        operations = public_functions(module)
        functions = {name: _function(path, name, each) for name, each in operations.items()}
        random = {
            name: tuple(range(len(functions[name].outputs)))
            for name, operation in operations.items()
            if any(_RANDOM.search(op_name(inner)) for inner in operations_in(operation))
        }
    return Description(functions, random_outputs=random)


def make_static(path: str, function: str, shapes: list[list[int]]) -> None:
    """Each argument gets its shape, and is cast to its old type. The compiler folds the casts."""
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parseFile(path)
        operation = public_functions(module)[function]
        block = operation.regions[0].blocks[0]
        for argument, shape in zip(block.arguments, shapes, strict=True):
            old = argument.type
            new = _with_sizes(old, shape)
            if new == old:
                continue
            argument.set_type(new)
            cast = "tensor.cast"
            if str(old).startswith("!torch"):
                cast = "torch.tensor_static_info_cast"
            at_start = ir.InsertionPoint.at_block_begin(block)
            casting = ir.Operation.create(cast, results=[old], operands=[argument], ip=at_start)
            argument.replace_all_uses_except(casting.result, casting.operation)
        results = operation.attributes["function_type"].value.results
        kind = ir.FunctionType.get([argument.type for argument in block.arguments], results)
        operation.attributes["function_type"] = ir.TypeAttr.get(kind)
        with open(IMPORTED, "wb") as file:
            module.operation.write_bytecode(file)


def _with_sizes(kind: Any, shape: list[int]) -> Any:
    dims = parse_slot(str(kind)).shape or ()
    sizes = iter(size for dim, size in zip(dims, shape, strict=True) if dim == "?")
    return ir.Type.parse(re.sub(r"\?", lambda _: str(next(sizes)), str(kind)))
