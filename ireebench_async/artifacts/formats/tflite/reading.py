"""What a TFLite file's signatures take and give, and their operators."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ai_edge_litert.schema_py_generated import BuiltinOperator, TensorType
from ai_edge_litert.tools import flatbuffer_utils

from ireebench_async.artifacts.formats.base import UNNAMED_FUNCTION, Description
from ireebench_async.artifacts.inputs.graph import Graph, Node
from ireebench_async.artifacts.signature import Function, Slot

_FILE_IDENTIFIER = b"TFL3"  # bytes 4 to 8 of the FlatBuffer
# TFLite's FLOAT32 is IREE's f32. Each word comes before those that are a part of it.
_TYPE_WORDS = {"BFLOAT": "bf", "FLOAT": "f", "UINT": "ui", "INT": "i", "BOOL": "i1"}
_OTHER_TYPES = {"COMPLEX64": "complex<f32>", "COMPLEX128": "complex<f64>"}
_RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
_IN_ONNX = {
    "GATHER": "Gather",
    "RESHAPE": "Reshape",
    "CAST": "Cast",
    "EXPAND_DIMS": "Unsqueeze",
    "SQUEEZE": "Squeeze",
    "TRANSPOSE": "Transpose",
    "SLICE": "Slice",
    "STRIDED_SLICE": "Slice",
    "UNPACK": "Split",
    "PACK": "Concat",
    "CONCATENATION": "Concat",
    "BROADCAST_TO": "Expand",
    "RESIZE_BILINEAR": "Expand",
    "RESIZE_NEAREST_NEIGHBOR": "Expand",
    "FILL": "ConstantOfShape",
    "TILE": "Tile",
    "RANGE": "Range",
    "TOPK_V2": "TopK",
    "ONE_HOT": "OneHot",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "GREATER": "Greater",
    "DEQUANTIZE": "DequantizeLinear",
    "ADD": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
}
_CALLS = (
    *("condSubgraphIndex", "bodySubgraphIndex", "thenSubgraphIndex", "elseSubgraphIndex"),
    *("initSubgraphIndex", "decompositionSubgraphIndex", "comparatorSubgraphIndex", "subgraph"),
)


def _names_by_number(constants: type) -> dict[int, str]:
    return {getattr(constants, name): name for name in dir(constants) if name.isupper()}


_TYPE_NAMES = _names_by_number(TensorType)
_OPERATOR_NAMES = _names_by_number(BuiltinOperator)


class Entry(NamedTuple):
    """A signature, or the main subgraph of a file that has none."""

    subgraph: int
    aliases: dict[int, str]  # by tensor


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def numbers(array: Any) -> list[int]:
    return [] if array is None else [int(each) for each in array]


def read(path: str) -> Any:
    with open(path, "rb") as file:
        if file.read(8)[4:] != _FILE_IDENTIFIER:
            raise ValueError("it is not a TFLite file")
    return flatbuffer_utils.read_model(path)


def entries_of(model: Any) -> dict[str, Entry]:
    """In the order of their subgraphs."""
    entries = {}
    for signature in sorted(model.signatureDefs or [], key=lambda each: each.subgraphIndex):
        tensors = [*(signature.outputs or []), *(signature.inputs or [])]
        aliases = {each.tensorIndex: _text(each.name) for each in tensors}
        entries[_text(signature.signatureKey)] = Entry(signature.subgraphIndex, aliases)
    return entries or {UNNAMED_FUNCTION: Entry(0, {})}


def operator_name(model: Any, operator: Any) -> str:
    code = model.operatorCodes[operator.opcodeIndex]
    return _OPERATOR_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode), "")


def _called_by(operator: Any) -> list[int]:
    options = (operator.builtinOptions, operator.builtinOptions2)
    return [getattr(each, name) for each in options for name in _CALLS if hasattr(each, name)]


def reachable_from(model: Any, first: int) -> list[int]:
    found = [first]
    for index in found:
        for operator in model.subgraphs[index].operators or []:
            found += [callee for callee in _called_by(operator) if callee not in found]
    return found


def is_constant(model: Any, tensor: Any) -> bool:
    if not tensor.buffer:  # buffer 0 stands for none
        return False
    data = model.buffers[tensor.buffer].data
    return data is not None and len(data) > 0


def _tensor_names(subgraph: int, tensors: Any) -> list[str]:
    return [f"{subgraph}:{tensor}" if tensor >= 0 else "" for tensor in numbers(tensors)]


def _node(model: Any, subgraph: int, operator: Any) -> Node:
    name = operator_name(model, operator)
    inputs = _tensor_names(subgraph, operator.inputs) or [""]
    outputs = _tensor_names(subgraph, operator.outputs)
    if name == "EMBEDDING_LOOKUP":
        return Node("Gather", inputs[::-1], outputs)
    return Node(
        _IN_ONNX.get(name, name), inputs, outputs, getattr(operator.builtinOptions, "axis", 0)
    )


def _links(model: Any, subgraph: int, operator: Any) -> Iterator[Node]:
    """How values pass into and out of the subgraphs that it calls."""
    for index in _called_by(operator):
        callee = model.subgraphs[index]
        # From the end, since the first input of an IF is its own.
        outer = _tensor_names(subgraph, operator.inputs)[::-1]
        for argument, parameter in zip(
            outer, _tensor_names(index, callee.inputs)[::-1], strict=False
        ):
            yield Node("Identity", [argument], [parameter])
        results = _tensor_names(index, callee.outputs) or [""]
        yield Node("Subgraph", results, _tensor_names(subgraph, operator.outputs))


def graph_of(model: Any, entry: int) -> Graph:
    """Its first nodes are the entry's own operators, in their order."""
    subgraphs = {index: model.subgraphs[index] for index in reachable_from(model, entry)}
    operators = [(at, each) for at, graph in subgraphs.items() for each in graph.operators or []]
    nodes = [_node(model, at, operator) for at, operator in operators]
    nodes += [link for at, operator in operators for link in _links(model, at, operator)]
    weights = {
        f"{at}:{index}": numbers(tensor.shape)
        for at, graph in subgraphs.items()
        for index, tensor in enumerate(graph.tensors)
        if is_constant(model, tensor)
    }
    return Graph(nodes, _tensor_names(entry, model.subgraphs[entry].inputs), weights)


