"""Models, inputs and output checks, with the real compiler and runtime."""

import hashlib
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.tensors import difference, parse_value
from ireebench_async.artifacts.toolchain import compiler_folder, runtime_folder
from ireebench_async.testbed.phone import write
from tests.helpers import MATMUL, QUICK, data, elementwise, web_server

LAVAPIPE = "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"


def compiles(run):
    return [event["text"] for event in run.events("note") if event["text"].startswith("compiling")]


def test_the_default_suite_works_offline(lab, cli, own_cache):
    run = cli.sweep(*QUICK)
    assert {r["model"]: (r["status"], r["verified"]) for r in run.results} == {
        "matmul": ("ok", True),
        "attention": ("ok", True),
        "convolution": ("ok", True),
        "all-MiniLM-L6-v2": ("skipped", None),
    }
    assert "cannot be downloaded" in run.stdout


def test_minilm_from_hugging_face_matches_onnx_runtime(cli, online):
    result = cli.sweep(
        "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
        "--dim=sequence_length=8",
        *QUICK,
        prefix=online,
        status=None,
    ).result
    if result["cause"] == "download":
        pytest.skip(result["error"])
    assert result["verification"] == "matches ONNX Runtime"
    assert any(arg.startswith("--input=1x8xi64") for arg in result["recipe"]["args"])


def test_a_module_is_compiled_again_only_when_content_or_flags_change(cli, own_cache):
    model, flags = (
        elementwise("f"),
        [*QUICK, "--no-verify", "--driver=local-sync", "--driver=local-task"],
    )
    assert len(compiles(cli.sweep(model, *flags))) == 1
    model.touch()
    assert compiles(cli.sweep(model, *flags)) == []
    assert (
        len(compiles(cli.sweep(model, *flags, "--compile-flag=--iree-llvmcpu-target-cpu=generic")))
        == 1
    )
    assert len(compiles(cli.sweep(elementwise("f", "mulf"), *flags))) == 1


def test_a_broken_model_costs_only_its_own_cases(cli):
    Path("bad model's.mlir").write_text("func.func @f( {")
    run = cli.sweep("bad model's.mlir", MATMUL, *QUICK, status=1)
    bad, good = sorted(run.results, key=lambda result: result["model"])
    assert good["status"] == "ok" and bad["latency_ns"] is None and "s.mlir:1:" in bad["error"]
    assert "iree-compile" in Path(bad["error"].rpartition(": ")[2]).read_text().splitlines()[0]


def test_the_users_own_build_supplies_compiler_and_tools(cli, tmp_path):
    for name, real in (
        ("iree-compile", compiler_folder()),
        ("iree-benchmark-module", runtime_folder()),
    ):
        write(
            Path("my build/tools", name),
            f'#!/bin/sh\necho {name} >>{tmp_path}/used\nexec {real / name} "$@"\n',
            0o755,
        )
    assert cli.sweep(elementwise("f"), "--iree-build", "my build", *QUICK).result["verified"]
    assert set(Path("used").read_text().split()) == {"iree-compile", "iree-benchmark-module"}


def test_downloads_are_checked_and_cached(cli, tmp_path):
    subprocess.run(
        [compiler_folder() / "iree-opt", elementwise("f"), "--emit-bytecode", "-o", "f.mlirbc"],
        check=True,
    )
    checksum = hashlib.sha256(Path("f.mlirbc").read_bytes()).hexdigest()
    with web_server(tmp_path) as url:
        assert (
            checksum
            in cli.sweep(f"{url}/f.mlirbc#sha256={'0' * 64}", *QUICK, status=1).result["error"]
        )
        assert "HTTP 404" in cli.sweep(f"{url}/g.mlirbc", *QUICK, status=1).result["error"]
        cli.sweep(f"{url}/f.mlirbc#sha256={checksum}", *QUICK)
    assert cli.sweep(f"{url}/f.mlirbc#sha256={checksum}", *QUICK).result["verified"]


