"""From ONNX to MLIR."""

from pathlib import Path
from typing import Any

import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from iree.compiler.tools.import_onnx import __main__ as importer
from onnx.external_data_helper import uses_external_data

from ireebench_async.artifacts.formats.onnx import reading, weights
from ireebench_async.artifacts.formats.steps import IMPORTED

_MIN_OPSET = 17  # older ones import, then fail to compile
_SMALL_BYTES = 1 << 20  # shape inference reads the values of such tensors
_ALIGNMENT = 8


def _make_static(model: Any, shapes: list[list[int]]) -> None:
    """Shape inference then works out the rest."""
    for value, shape in zip(reading.inputs_of(model.graph), shapes, strict=True):
        dims = value.type.tensor_type.shape.dim
        del dims[:]
        for size in shape:
            dims.add().dim_value = size
        value.type.tensor_type.shape.SetInParent()
    for value in (*model.graph.value_info, *model.graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_value <= 0:
                dim.Clear()


def _import_large(model: Any, files: dict[str, str], opset: int) -> None:
    """No protobuf can hold 2 GiB, so the weights go from their files straight into bytecode."""
    external = weights.Weights(files)
    external.put_into(model, _SMALL_BYTES)

    class Mapping(onnx_importer.ContextCache):  # type: ignore[misc]
        def tensor_proto_to_attr(self, tensor: Any) -> Any:
            if not uses_external_data(tensor):
                return super().tensor_proto_to_attr(tensor)
            data = external.of(tensor)
            offset = onnx.external_data_helper.ExternalDataInfo(tensor).offset or 0
            return ir.DenseResourceElementsAttr.get_from_buffer(
                bytes(data) if offset % _ALIGNMENT else data,
                self._sanitize_name(tensor.name),
                self.tensor_proto_to_builtin_type(tensor),
                alignment=_ALIGNMENT,
            )

    if opset < _MIN_OPSET:
        model = onnx.version_converter.convert_version(model, _MIN_OPSET)
    info = onnx_importer.ModelInfo(onnx.shape_inference.infer_shapes(model, data_prop=True))
    context = ir.Context()
    module = info.create_module(context=context).operation
    onnx_importer.NodeImporter.define_function(
        info.main_graph, module, Mapping(context)
    ).import_all()
    module.verify()
    with open(IMPORTED, "wb") as file:
        module.write_bytecode(file)


def import_onnx(
    path: str, opset: int, shapes: list[list[int]] | None, files: dict[str, str] | None = None
) -> None:
    files = files or {}
    copy = Path("model.onnx")  # the importer picks its parser by the ending
    if files or shapes is not None:
        model = weights.load(path)
        if shapes is not None:
            _make_static(model, shapes)
        if not weights.fits_in_one_file(path, files):
            _import_large(model, files, opset)
            return
        weights.Weights(files).put_into(model)
        copy.write_bytes(model.SerializeToString())
        del model
    else:
        copy.symlink_to(path)
    arguments = [str(copy), "-o", IMPORTED]
    if opset < _MIN_OPSET:
        arguments += ["--opset-version", str(_MIN_OPSET)]
    importer.main(importer.parse_arguments(arguments))


def import_export(path: str, files: dict[str, str] | None = None) -> None:
    """Of a file that we have exported. As bytecode its weights take half the room."""
    _import_large(weights.load(path), files or {}, _MIN_OPSET)
