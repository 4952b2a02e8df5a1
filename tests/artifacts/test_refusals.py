"""Models and settings that would give a wrong number, and files as people really have them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from ireebench_async.artifacts.formats.onnx.reading import describe
from ireebench_async.artifacts.tensors import difference
from ireebench_async.core.errors import CaseError
from ireebench_async.core.paths import check_names
from tests.helpers import QUICK, STAND_IN, elementwise, modules

NAN = float("nan")
INF = float("inf")
DYNAMIC = """<ir_version: 8, opset_import: ["": 17]>
net (float[batch, 4] x) => (float[batch, 4] y) { y = Add(x, w) }"""


@pytest.mark.parametrize("expected", [NAN, INF, -INF, 1.0])
@pytest.mark.parametrize("actual", [NAN, INF, -INF, 1.0])
def test_values_that_are_not_finite_match_in_kind_and_sign(actual, expected):
    found = difference(np.float32([actual, 2]).tobytes(), "f32", np.float32([expected, 2]))
    assert (found is None) == (str(actual) == str(expected))


def test_nan_is_never_verified(cli):
    zeros = [elementwise("f", "divf"), *QUICK, "--input=64xf32=0", "--input=64xf32=0"]
    assert cli.sweep(*zeros, "--expected-output=64xf32=inf", status=1).result["verified"] is False
    unchecked = cli.sweep(*zeros).result
    assert unchecked["verified"] is None
    assert "only NaN" in unchecked["verification"]


def net(location=None, *, in_attribute=False):
    model = onnx.parser.parse_model(DYNAMIC)
    weight = onnx.numpy_helper.from_array(np.ones(4, np.float32), "w")
    if location:
        onnx.external_data_helper.set_external_data(weight, location)
        weight.ClearField("raw_data")
    if in_attribute:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weight))
    else:
        model.graph.initializer.append(weight)
    Path("net.onnx").write_bytes(model.SerializeToString())
    return "net.onnx"


@pytest.mark.parametrize("name", ["../w", "a/../../w", "/etc/passwd", "..\\w", "", "a\0"])
def test_a_name_may_not_leave_its_folder(name):
    check_names(["w", "a/w", "./w", "..w"], "m")
    with pytest.raises(CaseError, match="outside its own folder"):
        check_names([name], "m")


def test_a_weight_file_is_found_in_any_tensor():
    assert describe(net("../w", in_attribute=True)).external_files == ("../w",)


def test_a_model_that_names_a_file_outside_its_folder_is_refused(cli):
    Path("outside.bin").write_bytes(bytes(16))
    Path("models").mkdir()
    os.rename(net("../outside.bin"), "models/net.onnx")
    run = cli.sweep("models/net.onnx", *QUICK, "--runtime=onnxruntime", "--runtime=iree", status=1)
    assert all("outside its own folder" in result["error"] for result in run.results)
    assert not list(Path().glob("work/**/outside.bin"))


def test_a_dimension_is_for_the_models_that_have_it_and_one_must(cli):
    static = elementwise("f")
    assert "All their sizes are fixed" in cli(static, "--dim=batch=2", status=2).stderr
    assert "Did you mean 'batch'" in cli(static, net(), "--dim=bacth=2", status=2).stderr
    planned = cli(static, net(), "--dim=batch=2,4", "--dry-run", "--json").json
    assert [row["case"].rpartition("/")[2] for row in planned] == ["big", "batch=2", "batch=4"]


def test_a_dry_run_foresees_what_can_be_known(lab, cli):
    lab.add_phone(tools=STAND_IN)
    dry = [*cli.devices, "--dry-run", "--json"]
    (conflict,) = cli(net(), "--dim=batch=2", "--input=3x4xf32=0", *dry, status=1).json
    assert "disagrees with --dim batch=2" in conflict["error"]
    planned = cli(net(), "--runtime=iree", "--runtime=onnxruntime", *dry)
    assert [(row["skip"] or "")[:16] for row in planned.json] == ["", "it has no Python"]
    assert "compiling" not in planned.stderr
    (function,) = cli(*modules(), "--function=mian", *dry, status=1).json
    assert "Did you mean 'main'" in function["error"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_mlir_with_a_byte_order_mark(cli, encoding):
    model = elementwise("f")
    model.write_text(model.read_text(), encoding=encoding, newline="\r\n")
    assert cli.sweep(model, *QUICK).result["verified"]


def test_a_git_lfs_pointer_is_named(cli):
    pointers = ["a.onnx", "b.tflite", "c.vmfb", "d.mlir"]
    for name in pointers:
        Path(name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n")
    errors = [result["error"] for result in cli.sweep(*pointers, *QUICK, status=1).results]
    assert len(errors) == 4
    assert all("git lfs pull" in error for error in errors)


def test_a_module_that_calls_another_is_refused_with_that_ones_name(cli):
    kind = "(tensor<4xf32>) -> tensor<4xf32>"
    Path("m.mlir").write_text(f"""func.func private @decoder.step{kind}
      func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {{
        %y = func.call @decoder.step(%x) : {kind}
        return %y : tensor<4xf32> }}""")
    result = cli.sweep("m.mlir", *QUICK, status=1).result
    assert result["cause"] == "import"
    assert "cannot find the module 'decoder'" in result["error"]
