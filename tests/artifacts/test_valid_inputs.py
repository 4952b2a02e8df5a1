"""What each kind of ordinary model is fed. The jobs run in this process, for speed."""

from pathlib import Path
from pkgutil import resolve_name

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.inputs.feeding import check_dim_names
from ireebench_async.artifacts.inputs.jobs import solve
from ireebench_async.artifacts.inputs.sizes import Dimensions, value_of
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tensors import numpy_type, seeded
from ireebench_async.core.case import Model
from ireebench_async.core.errors import CaseError
from tests.small_graphs import Lite, lite_convolution, mlir_text, onnx_graph, weights


class Fed(dict):
    """Arrays by name."""

    def __init__(self, path, *specs, function=None, **dims):
        model_format = format_of(Model(name="m", source=str(path)))
        describe = resolve_name(f"{type(model_format).__module__}.reading:describe")
        self.description = describe(str(path))
        function = function or next(iter(self.description.functions))
        self.solution = solve(
            msgspec.to_builtins(self.description.functions[function]),
            dims,
            list(specs),
            model_format.has_signless_integers,
            model_format.examiner,
            {"path": str(path), "function": function},
        )
        for each in self.solution.inputs:
            if each.slot.is_numeric and each.slot.shape is not None:
                array = np.fromfile(f"{each.position}.bin", numpy_type(each.slot.dtype))
                self[each.name] = array.reshape(each.shape)
        self.shapes = [each.shape for each in self.solution.inputs]
        self.notes = " ".join(self.solution.notes)


CONVOLUTION = "(float[b, c, h, w] x) => (float[b, 4, p, q] y) { y = Conv(x, k) }"
CLASSIFIER = """(float[?, ?, ?, ?] x) => (float[?, 10] y) {
  c = Conv(x, k)  f = Flatten(c)  y = MatMul(f, w) }"""
ATTENTION = """(float[b, s, 4] new, float[b, past, 4] cache, float[b, "past + s"] mask)
  => (float[b, t] y) {
  all = Concat<axis=1>(cache, new)  r = ReduceMean<axes=[2], keepdims=0>(all)  y = Mul(r, mask) }"""


@pytest.mark.parametrize(
    ("graph", "constants", "shapes"),
    [
        (CONVOLUTION, {"k": weights(4, 5, 3, 3)}, [(1, 5, 32, 32)]),
        (CLASSIFIER, {"k": weights(2, 1, 3, 3), "w": weights(2 * 26 * 26, 10)}, [(1, 1, 28, 28)]),
        (
            "(float[n, f] x) => (float[n, 4] y) { y = MatMul(x, w) }",
            {"w": weights(77, 4)},
            [(1, 77)],
        ),
        ("(float[n] x) => (float[n] y) { y = Add(x, w) }", {"w": weights(9)}, [(9,)]),
        (ATTENTION, {}, [(1, 32, 4), (1, 32, 4), (1, 64)]),
        (ATTENTION.replace('"past + s"', "total"), {}, [(1, 32, 4), (1, 32, 4), (1, 64)]),
        (
            "(float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = MatMul(a, b) }",
            {},
            [(1, 32), (32, 32)],
        ),
        (
            "(float[1, N] a, float[N, 4] b) => (float[1, 4] y) { y = MatMul(a, b) }",
            {},
            [(1, 32), (32, 4)],
        ),
        ("(float[-1, 8] x) => (float[-1, 8] y) { y = Tanh(x) }", {}, [(1, 8)]),
        (
            "(float[1, 0] a, float[1, 2] b) => (float[1, 2] y) { y = Concat<axis=1>(a, b) }",
            {},
            [(1, 0), (1, 2)],
        ),
    ],
    ids=[
        "channels",
        "flattened",
        "features",
        "broadcast",
        "formula",
        "sum",
        "unnamed",
        "shared",
        "negative",
        "empty",
    ],
)
def test_onnx_sizes(graph, constants, shapes):
    assert Fed(onnx_graph(graph, **constants)).shapes == shapes


def test_assumed_sizes_are_shown_and_the_users_are_not():
    fed = Fed(onnx_graph(CONVOLUTION, k=weights(4, 5, 3, 3)), h=9)
    assert fed.shapes == [(1, 5, 9, 32)]
    assert fed.notes == "Assumed sizes: b=1, c=5, w=32"


