"""From TFLite to MLIR."""

import subprocess
import sys
from pathlib import Path

from ai_edge_litert.tools import flatbuffer_utils

from ireebench_async.artifacts.formats.steps import IMPORTED
from ireebench_async.artifacts.formats.tflite import CONVERTER, WHERE_WHEELS_EXIST
from ireebench_async.core.text import excerpt


def import_tflite(path: str) -> None:
    converter = Path(sys.executable).with_name(CONVERTER)
    if not converter.exists():
        problem = "the TFLite converter has no wheel for this platform"
        raise ValueError(f"{problem}. {WHERE_WHEELS_EXIST}")

    model = flatbuffer_utils.read_model(path)
    for graph in model.subgraphs:
        for tensor in graph.tensors:
            tensor.shapeSignature = None  # with a dynamic batch, int8 models overflow the stack
    flatbuffer_utils.write_model(model, "static.tflite")

    # Bytecode, because the text that the converter writes does not compile.
    arguments = ["static.tflite", "--bytecode", "-o", IMPORTED]
    done = subprocess.run([converter, *arguments], capture_output=True)
    if done.returncode:
        problem = excerpt(done.stderr) or f"the converter ended with status {done.returncode}"
        raise ValueError(problem)
