"""Work that needs a large library. Each job runs in a process of its own, in a scratch folder."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ireebench_async.core.text import excerpt

_MIN_ONNX_OPSET = 17  # older ones import, then fail to compile
Slots = list[dict[str, Any]]


def download_from_hub(repo: str, revision: str | None, file: str, hub: str) -> str:
    import socket
    from urllib.parse import urlsplit
    from urllib.request import getproxies

    import huggingface_hub
    from huggingface_hub.constants import ENDPOINT

    if not getproxies():  # offline, the client retries for half a minute
        socket.getaddrinfo(urlsplit(ENDPOINT).hostname, None)
    return str(huggingface_hub.hf_hub_download(repo, file, revision=revision, cache_dir=hub))


def describe_onnx(path: str) -> dict[str, Any]:
    import onnx

    from ireebench_async.artifacts.tensors import type_name

    model = onnx.load(path, format="protobuf", load_external_data=False)
    if not model.graph.output:
        raise ValueError("it holds no ONNX graph")
    weights = {tensor.name for tensor in model.graph.initializer}

    def slots(values: Any) -> Slots:
        return [
            {
                "name": value.name,
                "dtype": type_name(
                    onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
                ),
                "shape": [
                    dim.dim_value or dim.dim_param or "?"
                    for dim in value.type.tensor_type.shape.dim
                ],
            }
            for value in values
            if value.name not in weights
        ]

    external = {
        e.value
        for tensor in model.graph.initializer
        for e in tensor.external_data
        if e.key == "location"
    }
    return {
        "signature": {"inputs": slots(model.graph.input), "outputs": slots(model.graph.output)},
        "opset": max(
            (each.version for each in model.opset_import if each.domain in ("", "ai.onnx")),
            default=0,
        ),
        "external_files": sorted(external),
    }


def import_onnx(path: str, opset: int) -> None:
    from iree.compiler.tools.import_onnx import __main__ as importer

    Path("model.onnx").symlink_to(path)  # the importer picks its parser by the ending
    upgrade = ["--opset-version", str(_MIN_ONNX_OPSET)] if opset < _MIN_ONNX_OPSET else []
    arguments = ["model.onnx", "--data-dir", str(Path(path).parent), *upgrade, "-o", "imported"]
    importer.main(importer.parse_arguments(arguments))


def _tflite_tools() -> Any:
    try:
        from ai_edge_litert.tools import flatbuffer_utils
    except ImportError:
        raise ValueError(
            "LiteRT has no wheel for this platform and Python. Use Linux with Python 3.11 to 3.13"
        ) from None
    return flatbuffer_utils


def describe_tflite(path: str) -> dict[str, Any]:
    from ai_edge_litert.schema_py_generated import TensorType

    with open(path, "rb") as file:
        if file.read(8)[4:] != b"TFL3":
            raise ValueError("it is not a TFLite file")
    model = _tflite_tools().read_model(path)
    graph = model.subgraphs[0]
    names = {getattr(TensorType, name): name for name in dir(TensorType) if name.isupper()}

    def slots(indices: Any) -> Slots:
        return [
            {
                "name": (tensor.name or b"").decode(errors="replace"),
                "dtype": names[tensor.type]
                .replace("FLOAT", "f")
                .replace("UINT", "ui")
                .replace("INT", "i")
                .replace("BOOL", "i1"),
                "shape": [int(dim) for dim in (tensor.shape if tensor.shape is not None else ())],
            }
            for tensor in (graph.tensors[index] for index in indices)
        ]

    return {
        "signature": {"inputs": slots(graph.inputs), "outputs": slots(graph.outputs)},
        "custom_operators": sorted(
            {code.customCode.decode() for code in model.operatorCodes if code.customCode}
        ),
    }


def import_tflite(path: str) -> None:
    converter = Path(sys.executable).with_name("tosa-converter-for-tflite")
    if not converter.exists():
        raise ValueError(
            "the TFLite converter has no wheel for this platform. Use Linux with Python 3.11 to 3.13"
        )
    tools = _tflite_tools()
    model = tools.read_model(path)
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            tensor.shapeSignature = None  # with a dynamic batch, int8 models overflow the stack
    tools.write_model(model, "static.tflite")
    done = subprocess.run(
        [converter, "static.tflite", "--bytecode", "-o", "imported"], capture_output=True
    )
    if done.returncode:
        raise ValueError(
            excerpt(done.stderr) or f"the converter ended with status {done.returncode}"
        )


def _save(arrays: list[Any]) -> Slots:
    from ireebench_async.artifacts.tensors import type_name

    for position, array in enumerate(arrays):
        Path(f"{position}.bin").write_bytes(array.tobytes())
    return [{"dtype": type_name(array.dtype), "shape": array.shape} for array in arrays]


def make_values(slots: Slots, specs: list[str]) -> Slots:
    """Raw files from the user's specs, cast to the slots' float types; without specs, seeded values."""
    from ireebench_async.artifacts import tensors

    if not specs:
        return _save(
            [
                tensors.seeded(s["dtype"], tuple(s["shape"] or ()), s["name"], i)
                for i, s in enumerate(slots)
            ]
        )
    arrays = [tensors.parse_value(spec) for spec in specs]
    for position, slot in enumerate(slots):
        if slot["dtype"] in ("f16", "bf16", "f32") and arrays[position].dtype.kind == "f":
            arrays[position] = arrays[position].astype(tensors.numpy_type(slot["dtype"]))
    return _save(arrays)


def run_onnxruntime(path: str, specs: list[str]) -> Slots:
    import onnxruntime

    from ireebench_async.artifacts.tensors import parse_value

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = {
        each.name: parse_value(spec) for each, spec in zip(session.get_inputs(), specs, strict=True)
    }
    return _save(session.run(None, feed))


def write_onnx_tensors(names: list[str], specs: list[str]) -> None:
    import onnx

    from ireebench_async.artifacts.tensors import parse_value

    for position, (name, spec) in enumerate(zip(names, specs, strict=True)):
        onnx.save_tensor(
            onnx.numpy_helper.from_array(parse_value(spec), name), f"input_{position}.pb"
        )


def run_litert(path: str, specs: list[str], delegate: str | None = None) -> Slots:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    from ireebench_async.artifacts.tensors import parse_value

    # The reference kernels define what a quantized model computes; XNNPACK rounds differently.
    resolvers = {
        "xnnpack": OpResolverType.AUTO,
        "cpu": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    }
    interpreter = Interpreter(
        path,
        experimental_op_resolver_type=resolvers.get(delegate or "", OpResolverType.BUILTIN_REF),
    )
    interpreter.allocate_tensors()
    for each, spec in zip(interpreter.get_input_details(), specs, strict=True):
        interpreter.set_tensor(each["index"], parse_value(spec).view(each["dtype"]))
    interpreter.invoke()
    return _save(
        [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]
    )


_JOBS: tuple[Callable[..., object], ...] = (
    download_from_hub,
    describe_onnx,
    import_onnx,
    describe_tflite,
    import_tflite,
    make_values,
    run_onnxruntime,
    run_litert,
    write_onnx_tensors,
)

if __name__ == "__main__":
    job = next(each for each in _JOBS if each.__name__ == sys.argv[1])
    try:
        Path("reply.json").write_text(
            json.dumps(job(**json.loads(Path("request.json").read_bytes())))
        )
    except Exception as error:  # each library has its own kinds, and all mean "not with this file"
        Path("error.txt").write_text(excerpt(str(error)) or type(error).__name__)