def test_sizes_that_cannot_be_are_refused_with_the_input_and_the_flag():
    with pytest.raises(ValueError, match=r"ONNX Runtime does not take x \(1x2x32x32xf32\).*--dim"):
        Fed(onnx_graph(CONVOLUTION, k=weights(4, 5, 3, 3)), c=2)


def test_tflite_sizes_come_from_the_signature_and_the_weights():
    assert Fed(lite_convolution()).shapes == [(1, 32, 32, 3)]
    assert Fed(lite_convolution(channels=-1), **{"?": 64}).shapes == [(1, 64, 64, 3)]
    assert Fed(lite_convolution(), **{"image:1": 7}).shapes == [(1, 7, 32, 3)]


LINALG = """func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>,
    %c: tensor<?x5xf32>) -> tensor<?x5xf32> {
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
    outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  return %r : tensor<?x5xf32> }"""
TORCH = """func.func @main(%input_ids: !torch.vtensor<[?],si64> {iree.abi.name = "ids"},
    %t: !torch.vtensor<[7,8],f32>, %x: !torch.vtensor<[?,?],f32>)
    -> (!torch.vtensor<[?,8],f32>, !torch.vtensor<[?,8],f32>) {
  %no = torch.constant.bool false
  %none = torch.constant.int -1
  %e = torch.aten.embedding %t, %input_ids, %none, %no, %no : !torch.vtensor<[7,8],f32>,
    !torch.vtensor<[?],si64>, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[?,8],f32>
  %l = torch.aten.log %x : !torch.vtensor<[?,?],f32> -> !torch.vtensor<[?,?],f32>
  %y = torch.aten.mm %l, %t : !torch.vtensor<[?,?],f32>, !torch.vtensor<[7,8],f32>
    -> !torch.vtensor<[?,8],f32>
  return %e, %y : !torch.vtensor<[?,8],f32>, !torch.vtensor<[?,8],f32> }"""
LOOP = """func.func @main(%n: tensor<i32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %end = tensor.extract %n[] : tensor<i32>
  %r = scf.for %i = %zero to %end step %one iter_args(%v = %x) -> tensor<4xf32> : i32 {
    %t = math.tanh %v : tensor<4xf32>
    scf.yield %t : tensor<4xf32> }
  return %r : tensor<4xf32> }"""


def test_mlir_sizes_follow_from_its_operators():
    assert Fed(mlir_text(LINALG)).shapes == [(1, 32), (32, 5), (1, 5)]
    assert Fed(mlir_text(LINALG), "a=3x6xf32=1").shapes == [(3, 6), (6, 5), (3, 5)]
    with pytest.raises(ValueError, match="'a:1' would be both 7 and 6"):
        Fed(mlir_text(LINALG), "3x6xf32=1", "7x5xf32=1")


def test_mlir_tables_logarithms_and_loops():
    fed = Fed(mlir_text(TORCH), **{"ids:0": 50})
    assert 0 < fed["ids"].max() < 7
    assert fed["x"].shape == (1, 7)
    assert fed["x"].min() > 0
    assert Fed(mlir_text(LOOP))["n"] == 32
    with pytest.raises(ValueError, match="a table of 7 entries"):
        Fed(mlir_text(TORCH), "ids=2xi64=1 7")


def test_ids_stay_in_their_table_and_valid_ones_keep_their_bytes():
    graph = """(int64[1, 16] input_ids, int64[1, 16] position_ids,
      uint8[1, 16] kinds, float[1, 16] mask) => (float[1, 16, 4] y) {
      a = Gather(big, input_ids)  b = Gather(small, position_ids)
      wide = Cast<to=7>(kinds)  c = Gather(small, wide)  y = Sum(a, b, c) }"""
    fed = Fed(onnx_graph(graph, big=weights(200, 4), small=weights(20, 4)))
    assert fed["input_ids"].tobytes() == seeded("i64", (1, 16), "input_ids", 0).tobytes()
    assert fed["position_ids"].tolist() == [list(range(16))]
    assert 1 < fed["kinds"].max() < 20
    assert (fed["mask"] == 1).all()


def test_ids_that_are_shifted_before_their_table():
    graph = "(int64[8] ids) => (float[8, 4] y) { moved = Add(ids, by)  y = Gather(w, moved) }"
    assert Fed(onnx_graph(graph, by=np.int64(10), w=weights(30, 4)))["ids"].max() < 20


