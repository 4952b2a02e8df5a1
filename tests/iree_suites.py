"""Small suites in IREE's formats."""

import json
from pathlib import Path

from ireebench_async.testbed.phone import write

CPU_FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
SCALING = """module @scaling {
  util.global private @weights = #flow.parameter.named<"model"::"weights"> : tensor<4xf32>
  func.func @scale(%x: tensor<4xf32>) -> tensor<4xf32> {
    %weights = util.global.load @weights : tensor<4xf32>
    %y = arith.mulf %x, %weights : tensor<4xf32>
    return %y : tensor<4xf32>
  }
}"""
PIPELINE = """module @pipeline {
  func.func private @scaling.scale(tensor<4xf32>) -> tensor<4xf32>
  func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = func.call @scaling.scale(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %z = func.call @scaling.scale(%y) : (tensor<4xf32>) -> tensor<4xf32>
    return %z : tensor<4xf32>
  }
}"""


def save(path, document):
    write(Path(path), json.dumps(document))
    return path


def benchmark(**keys):
    return {
        "type": "benchmark",
        "markers": ["cpu"],
        "modules": ["m/modules/scaling"],
        "weights": [{"type": "random", "scope": "model", "module": "m/modules/scaling", "seed": 1}],
        "inputs": [{"value": "4xf32"}],
        "run_args": ["--device=local-task", "--function=scale"],
    } | keys


def torch_models(folder="suite", **tests):
    """Each keyword is a file of the model `m`."""
    for name, text in (("scaling", SCALING), ("pipeline", PIPELINE)):
        write(Path(folder, f"{name}.mlir"), text)
        save(
            f"{folder}/m/modules/{name}.json", {"mlir": f"{name}.mlir", "compiler_flags": CPU_FLAGS}
        )
    for name, document in tests.items():
        save(f"{folder}/m/{name}.json", document)
    return folder
