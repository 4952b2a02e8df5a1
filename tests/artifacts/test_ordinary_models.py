"""Whole runs of ordinary models, on the real compiler and runtimes."""

import csv
import hashlib
import io
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from ireebench_async.artifacts.compiler_errors import describe_failure
from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.support.process import Completed
from ireebench_async.testbed.phone import write
from tests.helpers import QUICK, data, elementwise
from tests.small_graphs import (
    Lite,
    lite_convolution,
    lite_signatures,
    mlir_text,
    onnx_graph,
    weights,
)

BOTH = ["--runtime=iree", "--runtime=litert"]
ROWS = "(float[n, 8] x) => (float[n, 4] y) { y = MatMul(x, w) }"


def types(result):
    return [each["type"] for each in result["inputs"]]


def test_tflite_is_timed_at_the_size_that_was_asked_for_in_both_runtimes(cli):
    run = cli.sweep(lite_convolution(), "--dim=?=64", *BOTH, *QUICK)
    assert [(types(each), each["verified"]) for each in run.results] == [
        (["1x64x64x3xf32"], True)
    ] * 2


def test_the_chosen_signature_is_fed_checked_and_timed(cli):
    model = lite_signatures()
    for result in cli.sweep(model, *BOTH, *QUICK, status=1).results:
        assert "several functions (prefill, decode). Choose one with --function" in result["error"]
    run = cli.sweep(model, "--function=decode", *BOTH, *QUICK)
    assert [(types(each), each["verified"]) for each in run.results] == [(["1x1x8xf32"], True)] * 2


def test_torch_mlir_and_a_name_with_spaces_are_verified_and_shown_as_weaker(cli):
    kind = "!torch.vtensor<[?,8],f32>"
    body = f"%y = torch.aten.tanh %x : {kind} -> {kind}\nreturn %y : {kind}"
    model = mlir_text(f'func.func @"first (of two) stage"(%x: {kind}) -> {kind} {{ {body} }}')
    run = cli.sweep(model, *QUICK)
    assert (run.result["verified"], run.result["check"]) == (True, "weaker")
    cli("report", run.folder, "--markdown=r.md", "--html=r.html")
    shown = [run.stdout, run.stderr, cli("export", run.folder).stdout]
    for text in [*shown, Path("r.md").read_text(), Path("r.html").read_text()]:
        assert "weaker" in text


def test_a_model_that_its_own_runtime_cannot_load_is_not_verified(cli):
    graph = "(bfloat16[4] x) => (bfloat16[4] y) { y = Tanh(x) }"
    result = cli.sweep(onnx_graph(graph), *QUICK).result
    assert (result["verified"], result["check"]) == (None, "weaker")
    assert "ONNX Runtime cannot run the model" in result["notes"][0]


def test_random_outputs_are_timed_and_a_suite_can_turn_a_check_off(cli):
    onnx_graph("(float[9] x) => (float[9] y) { n = RandomNormalLike(x)  y = Add(x, n) }")
    elementwise("f")
    suite = """models = [
      {source = "net.onnx", runtimes = ["iree", "onnxruntime"]},
      {source = "f.mlir", verify = false},
    ]"""
    Path("s.toml").write_text(suite)
    results = cli.sweep("s.toml", *QUICK).results
    assert [each["verified"] for each in results] == [None] * 3
    assert sum("its outputs are random" in each["verification"] for each in results) == 2


def test_onnx_runtime_times_outputs_whose_length_is_random(cli):
    graph = """(float[999] x) => (int64[1, n] y) {
      noise = RandomNormalLike(x)  above = Greater(noise, x)  y = NonZero(above) }"""
    result = cli.sweep(onnx_graph(graph), "--runtime=onnxruntime", *QUICK).result
    assert (result["status"], result["verified"]) == ("ok", None)


OBJECTS = {
    "words": """(string[2] x) => (int64[2] y) {
      y = ai.onnx.ml.LabelEncoder<keys_strings=["a"], values_int64s=[1]>(x) }""",
    "parts": "(float[4, 8] x) => (seq(float[1, 8]) y) { y = SplitToSequence(x) }",
    "whole": "(seq(float[1, 8]) x) => (float[n, 8] y) { y = ConcatFromSequence<axis=0>(x) }",
}