def test_tflite_ids_stay_in_their_table():
    net = Lite().signature("main")
    inputs = [net.constant(weights(11, 4)), net.input("input_ids", [1, 30], "INT32")]
    net.returns(net.op("GATHER", inputs, net.tensor([1, 30, 4]), "GatherOptions"))
    assert 1 < Fed(net.save())["input_ids"].max() < 11


TURNS = """(int64 n, bool go, float[2] x) => (float[2] y) { y = Loop(n, go, x) <body = b
  (int64 i, bool c, float[2] v) => (bool d, float[2] w) { d = Identity(c)  w = Tanh(v) }> }"""


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (TURNS, {"n": 32, "go": True}),
        ("(int64[2] to, float[12] x) => (float[3, 4] y) { y = Reshape(x, to) }", {"to": [3, 4]}),
        ("(int64[2] to, float[1] x) => (float[5, 6] y) { y = Expand(x, to) }", {"to": [5, 6]}),
        ("(int64[1] k, float[9] x) => (float[4] y, int64[4] i) { y, i = TopK(x, k) }", {"k": [4]}),
        (
            "(int64[b, s] ids, int64[b] lengths) => (int64[b] y) { y = Neg(lengths) }",
            {"lengths": [32]},
        ),
        ("(float[3] scales) => (float[3] y) { y = Neg(scales) }", {"scales": [1, 1, 1]}),
    ],
    ids=["loop", "reshape", "expand", "top", "lengths", "scales"],
)
def test_counts_and_shapes_are_never_zero_and_are_shown(graph, expected):
    fed = Fed(onnx_graph(graph))
    assert {name: fed[name].tolist() for name in expected} == expected
    assert all(f"{name} is " in fed.notes for name in expected)


def test_values_are_made_positive_only_where_others_give_nan():
    assert Fed(onnx_graph("(float[16] x) => (float[16] y) { y = Sqrt(x) }"))["x"].min() > 0
    squared = "(float[16] x) => (float[16] y) { s = Mul(x, x)  y = Sqrt(s) }"
    assert Fed(onnx_graph(squared))["x"].tobytes() == seeded("f32", (16,), "x", 0).tobytes()


def test_a_random_operator_is_found_in_a_subgraph_and_spares_other_outputs():
    graph = """(bool c, float[2] x) => (float[2] y, float[2] z) { z = Neg(x)
      y = If(c) <then_branch = t () => (float[2] r) { r = RandomUniformLike(x) },
                 else_branch = e () => (float[2] s) { s = Abs(x) }> }"""
    assert Fed(onnx_graph(graph)).description.random_outputs == {"g": (0,)}


PAIR = "(float[n, 3] x, int32[n] ids) => (float[n, 3] y, int32[n] z) { y = Neg(x)  z = Neg(ids) }"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize(
    "array",
    [X, np.asfortranarray(X), X.astype(">f4"), X.astype("f8"), X.astype("i8"), X.astype("f2")],
)
@pytest.mark.parametrize("spec", ["@x.npy", "x=@x.npy", "0=@x.npy", "@all.npz"])
def test_an_input_as_numpy_saves_it(array, spec):
    np.save("x.npy", array)
    np.savez_compressed("all.npz", x=array)
    fed = Fed(onnx_graph(PAIR), spec)
    assert fed["x"].tobytes() == X.tobytes()
    assert fed.shapes == [(2, 3), (2,)]
    assert "Not given, and so seeded: ids" in fed.notes


def test_inputs_in_any_order_and_a_bare_number():
    np.savez("all.npz", X, np.array([5, 6]))
    assert Fed(onnx_graph(PAIR), "@all.npz")["ids"].tolist() == [5, 6]
    assert Fed(onnx_graph(PAIR), "ids=7", "2x3xf32=1")["ids"].tolist() == [7, 7]


