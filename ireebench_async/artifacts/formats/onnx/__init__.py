"""ONNX: imported by IREE's own importer, and checked against ONNX Runtime."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.jobs import Slots, read_arrays, write_arrays
from ireebench_async.artifacts.signature import Function, Slot
from ireebench_async.artifacts.workload import Value
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model

_MIN_OPSET = 17  # older ones import, then fail to compile
_STANDARD_DOMAINS = ("", "ai.onnx")


class Onnx(Format):
    name = "onnx"
    endings = ("onnx",)
    is_one_file = False
    may_be_quantized = True
    importers = ("iree-base-compiler", "onnx")
    reference_name = "ONNX Runtime"

    async def open(self, workshop: Workshop, model: Model) -> Source:
        return await steps.open_described(workshop, model, describe_onnx)

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        description = await steps.describe(workshop, model, source.path, describe_onnx)
        key = self.import_key(model, source)
        opset = description.opset
        return await steps.convert(workshop, model, source, key, import_onnx, opset=opset)

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, delegate: str | None
    ) -> tuple[Value, ...]:
        return await steps.run_reference(workshop, model, source, run_onnxruntime, "onnxruntime")


FORMAT: Format = Onnx()


# The rest runs in processes of its own.


def describe_onnx(path: str) -> steps.Description:
    import onnx

    model = onnx.load(path, format="protobuf", load_external_data=False)
    graph = model.graph
    if not graph.output:
        raise ValueError("it holds no ONNX graph")

    # A graph may list its weights among its inputs.
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_slot(value) for value in graph.input if value.name not in weights]
    outputs = [_slot(value) for value in graph.output if value.name not in weights]
    opsets = [opset.version for opset in model.opset_import if opset.domain in _STANDARD_DOMAINS]
    external_files = {
        entry.value
        for tensor in _tensors_in(model)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    return steps.Description(
        Function(tuple(inputs), tuple(outputs)),
        opset=max(opsets, default=0),
        external_files=tuple(sorted(external_files)),
    )


def _tensors_in(message: Any) -> Iterator[Any]:
    """Weights also lie in attributes, subgraphs, functions and sparse tensors."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            parts = [value] if hasattr(value, "DESCRIPTOR") else value
            for part in parts:
                yield from _tensors_in(part)


def _slot(value: Any) -> Slot:
    import onnx

    from ireebench_async.artifacts.tensors import type_name

    tensor = value.type.tensor_type
    dtype = type_name(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    shape = tuple(dim.dim_value or dim.dim_param or "?" for dim in tensor.shape.dim)
    return Slot(dtype, shape, value.name)


def import_onnx(path: str, opset: int) -> None:
    from iree.compiler.tools.import_onnx import __main__ as importer

    Path("model.onnx").symlink_to(path)  # the importer picks its parser by the ending
    arguments = ["model.onnx", "--data-dir", str(Path(path).parent), "-o", steps.IMPORTED]
    if opset < _MIN_OPSET:
        arguments += ["--opset-version", str(_MIN_OPSET)]
    importer.main(importer.parse_arguments(arguments))


def run_onnxruntime(path: str, specs: list[str]) -> Slots:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [argument.name for argument in session.get_inputs()]
    feed = dict(zip(names, read_arrays(specs), strict=True))
    return write_arrays(session.run(None, feed))


def write_onnx_tensors(names: list[str], specs: list[str]) -> None:
    """The inputs as the files that onnxruntime_perf_test reads."""
    import onnx

    for position, (name, array) in enumerate(zip(names, read_arrays(specs), strict=True)):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"input_{position}.pb")