def test_strings_and_sequences_are_named_for_iree_and_run_in_onnx_runtime(cli):
    models = [onnx_graph(graph, f"{name}.onnx") for name, graph in OBJECTS.items()]
    run = cli.sweep(*models, "--runtime=iree", "--runtime=onnxruntime", *QUICK, status=1)
    errors = {(each["model"], each["runtime"]): each["error"] for each in run.results}
    assert [errors[name, "onnxruntime"] for name in OBJECTS] == [None] * 3
    assert "its input 'x' has the type 2xstring" in errors["words", "iree"]
    assert "its output 'y' has the type sequence<1x8xf32>" in errors["parts", "iree"]


def test_a_crash_of_the_compiler_is_called_one():
    stack = b"""Please report issues to https://example and include the crash backtrace.
 #0 0x7f40 llvm::sys::PrintStackTrace(llvm::raw_ostream&, int) Signals.cpp:0:0
 #3 0x7f40 (/lib/libc.so.6+0x3c050)
 #4 0x7f40 mlir::iree_compiler::decideFusableLinalgOps(mlir::Region&)
 #9 0x7f40 mlir::failableParallelForEach<error>()"""
    assert describe_failure(Completed(139, b"", stack)) == (
        "iree-compile crashed, which is a bug in IREE "
        "(it was killed by SIGSEGV, in decideFusableLinalgOps)"
    )
    target = b'm:1: error: failed to translate #hal.executable.target<"llvm-cpu", {"+avx,+sse"}>'
    assert "avx" not in describe_failure(Completed(1, b"", target))


def int8_weights(*shape):
    return (weights(*shape) * 127).astype(np.int8)


def dynamic_onnx(flaw=None):
    w = int8_weights(64, 32)
    if flaw == "weight":
        w[3, 5] = -127 * np.sign(w[3, 5])
    activation = "Abs" if flaw == "operator" else "Relu"
    layer = """q#, s#, z# = DynamicQuantizeLinear(in#)  m# = MatMulInteger(q#, w#, z#)
      c# = Cast<to=1>(m#)  k# = Mul(s#, scale)  out# = Mul(c#, k#)"""
    layers = f"{layer.replace('#', '1')}  in2 = {activation}(out1)  {layer.replace('#', '2')}"
    graph = f"(float[16, 64] in1) => (float[16, 8] out2) {{ {layers} }}"
    return onnx_graph(graph, f"{flaw}.onnx", w1=w, w2=int8_weights(32, 8), scale=np.float32(0.01))


def static_onnx(flaw=None):
    w = int8_weights(64, 32)
    if flaw == "weight":
        w[3, 5] = -127 * np.sign(w[3, 5])
    graph = f"""(float[16, 64] x) => (float[16, 32] y) {{
      q = QuantizeLinear(x, fine, zero)  d = DequantizeLinear(q, fine, zero)
      f = DequantizeLinear(w, fine, zero)  m = MatMul(d, f)
      a = {"Abs" if flaw == "operator" else "Relu"}(m)
      r = QuantizeLinear(a, coarse, zero)  y = DequantizeLinear(r, coarse, zero) }}"""
    scales = {"fine": np.float32(0.008), "coarse": np.float32(0.1), "zero": np.int8(0)}
    return onnx_graph(graph, f"{flaw}.onnx", w=w, **scales)


