"""TFLite: converted to TOSA, and checked against LiteRT."""

import subprocess
import sys
from pathlib import Path
from typing import Any

from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.jobs import Slots, read_arrays, write_arrays
from ireebench_async.artifacts.signature import Function, Slot
from ireebench_async.artifacts.workload import Value
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import excerpt

_CONVERTER = "tosa-converter-for-tflite"  # the package, and its program
_WHERE_WHEELS_EXIST = "Use Linux with Python 3.11 to 3.13"
_FILE_IDENTIFIER = b"TFL3"  # bytes 4 to 8 of the FlatBuffer
# TFLite's FLOAT32 is IREE's f32. UINT comes before INT, which is a part of it.
_TYPE_WORDS = {"FLOAT": "f", "UINT": "ui", "INT": "i", "BOOL": "i1"}


class Tflite(Format):
    name = "tflite"
    endings = ("tflite",)
    may_be_quantized = True
    importers = (_CONVERTER,)
    reference_name = "LiteRT"

    async def open(self, workshop: Workshop, model: Model) -> Source:
        return await steps.open_described(workshop, model, describe_tflite)

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        description = await steps.describe(workshop, model, source.path, describe_tflite)
        # The converter accepts these, and the compiler then fails on `tosa.custom`.
        if description.custom_operators:
            names = ", ".join(description.custom_operators)
            raise CaseError(Cause.IMPORT, f"unsupported custom operator: {names}")
        key = self.import_key(model, source)
        return await steps.convert(workshop, model, source, key, import_tflite)

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, delegate: str | None
    ) -> tuple[Value, ...]:
        package = "ai-edge-litert"
        return await steps.run_reference(workshop, model, source, run_litert, package, delegate)


FORMAT: Format = Tflite()


# The rest runs in processes of its own.


def _flatbuffer_utils() -> Any:
    try:
        from ai_edge_litert.tools import flatbuffer_utils
    except ImportError:
        problem = "LiteRT has no wheel for this platform and Python"
        raise ValueError(f"{problem}. {_WHERE_WHEELS_EXIST}") from None
    return flatbuffer_utils


def describe_tflite(path: str) -> steps.Description:
    from ai_edge_litert.schema_py_generated import TensorType

    with open(path, "rb") as file:
        if file.read(8)[4:] != _FILE_IDENTIFIER:
            raise ValueError("it is not a TFLite file")
    model = _flatbuffer_utils().read_model(path)
    graph = model.subgraphs[0]
    type_names = {getattr(TensorType, name): name for name in dir(TensorType) if name.isupper()}
    inputs = tuple(_slot(graph.tensors[index], type_names) for index in graph.inputs)
    outputs = tuple(_slot(graph.tensors[index], type_names) for index in graph.outputs)
    custom = {code.customCode.decode() for code in model.operatorCodes if code.customCode}
    return steps.Description(Function(inputs, outputs), custom_operators=tuple(sorted(custom)))


def _slot(tensor: Any, type_names: dict[int, str]) -> Slot:
    dtype = type_names[tensor.type]
    for tflite_word, iree_word in _TYPE_WORDS.items():
        dtype = dtype.replace(tflite_word, iree_word)
    shape = () if tensor.shape is None else tuple(map(int, tensor.shape))
    return Slot(dtype, shape, (tensor.name or b"").decode(errors="replace"))


def import_tflite(path: str) -> None:
    converter = Path(sys.executable).with_name(_CONVERTER)
    if not converter.exists():
        problem = "the TFLite converter has no wheel for this platform"
        raise ValueError(f"{problem}. {_WHERE_WHEELS_EXIST}")

    flatbuffers = _flatbuffer_utils()
    model = flatbuffers.read_model(path)
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            tensor.shapeSignature = None  # with a dynamic batch, int8 models overflow the stack
    flatbuffers.write_model(model, "static.tflite")

    # Bytecode, because the text that the converter writes does not compile.
    arguments = ["static.tflite", "--bytecode", "-o", steps.IMPORTED]
    done = subprocess.run([converter, *arguments], capture_output=True)
    if done.returncode:
        problem = excerpt(done.stderr) or f"the converter ended with status {done.returncode}"
        raise ValueError(problem)


def run_litert(path: str, specs: list[str], delegate: str | None = None) -> Slots:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    if delegate == "xnnpack":
        kernels = OpResolverType.AUTO
    elif delegate == "cpu":
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    else:
        # The reference kernels define what a quantized model computes; XNNPACK rounds differently.
        kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(path, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    for tensor, array in zip(interpreter.get_input_details(), read_arrays(specs), strict=True):
        interpreter.set_tensor(tensor["index"], array.view(tensor["dtype"]))
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    return write_arrays([interpreter.get_tensor(tensor["index"]) for tensor in outputs])
