"""Models, inputs and output checks, with the real compiler and runtime."""

import hashlib
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from ireebench_async.artifacts.toolchain import compiler_folder, runtime_folder
from ireebench_async.testbed.phone import write
from tests.helpers import MATMUL, QUICK, data, elementwise, web_server

LAVAPIPE = "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"


def count_compiles(run):
    return sum(event["text"].startswith("compiling") for event in run.events("note"))


def by_model(run, field):
    return {result["model"]: result[field] for result in run.results}


def test_the_default_suite_works_offline(lab, cli, own_cache):
    run = cli.sweep(*QUICK)
    outcomes = {result["model"]: (result["status"], result["verified"]) for result in run.results}
    assert outcomes == {
        "matmul": ("ok", True),
        "attention": ("ok", True),
        "convolution": ("ok", True),
        "all-MiniLM-L6-v2": ("skipped", None),
    }
    assert "cannot be downloaded" in run.stdout


def test_minilm_from_hugging_face_matches_onnx_runtime(cli, online):
    model = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
    result = cli.sweep(model, "--dim=sequence_length=8", *QUICK, prefix=online, status=None).result
    if result["cause"] == "download":
        pytest.skip(result["error"])
    assert result["verification"] == "matches ONNX Runtime"
    assert any(arg.startswith("--input=1x8xi64") for arg in result["recipe"]["args"])


def test_a_module_is_compiled_again_only_when_content_or_flags_change(cli, own_cache):
    model = elementwise("f")
    flags = [*QUICK, "--no-verify", "--driver=local-sync", "--driver=local-task"]
    assert count_compiles(cli.sweep(model, *flags)) == 1
    model.touch()
    assert count_compiles(cli.sweep(model, *flags)) == 0
    other_cpu = "--compile-flag=--iree-llvmcpu-target-cpu=generic"
    assert count_compiles(cli.sweep(model, *flags, other_cpu)) == 1
    assert count_compiles(cli.sweep(elementwise("f", "mulf"), *flags)) == 1


def test_a_broken_model_costs_only_its_own_cases(cli):
    Path("bad model's.mlir").write_text("func.func @f( {")
    run = cli.sweep("bad model's.mlir", MATMUL, *QUICK, status=1)
    bad, good = sorted(run.results, key=lambda result: result["model"])
    assert good["status"] == "ok"
    assert bad["latency_ns"] is None
    assert "s.mlir:1:" in bad["error"]
    log = Path(bad["error"].rpartition(": ")[2])
    assert "iree-compile" in log.read_text().splitlines()[0]


def test_the_users_own_build_supplies_compiler_and_tools(cli, tmp_path):
    programs = [compiler_folder() / "iree-compile", runtime_folder() / "iree-benchmark-module"]
    for real in programs:
        script = f'#!/bin/sh\necho {real.name} >>{tmp_path}/used\nexec {real} "$@"\n'
        write(Path("my build/tools", real.name), script, 0o755)
    assert cli.sweep(elementwise("f"), "--iree-build", "my build", *QUICK).result["verified"]
    assert set(Path("used").read_text().split()) == {"iree-compile", "iree-benchmark-module"}


def test_downloads_are_checked_and_cached(cli, tmp_path):
    to_bytecode = [compiler_folder() / "iree-opt", "--emit-bytecode"]
    subprocess.run([*to_bytecode, elementwise("f"), "-o", "f.mlirbc"], check=True)
    checksum = hashlib.sha256(Path("f.mlirbc").read_bytes()).hexdigest()
    with web_server(tmp_path) as url:
        mismatched = cli.sweep(f"{url}/f.mlirbc#sha256={'0' * 64}", *QUICK, status=1).result
        assert checksum in mismatched["error"]
        missing = cli.sweep(f"{url}/g.mlirbc", *QUICK, status=1).result
        assert "HTTP 404" in missing["error"]
        cli.sweep(f"{url}/f.mlirbc#sha256={checksum}", *QUICK)
    assert cli.sweep(f"{url}/f.mlirbc#sha256={checksum}", *QUICK).result["verified"]