def lite_dense(flaw, *, is_hybrid):
    w = int8_weights(32, 64)
    if flaw == "weight":
        w[5, 3] = -127 * np.sign(w[5, 3])
    net = Lite().signature("main")
    x = net.input("x", [16, 64])
    result = net.tensor([16, 32])
    activation = {"fusedActivationFunction": 0 if flaw == "operator" else 1}
    constants = [net.constant(w, scale=0.008), -1]
    if is_hybrid:
        net.op("FULLY_CONNECTED", [x, *constants], result, "FullyConnectedOptions", **activation)
    else:
        quantized = net.op("QUANTIZE", [x], net.tensor([16, 64], "INT8", scale=0.008))
        inner = net.tensor([16, 32], "INT8", scale=0.1)
        net.op(
            "FULLY_CONNECTED", [quantized, *constants], inner, "FullyConnectedOptions", **activation
        )
        net.op("DEQUANTIZE", [inner], result)
    net.returns(result)
    return net.save(f"{flaw}.tflite")


QUANTIZED = {
    "dynamic onnx": dynamic_onnx,
    "static onnx": static_onnx,
    "hybrid tflite": lambda flaw: lite_dense(flaw, is_hybrid=True),
    "int8 tflite": lambda flaw: lite_dense(flaw, is_hybrid=False),
}


@pytest.mark.parametrize("kind", QUANTIZED)
def test_a_quantized_model_is_verified_and_a_wrong_weight_or_operator_is_caught(cli, kind):
    make = QUANTIZED[kind]
    flawed = cli("compile", make("weight"), make("operator"), "--json").json
    right = cli.sweep(make(None), *QUICK).result
    assert (right["verified"], right["check"]) == (True, "independent")
    for row in flawed:  # a compiler that makes the flawed module of the right model
        real = compiler_folder() / "iree-compile"
        script = f"""#!/bin/sh
            [ $1 != --version ] || exec {real} $1
            for last; do :; done
            cp {row["module"]} $last"""
        write(Path(row["model"], "iree-compile"), script, 0o755)
        wrong = cli.sweep(make(None), f"--iree-build={row['model']}", *QUICK, status=1).result
        assert wrong["cause"] == "wrong_output"


@pytest.mark.parametrize(
    "name", ["model_ToyCar_quant_fullint.tflite", "kws_ref_model_float32.tflite", "dynq_mlp.onnx"]
)
def test_real_quantized_models_are_verified(cli, name):
    assert cli.sweep(data(f"ordinary-models/{name}"), *QUICK).result["verified"] is True


def test_each_size_is_a_case_in_a_table_of_shapes(cli):
    model = onnx_graph(ROWS, w=weights(8, 4))
    run = cli.sweep(
        model, "--dim=n=128,16", "--static", "--runtime=iree", "--runtime=onnxruntime", *QUICK
    )
    results = {each["case"]: each for each in run.results}
    static = [results[f"net/iree/default/local-task/big/n={n}/static"] for n in (16, 128)]
    assert [types(each) for each in static] == [["16x8xf32"], ["128x8xf32"]]
    assert all(each["verified"] and each["model"] == "net" for each in run.results)
    assert static[1]["items_per_s"] == pytest.approx(128e9 / static[1]["latency_ns"]["median"])
    _, header, *rows = run.stdout.partition("net on local, by shape")[2].splitlines()[:4]
    assert header.split()[1:] == [
        "iree/default/local-task/big/static",
        "onnxruntime/default/cpu/big",
    ]
    assert [(row.split()[0], row.count("items/s")) for row in rows] == [("n=16", 2), ("n=128", 2)]

    modules = [each["recipe"]["bundles"]["module"] for each in static]
    assert modules[0] != modules[1]
    replayed = cli("replay", run.folder, static[0]["case"], "--json").json[0]
    assert (replayed["shape"], replayed["inputs"]) == ("n=16", static[0]["inputs"])


@pytest.mark.parametrize("kind", ["tensor<?x8xf32>", "!torch.vtensor<[?,8],f32>"])
def test_static_mlir_is_compiled_for_its_sizes(cli, kind):
    tanh = f"torch.aten.tanh %x : {kind} -> {kind}" if "torch" in kind else f"math.tanh %x : {kind}"
    model = mlir_text(
        f"func.func @main(%x: {kind}) -> {kind} {{ %y = {tanh}\nreturn %y : {kind} }}"
    )
    result = cli.sweep(model, "--dim=?=24", "--static", "--dispatches", *QUICK).result
    assert result["verified"]
    assert "192" in result["dispatches"][0]["name"] or "24x8" in result["dispatches"][0]["name"]


