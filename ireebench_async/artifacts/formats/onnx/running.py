"""Running a model in ONNX Runtime: to try its inputs, and as the reference."""

import copy
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from ireebench_async.artifacts.arrays import Written, read_arrays, write_arrays
from ireebench_async.artifacts.formats.onnx import quantized, reading, weights
from ireebench_async.artifacts.inputs.hints import Blame, CannotTry, Examination, Rejected

_NODE_PREFIX = "node#"
_FAILED_NODE = re.compile(
    rf"while running (?P<op>\w+) node\. Name:'(?:{_NODE_PREFIX}(?P<index>\d+))?"
)
_SOURCE_PLACE = re.compile(r"\S+\.(?:cc|h|cpp):\d+ (?:.*?\)(?: const)?(?: \[with .*?\])? (?=\S))?")
_ONLY_FATAL_ERRORS = 4
_DITHERED_RUNS = 4
_ROOM_BEYOND_DITHER = 1.5


def _loaded(path: str, files: dict[str, str]) -> Any:
    """With its weights inside it, or else beside it in this folder: links are refused."""
    model = weights.load(path)
    if weights.fits_in_one_file(path, files):
        weights.Weights(files).put_into(model)
        return model
    for name, file in files.items():
        Path("weights", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, Path("weights", name))
    return model


def _session(model: Any, *, is_optimized: bool = False) -> Any:
    """Unoptimised, each operator computes what the standard says, and errors name it."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ONLY_FATAL_ERRORS
    options.enable_mem_reuse = False  # it trusts the names of dimensions
    if not is_optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    main: bytes | str = model.SerializeToString()
    if Path("weights").is_dir():
        main = "weights/ireebench main file.onnx"
        Path(main).write_bytes(model.SerializeToString())
    return onnxruntime.InferenceSession(main, options, providers=["CPUExecutionProvider"])


def _run(session: Any, arrays: Sequence[Any]) -> list[Any]:
    names = [argument.name for argument in session.get_inputs()]
    return list(session.run(None, dict(zip(names, arrays, strict=True))))


def _in_plain_words(message: str, op: str) -> str:
    said = " ".join(message.rpartition("Status Message:")[2].split())
    return f"{op}: {_SOURCE_PLACE.sub('', said)}"


def examine(path: str, function: str, files: dict[str, str] | None = None) -> Examination:
    model = reading.with_functions_inlined(_loaded(path, files or {}))
    graph = reading.graph_of(model)
    nodes = (node for each in reading.all_graphs(model.graph) for node in each.node)
    for index, node in enumerate(nodes):
        node.name = f"{_NODE_PREFIX}{index}"
    try:
        session = _session(model)
    except Exception:  # ONNX Runtime's errors have no base class of their own
        return Examination(graph.hints())

    def trial(arrays: Sequence[Any]) -> list[Any]:
        try:
            return _run(session, [copy.copy(each) for each in arrays])
        except Exception as error:
            failures = list(_FAILED_NODE.finditer(str(error)))
            if not failures or "NOT_IMPLEMENTED" in str(error):
                raise CannotTry from None
            innermost = failures[-1]
            blame = Blame()
            if innermost["index"]:
                blame = graph.blame(int(innermost["index"]))
            raise Rejected(_in_plain_words(str(error), innermost["op"]), blame) from None

    return Examination(graph.hints(), "ONNX Runtime", trial)


def _slacks(model: Any, arrays: list[Any], outputs: list[Any]) -> list[float]:
    """One step of its last scale, or a little more than values on a step's edge make of it."""
    slacks = [quantized.last_step(model, value.name) for value in model.graph.output]
    if not quantized.add_dither(model):
        return slacks
    session = _session(model)
    for _ in range(_DITHERED_RUNS):
        for position, shaken in enumerate(_run(session, arrays)):
            plain = outputs[position]
            if (
                isinstance(plain, np.ndarray)
                and plain.dtype.kind in "fiu"
                and plain.shape == shaken.shape
            ):
                distances = np.abs(shaken.astype(np.float64) - plain)
                furthest = float(np.max(distances, initial=0, where=np.isfinite(distances)))
                is_index = plain.dtype.kind != "f" and plain.itemsize > 2
                if not is_index:
                    slacks[position] = max(slacks[position], _ROOM_BEYOND_DITHER * furthest)
    return slacks


def run_reference(
    path: str, specs: list[str], files: dict[str, str] | None = None, delegate: str | None = None
) -> list[Written]:
    model = _loaded(path, files or {})
    arrays = read_arrays(specs)
    is_quantized = quantized.is_quantized(model)
    if is_quantized and not delegate:
        quantized.make_weights_unsigned(model)
    # Its fused kernels round otherwise, so those are checked against themselves.
    outputs = _run(_session(model, is_optimized=bool(delegate)), arrays)
    if is_quantized:
        return write_arrays(outputs, _slacks(model, arrays, outputs))
    return write_arrays(outputs)


def write_onnx_tensors(names: list[str], specs: list[str]) -> None:
    """The inputs as the files that onnxruntime_perf_test reads."""
    for position, (name, array) in enumerate(zip(names, read_arrays(specs), strict=True)):
        if not isinstance(array, np.ndarray):
            raise ValueError(f"onnxruntime_perf_test takes only tensors, and '{name}' is none")
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), f"input_{position}.pb")