def _slot(tensor: Any, alias: str, *, as_saved: bool) -> Slot:
    dtype = _TYPE_NAMES[tensor.type]
    for tflite_word, iree_word in _TYPE_WORDS.items():
        dtype = re.sub(f"^{tflite_word}", iree_word, dtype)
    dtype = _OTHER_TYPES.get(dtype, dtype.lower())
    sizes = numbers(tensor.shape)
    if not as_saved:
        sizes = numbers(tensor.shapeSignature) or sizes
    return Slot(
        dtype, tuple("?" if size < 0 else size for size in sizes), _text(tensor.name), alias
    )


def _function(model: Any, entry: Entry, *, as_saved: bool) -> Function:
    graph = model.subgraphs[entry.subgraph]

    def slots(indices: Any) -> tuple[Slot, ...]:
        return tuple(
            _slot(graph.tensors[index], entry.aliases.get(index, ""), as_saved=as_saved)
            for index in numbers(indices)
        )

    return Function(slots(graph.inputs), slots(graph.outputs))


def _random_outputs(model: Any, entry: Entry) -> tuple[int, ...]:
    random = graph_of(model, entry.subgraph).downstream_of(_RANDOM)
    outputs = _tensor_names(entry.subgraph, model.subgraphs[entry.subgraph].outputs)
    return tuple(position for position, name in enumerate(outputs) if name in random)


def describe(path: str) -> Description:
    model = read(path)
    entries = entries_of(model)
    operators = (each for graph in model.subgraphs for each in graph.operators or [])
    custom = {_text(model.operatorCodes[each.opcodeIndex].customCode) for each in operators}
    aliases = {}
    if len(entries) == 1:  # the converter has its own name for an only signature
        aliases[UNNAMED_FUNCTION] = next(iter(entries))
    return Description(
        {name: _function(model, entry, as_saved=False) for name, entry in entries.items()},
        aliases=aliases,
        random_outputs={name: _random_outputs(model, entry) for name, entry in entries.items()},
        saved={name: _function(model, entry, as_saved=True) for name, entry in entries.items()},
        custom_operators=tuple(sorted(custom - {""})),
    )