def test_a_result_says_what_produced_it_in_the_terminal_the_csv_and_the_history(cli):
    model = onnx_graph(ROWS, w=weights(8, 4))
    run = cli.sweep(model, "--name=mine", "--compile-flag=--iree-opt-level=O1", *QUICK)
    result = run.result
    built_with = result["built_with"]
    assert result["inputs"] == [{"name": "x", "type": "1x8xf32"}]
    assert result["notes"] == ["Assumed sizes: n=1"]
    assert built_with["model_sha256"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert "--iree-opt-level=O1" in built_with["flags"]
    (row,) = csv.DictReader(io.StringIO(cli("export", run.folder).stdout))
    for text in (run.stdout, str(row), cli("history", "show", "mine").stdout):
        assert all(word in text for word in ("x 1x8xf32", "n=1", built_with["compiler"]))
    (point,) = cli("history", "show", "mine", "--json").json[0]["points"]
    assert all(point[field] == result[field] for field in ("inputs", "built_with", "notes"))


def test_the_users_input_is_converted_and_a_wrong_one_costs_no_compile(cli, own_cache):
    model = onnx_graph("(float[2, 2] x) => (float[2, 2] y) { y = Neg(x) }")
    np.save("wrong.npy", np.zeros(3))
    refused = cli.sweep(model, "--input=x=@wrong.npy", *QUICK, status=1)
    assert "wrong.npy has the shape 3" in refused.result["error"]
    assert "compiling" not in refused.stderr
    np.save("x.npy", np.asfortranarray([[1, 2], [3, 4]]).astype(">f8"))
    assert cli.sweep(
        model, "--input=@x.npy", "--expected-output=2x2xf32=-1 -2 -3 -4", *QUICK
    ).result["verified"]


def test_inspect(cli):
    (function,) = cli("inspect", onnx_graph(ROWS, w=weights(8, 4)), "--dim=n=5", "--json").json[
        "functions"
    ]
    assert [(each["name"], each["type"]) for each in function["inputs"]] == [("x", "?x8xf32")]
    assert (function["dynamic"], function["feed"][0]["type"]) == (["n"], "5x8xf32")
    shown = cli("inspect", lite_signatures()).stdout
    assert all(word in shown for word in ("function prefill", "function decode", "1x64x8xf32"))
    Path("broken.onnx").write_text("no")
    assert "cannot read" in cli("inspect", "broken.onnx", status=2).stderr


def test_only_chooses_models_and_cases_in_each_command(cli):
    for name in ("bert", "bart"):
        elementwise(name)
    Path("s.toml").write_text(
        'drivers = ["local-task", "local-sync"]\nmodels = ["bert.mlir", "bart.mlir"]'
    )

    def planned(*arguments):
        return [row["case"] for row in cli(*arguments, "s.toml", "--dry-run", "--json").json]

    assert len(planned("--only=bert")) == 2
    assert planned("nightly", "--only=ba*/local-sync/*") == ["bart/iree/default/local-sync/big"]
    assert len(planned("ab", "--only=bert/iree/default/local-task", "--only=bart")) == 6
    assert [row["model"] for row in cli("compile", "s.toml", "--only=bart", "--json").json] == [
        "bart"
    ]
    assert "Did you mean 'bert'" in cli("s.toml", "--only=berd", status=2).stderr
    assert "--only *cuda* matches no case" in cli.sweep("s.toml", "--only=*cuda*", status=1).stdout
    assert "matches no case" in cli("s.toml", "--only=*cuda*", "--dry-run", status=1).stderr


def test_a_model_of_doubles_keeps_them(cli):
    text = """<ir_version: 8, opset_import: ["": 17]>
        main (double[4] x) => (double[4] y) { y = Mul(x, x) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    result = cli.sweep("m.onnx", *QUICK).result
    assert result["verification"] == "matches ONNX Runtime"
    assert result["inputs"] == [{"name": "x", "type": "4xf64"}]
