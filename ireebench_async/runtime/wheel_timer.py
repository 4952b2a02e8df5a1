"""Times a model with LiteRT's or ONNX Runtime's Python wheel. This file runs on the device, by itself.

It prints Google Benchmark's JSON, so that one parser serves every runtime that we time ourselves.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
import zipfile
from collections.abc import Callable
from typing import Any


def unpack(archives: list[str]) -> None:
    """Into the scratch folder, which the sweep empties when it lets go of the device."""
    for archive in archives:
        folder = f"site-{os.path.basename(os.path.dirname(archive))}-{os.path.basename(archive)}"
        if not os.path.isdir(folder):
            with zipfile.ZipFile(archive) as opened:
                opened.extractall(f"{folder}.{os.getpid()}")
            os.rename(f"{folder}.{os.getpid()}", folder)
        sys.path.insert(0, os.path.abspath(folder))


def load(args: argparse.Namespace) -> tuple[Callable[[], Any], Callable[[], list[Any]]]:
    """The call to time, and one that gives its outputs."""
    import numpy as np

    def read(spec: str, dtype: Any) -> Any:
        head, _, path = spec.partition("=@")
        return np.fromfile(path, dtype).reshape([int(dim) for dim in head.split("x")[:-1]])

    if args.runtime == "litert":
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        resolver = (
            OpResolverType.AUTO if args.delegate == "xnnpack" else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        model = Interpreter(args.model, num_threads=args.threads, experimental_op_resolver_type=resolver)
        model.allocate_tensors()
        for position, each in enumerate(model.get_input_details()):
            model.set_tensor(each["index"], read(args.input[position], each["dtype"]))
        return model.invoke, lambda: [model.get_tensor(each["index"]) for each in model.get_output_details()]

    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = args.threads, 1
    session = onnxruntime.InferenceSession(args.model, options, providers=["CPUExecutionProvider"])
    # Bound beforehand, so that converting arrays is not part of what is timed.
    binding, arrays = session.io_binding(), []
    for position, each in enumerate(session.get_inputs()):
        kind = each.type[len("tensor(") : -1]
        arrays.append(read(args.input[position], "float32" if kind == "float" else kind))
        binding.bind_cpu_input(each.name, arrays[-1])
    for each in session.get_outputs():
        binding.bind_output(each.name)
    binding.keep_alive = arrays
    return lambda: session.run_with_iobinding(binding), binding.copy_outputs_to_cpu


def repetition(call: Callable[[], Any], seconds: float) -> dict[str, object]:
    count, cpu, start = 0, time.process_time_ns(), time.perf_counter_ns()
    while True:
        call()
        count += 1
        elapsed = time.perf_counter_ns() - start
        if elapsed >= seconds * 1e9:
            times = {"real_time": elapsed / count, "cpu_time": (time.process_time_ns() - cpu) / count}
            return {"name": "BM_invoke", "run_type": "iteration", "iterations": count, "time_unit": "ns", **times}


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("runtime", "delegate", "model", "version"):
        parser.add_argument(f"--{name}")
    for name in ("site", "input", "output"):
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--repetitions", type=int)
    parser.add_argument("--min-time", type=float)
    args = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy's idle threads would count as CPU time
    unpack(args.site)
    call, outputs = load(args)
    call()
    if args.output:
        for position, array in enumerate(outputs()):
            array.tofile(args.output[position])
        return
    repetition(call, args.min_time)
    print(json.dumps({"context": {}, "benchmarks": [repetition(call, args.min_time) for _ in range(args.repetitions)]}))


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
