"""What an ONNX file takes and gives, and its operators."""

from collections.abc import Iterator
from typing import Any

import onnx

from ireebench_async.artifacts.formats.base import UNNAMED_FUNCTION, Description
from ireebench_async.artifacts.formats.onnx import weights
from ireebench_async.artifacts.inputs.graph import Graph, Node
from ireebench_async.artifacts.signature import UNKNOWN_RANK, Function, Slot
from ireebench_async.artifacts.tensors import DTYPES, type_name

STANDARD_DOMAINS = ("", "ai.onnx")
_RANDOM = (
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Multinomial", "Bernoulli", "Dropout in training"),
)
_LOOP_ARGUMENTS = 2  # its count and its condition come before the values that it carries


def _element_type(number: int) -> str:
    if number == onnx.TensorProto.STRING:
        return "string"
    if number != onnx.TensorProto.UNDEFINED:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
        if dtype in DTYPES.values():
            return type_name(dtype)
    return str(onnx.TensorProto.DataType.Name(number)).lower()


def _dimension(dim: Any) -> int | str:
    """Some exporters write -1, as a number or as a name, where they mean any size."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    name = str(dim.dim_param)
    if name.isdecimal():
        return int(name)
    if name in ("", "-1", "None"):  # as exporters write "any size"
        return "?"
    return name


def _slot(kind: Any, name: str = "") -> Slot:
    match kind.WhichOneof("value"):
        case "sequence_type":
            return Slot(f"sequence<{_slot(kind.sequence_type.elem_type).type}>", (), name)
        case "optional_type":
            return Slot(f"optional<{_slot(kind.optional_type.elem_type).type}>", (), name)
        case "map_type":
            keys = _element_type(kind.map_type.key_type)
            return Slot(f"map<{keys},{_slot(kind.map_type.value_type).dtype}>", (), name)
    tensor = kind.tensor_type
    if not tensor.HasField("shape"):
        return Slot(_element_type(tensor.elem_type), UNKNOWN_RANK, name)
    return Slot(_element_type(tensor.elem_type), tuple(map(_dimension, tensor.shape.dim)), name)


def inputs_of(graph: Any) -> list[Any]:
    """A graph may list its weights among its inputs."""
    constants = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in constants]


def subgraphs_of(node: Any) -> list[Any]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            yield from all_graphs(subgraph)


def _links(node: Any) -> Iterator[Node]:
    """How values pass into and out of a node's subgraphs."""
    for body in subgraphs_of(node):
        skipped = _LOOP_ARGUMENTS if node.op_type == "Loop" else 0
        for outer, inner in zip(node.input[skipped:], body.input[skipped:], strict=False):
            yield Node("Identity", [outer], [inner.name])
        yield Node("Subgraph", [value.name for value in body.output], node.output)


def _constants(graph: Any) -> Iterator[tuple[str, Any]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        if node.op_type == "Constant":
            yield from ((node.output[0], each.t) for each in node.attribute if each.HasField("t"))


def graph_of(model: Any) -> Graph:
    """Its first nodes are the model's own, in the order of `all_graphs`."""
    graphs = list(all_graphs(model.graph))
    constants = {name: tensor for graph in graphs for name, tensor in _constants(graph)}

    def plain(node: Any) -> Node:
        op = node.op_type
        if op == "Dropout" and len(node.input) > 2 and node.input[2]:
            mode = constants.get(node.input[2])
            if mode is None or any(mode.raw_data) or any(mode.int32_data):
                op = "Dropout in training"
        axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
        return Node(op, list(node.input) or [""], node.output, axis)

    nodes = [node for graph in graphs for node in graph.node]
    return Graph(
        [*map(plain, nodes), *(link for node in nodes for link in _links(node))],
        inputs=[value.name for value in inputs_of(model.graph)],
        weights={name: tuple(tensor.dims) for name, tensor in constants.items()},
    )


def with_functions_inlined(model: Any) -> Any:
    if not model.functions:
        return model
    from onnx.inliner import inline_local_functions

    return inline_local_functions(model)


def describe(path: str) -> Description:
    model = weights.load(path)
    graph = model.graph
    if not graph.output:
        raise ValueError("it holds no ONNX graph")
    inputs = tuple(_slot(value.type, value.name) for value in inputs_of(graph))
    outputs = tuple(_slot(value.type, value.name) for value in graph.output)
    random = graph_of(with_functions_inlined(model)).downstream_of(_RANDOM)
    opsets = [opset.version for opset in model.opset_import if opset.domain in STANDARD_DOMAINS]
    name = graph.name or UNNAMED_FUNCTION
    return Description(
        {name: Function(inputs, outputs)},
        random_outputs={name: tuple(at for at, slot in enumerate(outputs) if slot.name in random)},
        opset=max(opsets, default=0),
        external_files=tuple(
            sorted(set(map(weights.location_of, weights.external_tensors(model))))
        ),
    )
