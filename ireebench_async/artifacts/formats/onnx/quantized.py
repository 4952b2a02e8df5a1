"""For a quantized model's reference: exact sums, and how far off a right answer may be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ireebench_async.artifacts.inputs.feed import HALF_A_STEP

# The places of the weight and of its zero point.
_INTEGER_PRODUCTS = {"MatMulInteger": (1, 3), "QLinearMatMul": (3, 5), "QLinearConv": (3, 5)}
_ROUNDING = ("QuantizeLinear", "DynamicQuantizeLinear")
_REARRANGING = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice")
# Far below one step of 8 bits, and far above what two float computations differ by.
_DITHER = 1e-4


def is_quantized(model: Any) -> bool:
    return any(node.op_type in (*_ROUNDING, *_INTEGER_PRODUCTS) for node in model.graph.node)


def _constant(model: Any, name: str) -> Any:
    """None unless its values are at hand."""
    tensors = [tensor for tensor in model.graph.initializer if tensor.name == name]
    for node in model.graph.node:
        if node.op_type == "Constant" and node.output[0] == name:
            tensors += [each.t for each in node.attribute if each.HasField("t")]
    if not tensors or tensors[0].data_location == onnx.TensorProto.EXTERNAL:
        return None
    return numpy_helper.to_array(tensors[0])


def make_weights_unsigned(model: Any) -> None:
    """On x86 without VNNI, ONNX Runtime's products of unsigned by signed bytes saturate."""
    unsigned = {
        each.output[0] for each in model.graph.node if each.op_type == "DynamicQuantizeLinear"
    }
    for index, node in enumerate(model.graph.node):
        if node.op_type not in _INTEGER_PRODUCTS:
            continue
        weight_place, zero_place = _INTEGER_PRODUCTS[node.op_type]
        node.input.extend([""] * (zero_place + 1 - len(node.input)))
        own_zero = _constant(model, node.input[2])
        takes_unsigned = node.input[0] in unsigned or (
            own_zero is not None and own_zero.dtype == np.uint8
        )
        weight = _constant(model, node.input[weight_place])
        zero = np.int8(0)  # when it is left out
        if node.input[zero_place]:
            zero = _constant(model, node.input[zero_place])
        if not takes_unsigned or weight is None or zero is None or weight.dtype != np.int8:
            continue
        for place, signed in ((weight_place, weight), (zero_place, zero)):
            node.input[place] = f"ireebench unsigned {index} {place}"
            shifted = np.asarray(signed.astype(np.int16) + 128).astype(np.uint8)
            model.graph.initializer.append(numpy_helper.from_array(shifted, node.input[place]))


def add_dither(model: Any) -> bool:
    """Shake each value before it is rounded. False if none is.

    A value that lies on the edge between two steps goes either way, in any right implementation.
    """

    def shaken() -> Iterator[Any]:
        for index, node in enumerate(model.graph.node):
            if node.op_type in _ROUNDING and node.input[0] not in weights:
                noise = f"ireebench noise {index}"
                limits: dict[str, Any] = {
                    "low": 1 - _DITHER,
                    "high": 1 + _DITHER,
                    "seed": float(index + 1),
                }
                yield helper.make_node("RandomUniformLike", [node.input[0]], [noise], **limits)
                yield helper.make_node("Mul", [node.input[0], noise], [f"{noise} added"])
                node.input[0] = f"{noise} added"
            yield node

    weights = {tensor.name for tensor in model.graph.initializer}
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in shaken()]
    has_changed = len(nodes) > len(model.graph.node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return has_changed


def last_step(model: Any, output: str) -> float:
    """The slack that an output's quantization gives it, or 0."""
    producers = {name: node for node in model.graph.node for name in node.output}
    node = producers.get(output)
    while node and node.op_type in _REARRANGING:
        node = producers.get(node.input[0])
    if node and node.op_type.startswith(("QuantizeLinear", "QLinear")):
        return HALF_A_STEP
    if not node or node.op_type != "DequantizeLinear":
        return 0.0
    scale = _constant(model, node.input[1])
    if scale is None:
        return 0.0
    return float(np.abs(scale).max())