def test_a_suite_with_dynamic_dimensions_external_weights_and_parameters(cli):
    graph = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> g (float[n, 64] x) => (float[n, 64] y) { y = MatMul(x, w) }'
    )
    graph.graph.initializer.append(
        onnx.numpy_helper.from_array(np.eye(64, dtype=np.float32) * 3, "w")
    )
    Path("s").mkdir()
    onnx.save(graph, "s/net.onnx", save_as_external_data=True, location="weights")
    Path("s/p.mlir").write_text(
        'util.global private @w = #flow.parameter.named<"model"::"w"> : tensor<4xf32>\n'
        "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n %w = util.global.load @w : tensor<4xf32>\n"
        " %r = arith.addf %x, %w : tensor<4xf32>\n return %r : tensor<4xf32>\n}"
    )
    # A splat, because in IREE 3.14 `--data` fails to write anything but zeros.
    create = [runtime_folder() / "iree-create-parameters", "--splat=w=4xf32=2", "--output=s/w.irpa"]
    subprocess.run(create, check=True, capture_output=True)
    np.save("s/x.npy", np.arange(4, dtype=np.float32))
    Path("s/suite.toml").write_text(
        'drivers = "local-sync"\n[[models]]\nsource = "net.onnx"\ndims = { n = 5 }\n'
        '[[models]]\nsource = "p.mlir"\nparameters = ["model=w.irpa"]\ninputs = ["@x.npy"]\nexpected_outputs = ["4xf32=2 3 4 5"]\n'
        '[[models]]\nname = "elsewhere"\nsource = "p.mlir"\ndevices = ["pixel*"]\n'
    )
    results = {result["model"]: result for result in cli.sweep("s/suite.toml", *QUICK).results}
    assert {name: result["verification"] for name, result in results.items()} == {
        "net": "matches ONNX Runtime",
        "p": "matches the expected output",
    }
    assert "--input=5x64xf32" in " ".join(results["net"]["recipe"]["args"])


def test_a_wrong_answer_has_no_latency_and_a_right_one_is_remembered(cli):
    flags = [elementwise("f"), *QUICK, "--input=64xf32=1", "--input=64xf32=2"]
    wrong = cli.sweep(*flags, "--expected-output=64xf32=4", status=1).result
    assert (wrong["verified"], wrong["latency_ns"]) == (False, None) and "is 3, not 4" in wrong[
        "error"
    ]
    runs = [cli.sweep(*flags, "--expected-output=64xf32=3") for _ in range(2)]
    assert [
        ("EXEC @f" in json.dumps(run.events("output")), run.result["verified"]) for run in runs
    ] == [
        (True, True),
        (False, True),
    ]


def test_the_adreno_build_is_caught_computing_nonsense_on_lavapipe(cli, needs):
    needs(LAVAPIPE)
    flags = [data("models/pretrainedResnet.onnx"), *QUICK, "--driver=vulkan"]
    assert (
        cli.sweep(*flags, "--compile-flag=--iree-vulkan-target=adreno", status=1).result["verified"]
        is False
    )


def test_ready_modules_run_only_where_they_fit(cli):
    cpu = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
    builds = {
        "fits": [*cpu, "--iree-llvmcpu-target-cpu=generic"],
        "foreign": [
            *cpu,
            "--iree-llvmcpu-target-triple=riscv64",
            "--iree-llvmcpu-target-cpu=generic-rv64",
            "--iree-llvmcpu-target-abi=lp64d",
            "--iree-llvmcpu-target-cpu-features=+m,+f,+d",
        ],
        "extinct": [
            *cpu,
            "--iree-llvmcpu-target-triple=x86_64",
            "--iree-llvmcpu-target-cpu=bdver2",
        ],
        "gpu": ["--iree-hal-target-device=metal", "--iree-metal-compile-to-metallib=false"],
    }
    for name, flags in builds.items():
        subprocess.run(
            [compiler_folder() / "iree-compile", elementwise("f"), *flags, "-o", f"{name}.vmfb"],
            check=True,
        )
    Path("s.toml").write_text(
        "".join(f'[[models]]\nsource = "{n}.vmfb"\n' for n in builds)
        + '[[models]]\nname = "huge"\nsource = "fits.vmfb"\nmemory_mb = 99999999\n'
    )
    skips = {
        row["case"].partition("/")[0]: row["skip"]
        for row in cli("s.toml", "--dry-run", "--json").json
    }
    assert skips["fits"] is None and "riscv64" in skips["foreign"] and "xop" in skips["extinct"]
    assert "no GPU for metal" in skips["gpu"] and "of memory" in skips["huge"]
    assert {
        result["model"]: result["error"] for result in cli.sweep("s.toml", *QUICK).results
    } == skips


@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=1, max_size=30), st.data())
def test_tolerances_follow_the_type(values, draw):
    expected = parse_value(f"{len(values)}xf32=" + " ".join(map(repr, values)))
    assert expected.tolist() == values
    assert difference((expected * np.float32(1.0005)).tobytes(), "f32", expected) is None
    broken = expected.copy()
    broken[draw.draw(st.integers(0, len(values) - 1))] = draw.draw(st.sampled_from([np.nan, 2e4]))
    assert "1 of" in difference(broken.tobytes(), "f32", expected)


def test_half_precision_and_quantized_outputs_get_more_room_and_integers_none():
    ones = np.ones(4, np.float32)
    assert difference((ones * 1.01).tobytes(), "f32", ones) and not difference(
        (ones * 1.01).astype(np.float16).tobytes(), "f16", ones
    )
    bytes_ = np.array([200, 3], np.uint8)
    assert difference((bytes_ + 1).tobytes(), "i8", bytes_) and not difference(
        (bytes_ + 1).tobytes(), "i8", bytes_, quantized=True
    )