DYNAMIC_GRAPH = """
<ir_version: 8, opset_import: ["": 13]>
g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }
"""
WITH_A_PARAMETER = """
util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = util.global.load @w : tensor<4xf32>
  %r = arith.addf %x, %w : tensor<4xf32>
  return %r : tensor<4xf32>
}
"""
SUITE = """
drivers = "local-sync"

[[models]]
source = "net.onnx"
dims = { n = 5 }

[[models]]
source = "p.mlir"
parameters = ["model=w.irpa"]
inputs = ["@x.npy"]
expected_outputs = ["4xf32=2 3 4 5"]

[[models]]
name = "elsewhere"
source = "p.mlir"
devices = ["pixel*"]
optional = true
"""


def test_a_suite_with_dynamic_dimensions_external_weights_and_parameters(cli):
    write(Path("s/suite.toml"), SUITE)
    write(Path("s/p.mlir"), WITH_A_PARAMETER)
    np.save("s/x.npy", np.arange(4, dtype=np.float32))
    # A splat, because in IREE 3.14 `--data` fails to write anything but zeros.
    create = [runtime_folder() / "iree-create-parameters", "--splat=w=4xf32=2", "--output=s/w.irpa"]
    subprocess.run(create, check=True, capture_output=True)
    net = onnx.parser.parse_model(DYNAMIC_GRAPH)
    weights = onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32) * 3, "w")
    net.graph.initializer.append(weights)
    onnx.save(net, "s/net.onnx", save_as_external_data=True, location="weights")

    run = cli.sweep("s/suite.toml", *QUICK)
    assert by_model(run, "verification") == {
        "net": "matches ONNX Runtime",
        "p": "matches the expected output",
    }
    assert "--input=5x64xf32" in " ".join(by_model(run, "recipe")["net"]["args"])


def ran_a_check(run):
    return "EXEC @f" in json.dumps(run.events("output"))


def test_a_wrong_answer_has_no_latency_and_a_right_one_is_remembered(cli):
    flags = [elementwise("f"), *QUICK, "--input=64xf32=1", "--input=64xf32=2"]
    wrong = cli.sweep(*flags, "--expected-output=64xf32=4", status=1).result
    assert wrong["verified"] is False
    assert wrong["latency_ns"] is None
    assert "is 3, not 4" in wrong["error"]

    first = cli.sweep(*flags, "--expected-output=64xf32=3")
    assert ran_a_check(first)
    assert first.result["verified"] is True
    second = cli.sweep(*flags, "--expected-output=64xf32=3")
    assert not ran_a_check(second)
    assert second.result["verified"] is True


def test_the_adreno_build_is_caught_computing_nonsense_on_lavapipe(cli, needs):
    needs(LAVAPIPE)
    flags = [*QUICK, "--driver=vulkan", "--compile-flag=--iree-vulkan-target=adreno"]
    result = cli.sweep(data("models/pretrainedResnet.onnx"), *flags, status=1).result
    assert result["verified"] is False


CPU = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
READY_MODULES = {
    "fits": [*CPU, "--iree-llvmcpu-target-cpu=generic"],
    "foreign": [
        *CPU,
        "--iree-llvmcpu-target-triple=riscv64",
        "--iree-llvmcpu-target-cpu=generic-rv64",
        "--iree-llvmcpu-target-abi=lp64d",
        "--iree-llvmcpu-target-cpu-features=+m,+f,+d",
    ],
    "extinct": [*CPU, "--iree-llvmcpu-target-triple=x86_64", "--iree-llvmcpu-target-cpu=bdver2"],
    "gpu": ["--iree-hal-target-device=metal", "--iree-metal-compile-to-metallib=false"],
}


def test_ready_modules_run_only_where_they_fit(cli):
    suite = ""
    for name, flags in READY_MODULES.items():
        compiler = compiler_folder() / "iree-compile"
        subprocess.run([compiler, elementwise("f"), *flags, "-o", f"{name}.vmfb"], check=True)
        suite += f'[[models]]\nsource = "{name}.vmfb"\n'
    suite += '[[models]]\nname = "huge"\nsource = "fits.vmfb"\nmemory_mb = 99999999\n'
    Path("s.toml").write_text(suite)

    planned = cli("s.toml", "--dry-run", "--json").json
    skips = {row["case"].partition("/")[0]: row["skip"] for row in planned}
    assert skips["fits"] is None
    assert "riscv64" in skips["foreign"]
    assert "xop" in skips["extinct"]
    assert "no GPU for metal" in skips["gpu"]
    assert "of memory" in skips["huge"]
    assert by_model(cli.sweep("s.toml", *QUICK, status=1), "error") == skips
