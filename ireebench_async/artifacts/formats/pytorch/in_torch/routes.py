"""The two ways out of PyTorch. Each writes its files to the folder `exported`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from .failures import Refusal

_FOLDER = Path("exported")


def _through_onnx(program: Any) -> None:
    import onnxscript  # noqa: F401 (torch would hide its absence in an error of its own)

    converted = torch.onnx.export(program, dynamo=True, verbose=False)
    # A runtime is fed by position, so none may go missing.
    wanted = len(program.graph_signature.user_inputs)
    if len(converted.model.graph.inputs) != wanted:
        raise Refusal("the ONNX exporter changed its inputs")
    converted.save(_FOLDER / "model.onnx", external_data=True)


def _through_turbine(program: Any) -> None:
    from iree.turbine import aot

    # torch's own table leaves operators that IREE lacks, such as a batch norm's.
    table = torch.export.default_decompositions()
    table.update(aot.current_aot_decompositions())
    exported = aot.export(program.run_decompositions(table))
    exported.save_mlir(_FOLDER / "model.mlirbc")


_ROUTES: dict[str, Callable[[Any], None]] = {"onnx": _through_onnx, "turbine": _through_turbine}


def export(route: str, module: Any, inputs: list[Any], dynamic_axes: list[list[int]]) -> None:
    shapes = None
    if any(dynamic_axes):
        # One tuple, for the module's one parameter: *tensors.
        shapes = (tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in dynamic_axes),)
    program = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes, strict=False)
    _FOLDER.mkdir()
    _ROUTES[route](program)
