"""`wheel_timer.py`, for an ONNX model that takes or gives strings, sequences or maps.

Those cannot be bound beforehand, and nor can outputs of random sizes, so converting them is part
of what is timed. This file runs on the device, beside `wheel_timer.py` and `object_file.py`.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any


def load(args: argparse.Namespace) -> tuple[Callable[[], Any], Callable[[], list[Any]]]:
    import numpy as np
    import onnxruntime

    read_object = importlib.import_module("object_file").read_object

    def read(spec: str, kind: str) -> Any:
        head, _, path = spec.partition("=@")
        if not kind.startswith("tensor(") or kind == "tensor(string)":
            return read_object(path)
        element = kind[len("tensor(") : -1]
        shape = [int(dim) for dim in head.split("x")[:-1]]
        return np.fromfile(path, "float32" if element == "float" else element).reshape(shape)

    def as_numbers(output: Any) -> Any:
        is_numbers = isinstance(output, np.ndarray) and output.dtype.kind != "O"
        return output if is_numbers else np.zeros(0)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    inputs = enumerate(session.get_inputs())
    feed = {each.name: read(args.input[position], each.type) for position, each in inputs}

    def call() -> Any:
        return session.run(None, feed)

    return call, lambda: list(map(as_numbers, call()))


if __name__ == "__main__":
    sys.dont_write_bytecode = True  # the folder is checked against what was pushed
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    timer: Any = importlib.import_module("wheel_timer")
    timer.load = load
    try:
        timer.main()
    except Exception as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
