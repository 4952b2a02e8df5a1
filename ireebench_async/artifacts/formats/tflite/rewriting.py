"""Changing a TFLite model in memory."""

import copy
from typing import Any

import numpy as np
from ai_edge_litert.schema_py_generated import BufferT, SubGraphT, TensorType

from ireebench_async.artifacts.formats.tflite import reading
from ireebench_async.artifacts.inputs.feed import HALF_A_STEP

_QUANTIZED = {TensorType.INT8: np.int8, TensorType.UINT8: np.uint8}
_NARROW_INTEGERS = (*_QUANTIZED, TensorType.INT16)
_REARRANGING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE")


def keep_only(model: Any, function: str) -> None:
    """Make that signature the first subgraph, and the only one that nothing calls."""
    entry = reading.entries_of(model)[function].subgraph
    called = reading.reachable_from(model, entry)[1:]
    # The others keep their numbers, which operators hold.
    kept = [model.subgraphs[entry]]
    for index in range(1, max(called, default=0) + 1):
        if index in called:
            kept.append(model.subgraphs[index])
        else:
            name = f"unused{index}"
            kept.append(SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name=name))
    model.subgraphs = kept
    chosen = [each for each in model.signatureDefs or [] if each.subgraphIndex == entry]
    model.signatureDefs = chosen[:1]
    for signature in chosen:
        signature.subgraphIndex = 0
    used = {tensor.buffer for graph in kept for tensor in graph.tensors}
    used |= {each.buffer for each in model.metadata or []}
    for unused in set(range(len(model.buffers))) - used:
        model.buffers[unused] = BufferT()


def _scales(tensor: Any) -> Any:
    quantization = tensor.quantization
    if quantization is None or quantization.scale is None:
        return np.zeros(0)
    return np.asarray(quantization.scale, np.float32)


def _dequantized(model: Any, tensor: Any) -> Any:
    """A new constant of floats."""
    shape = reading.numbers(tensor.shape)
    values = np.frombuffer(bytes(model.buffers[tensor.buffer].data), _QUANTIZED[tensor.type])
    scales = _scales(tensor)
    zeros = np.asarray(reading.numbers(tensor.quantization.zeroPoint) or [0], np.float32)
    along = [1] * len(shape)
    if len(scales) > 1:
        along[tensor.quantization.quantizedDimension] = -1
    floats = (values.reshape(shape) - zeros.reshape(along)) * scales.reshape(along)
    model.buffers.append(BufferT(data=floats.astype(np.float32).ravel().view(np.uint8)))
    result = copy.copy(tensor)
    result.type = TensorType.FLOAT32
    result.quantization = None
    result.buffer = len(model.buffers) - 1
    return result


def dequantize_weights(model: Any) -> None:
    """Where int8 weights meet floats, LiteRT quantizes the floats. IREE restores the weights."""
    for graph in model.subgraphs:
        for operator in graph.operators or []:
            outputs = [graph.tensors[index] for index in reading.numbers(operator.outputs)]
            gives_floats = any(tensor.type == TensorType.FLOAT32 for tensor in outputs)
            if not gives_floats or reading.operator_name(model, operator) in ("DEQUANTIZE", "CAST"):
                continue
            operator.inputs = reading.numbers(operator.inputs)
            for place, index in enumerate(operator.inputs):
                tensor = graph.tensors[index]
                is_weight = index >= 0 and reading.is_constant(model, tensor)
                if is_weight and tensor.type in _QUANTIZED and len(_scales(tensor)):
                    graph.tensors.append(_dequantized(model, tensor))
                    operator.inputs[place] = len(graph.tensors) - 1


def last_steps(model: Any) -> list[float]:
    """For each output of the first subgraph, the slack that its quantization gives it, or 0."""
    graph = model.subgraphs[0]
    producers = {
        index: operator
        for operator in graph.operators or []
        for index in reading.numbers(operator.outputs)
    }

    def step_of(index: int) -> float:
        tensor = graph.tensors[index]
        if tensor.type in _NARROW_INTEGERS and _scales(tensor).any():
            return HALF_A_STEP
        operator = producers.get(index)
        if not operator:
            return 0.0
        name = reading.operator_name(model, operator)
        if name in _REARRANGING:
            return step_of(int(operator.inputs[0]))
        if name == "DEQUANTIZE":
            return float(_scales(graph.tensors[operator.inputs[0]]).max(initial=0))
        return 0.0

    return list(map(step_of, reading.numbers(graph.outputs)))
