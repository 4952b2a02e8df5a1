"""Running a model in LiteRT: to try its inputs, to learn its shapes, and as the reference."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

from ireebench_async.artifacts.arrays import Written, read_arrays, write_arrays
from ireebench_async.artifacts.formats.tflite import FITTED, reading, rewriting
from ireebench_async.artifacts.inputs.hints import Blame, CannotTry, Examination, Rejected

_PLAIN = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
_DELEGATES = {"xnnpack": OpResolverType.AUTO, "cpu": _PLAIN}
_FAILED_NODE = re.compile(r"Node number (?P<index>\d+) \((?P<op>\w+)\) failed to \w+\.?")
_SOURCE_PLACE = re.compile(r"\S+\.(?:cc|h):\d+ ")
_NOT_THE_INPUTS = re.compile(
    r"(?i)custom op|not (currently )?supported|unsupported|Select TensorFlow"
)


def _interpreter(model: Any, kernels: Any = _PLAIN) -> Callable[[], Any]:
    """A maker of them, since one that has failed is of no further use."""
    content = bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    return lambda: Interpreter(model_content=content, experimental_op_resolver_type=kernels)


def _output(interpreter: Any, tensor: dict[str, Any]) -> Any:
    if not all(tensor["shape"]):  # LiteRT refuses to give an empty one
        return np.zeros(tensor["shape"], tensor["dtype"])
    return interpreter.get_tensor(tensor["index"])


def _run(interpreter: Any, arrays: Sequence[Any]) -> list[Any]:
    for tensor, array in zip(interpreter.get_input_details(), arrays, strict=True):
        if list(tensor["shape"]) != list(array.shape):
            interpreter.resize_tensor_input(tensor["index"], array.shape)
    interpreter.allocate_tensors()
    for tensor, array in zip(interpreter.get_input_details(), arrays, strict=True):
        if array.dtype.kind in "OU":
            interpreter.set_tensor(tensor["index"], array.astype(bytes))
        elif array.size:
            interpreter.set_tensor(tensor["index"], np.array(array).view(tensor["dtype"]))
    interpreter.invoke()
    return [_output(interpreter, tensor) for tensor in interpreter.get_output_details()]


def examine(path: str, function: str) -> Examination:
    model = reading.read(path)
    rewriting.keep_only(model, function)
    graph = reading.graph_of(model, 0)
    hints = graph.hints()
    main = model.subgraphs[0]
    for position, index in enumerate(reading.numbers(main.inputs)):
        # A converter saves 1 where it has no size.
        sizes = enumerate(reading.numbers(main.tensors[index].shape))
        hints.usual |= {(position, axis): size for axis, size in sizes if size > 1}
    new_interpreter = _interpreter(model)

    def trial(arrays: Sequence[Any]) -> list[Any]:
        try:
            return _run(new_interpreter(), arrays)
        except (RuntimeError, ValueError) as error:
            failures = list(_FAILED_NODE.finditer(str(error)))
            if not failures or _NOT_THE_INPUTS.search(str(error)):
                raise CannotTry from None
            outermost = failures[-1]
            index = int(outermost["index"])
            blame = Blame()
            if index < len(main.operators):
                blame = graph.blame(index)
            said = _SOURCE_PLACE.sub("", _FAILED_NODE.sub("", str(error)))
            raise Rejected(f"{outermost['op']}: {said}", blame) from None

    return Examination(hints, "LiteRT", trial)


def write_fitted(path: str, function: str, specs: list[str]) -> None:
    """With that signature alone, and the shapes that LiteRT works out from these inputs."""
    model = reading.read(path)
    rewriting.keep_only(model, function)
    arrays = read_arrays(specs)
    main = model.subgraphs[0]
    saved = [reading.numbers(main.tensors[index].shape) for index in reading.numbers(main.inputs)]
    if saved != [list(array.shape) for array in arrays]:
        interpreter = _interpreter(model)()
        _run(interpreter, arrays)
        for at, graph in enumerate(model.subgraphs):
            for tensor in interpreter.get_tensor_details(at):
                if tensor["index"] < len(graph.tensors):  # the rest are the kernels' own
                    graph.tensors[tensor["index"]].shape = reading.numbers(tensor["shape"])
    flatbuffer_utils.write_model(model, FITTED)


def run_reference(path: str, specs: list[str], delegate: str | None = None) -> list[Written]:
    model = reading.read(path)
    if not delegate:
        rewriting.dequantize_weights(model)
    # The reference kernels define what a quantized model computes; XNNPACK rounds differently.
    kernels = _DELEGATES.get(delegate or "", OpResolverType.BUILTIN_REF)
    outputs = _run(_interpreter(model, kernels)(), read_arrays(specs))
    return write_arrays(outputs, rewriting.last_steps(model))