@pytest.mark.parametrize(
    ("array", "specs", "complaint"),
    [
        (X.T, ["@a.npy"], "a.npy has the shape 3x2, and 'x' takes"),
        (X[0], ["@a.npy"], "a.npy has the shape 3, and 'x' takes"),
        (np.full((2, 3), 0.1), ["@a.npy"], "a.npy holds float64, and 'x' takes"),
        (np.array([2**31]), ["ids=@a.npy"], "would change its values"),
        (np.array([2**31], "u4"), ["ids=@a.npy"], "would change its values"),
        (np.array(["a"]), ["ids=@a.npy"], "a.npy holds <U1"),
        (np.array([{}]), ["@a.npy"], "a.npy cannot be read"),
        (X, ["@a.npy", "2xi32=0", "@a.npy"], "takes 2 inputs, and 3 are given"),
        (X, ["xx=@a.npy"], "a.npy is for 'xx'.*Did you mean 'x'"),
        (X, ["x=@a.npy", "0=@a.npy"], "given twice"),
        (X, ["2x3xf32=@a.npy"], "a.npy cannot be read: 2x3xf32 holds 6 values"),
    ],
)
def test_a_wrong_input_is_refused_by_its_files_name(array, specs, complaint):
    np.save("a.npy", array)
    with pytest.raises(ValueError, match=complaint):
        Fed(onnx_graph(PAIR), *specs)


def test_a_dimension_is_applied_or_refused():
    model = onnx_graph("(float[batch, 4] x) => (float[batch, 4] y) { y = Neg(x) }")
    np.save("x.npy", np.zeros((5, 4)))
    fed = Fed(model, "@x.npy", batch=5)
    assert fed.shapes == [(5, 4)]
    with pytest.raises(ValueError, match=r"x\.npy disagrees with --dim batch=2"):
        Fed(model, "@x.npy", batch=2)
    with pytest.raises(CaseError, match=r"no dynamic dimension 'bacth'.*Did you mean 'batch'"):
        check_dim_names({"bacth": 2}, fed.description.functions["g"])


def test_real_inputs_of_unequal_lengths_are_refused():
    np.savez("a.npz", a=np.zeros((1, 5), "f"), b=np.zeros((1, 7), "f"))
    with pytest.raises(ValueError, match=r"from 'a' in a\.npz and 'b' in a\.npz"):
        Fed(
            onnx_graph("(float[1, s] a, float[1, s] b) => (float[1, s] y) { y = Add(a, b) }"),
            "@a.npz",
        )


def test_an_input_of_unknown_rank_must_be_given():
    model = onnx_graph("(float[] x) => (float[] y) { y = Neg(x) }")
    with pytest.raises(ValueError, match=r"--input x=@FILE\.npy"):
        Fed(model)
    assert Fed(model, "2x2xf32=1").shapes == [(2, 2)]
    assert Path("0.bin").stat().st_size == 16


@given(st.text("ab+-*/() 12", max_size=12), st.integers(0, 99), st.integers(0, 99))
def test_a_formula_is_a_size_or_nothing(text, a, b):
    assert (value_of(text, {"a": a, "b": b}) or 0) >= 0
    assert value_of("2*a + b", {"a": a, "b": b}) == 2 * a + b


@given(st.lists(st.lists(st.sampled_from(["n", "batch", "?", 0, 3]), max_size=4), max_size=4))
def test_a_name_has_one_size_and_a_static_size_stays(declared):
    dimensions = Dimensions([Slot("f32", tuple(shape)) for shape in declared])
    sizes = dimensions.sizes({}, {})
    for position, shape in enumerate(declared):
        for dim, size in zip(shape, dimensions.shape(position, sizes), strict=True):
            assert size in (1, 32) if dim == "?" else size == sizes.get(dim, dim)


def test_two_things_that_one_operator_rejects_are_both_mended():
    graph = """(float[t, b, f] x, int32[b] lens) => (float[t, 1, b, 4] y) {
      y = LSTM<hidden_size=4>(x, w, r, bias, lens) }"""
    constants = {"w": weights(1, 16, 13), "r": weights(1, 16, 4), "bias": weights(1, 32)}
    assert Fed(onnx_graph(graph, **constants)).shapes[0][2] == 13


def test_a_size_for_all_unnamed_dimensions_is_refused_when_a_file_fixes_them():
    model = onnx_graph("(float[?, 4] x) => (float[?, 4] y) { y = Neg(x) }")
    np.save("x.npy", np.zeros((5, 4)))
    assert Fed(model, "@x.npy", **{"?": 5}).shapes == [(5, 4)]
    with pytest.raises(ValueError, match="changes nothing"):
        Fed(model, "@x.npy", **{"?": 64})
