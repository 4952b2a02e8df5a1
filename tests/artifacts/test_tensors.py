import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.tensors import (
    difference,
    numpy_type,
    parse_value,
    relative_error,
    seeded,
    type_name,
)
from tests.helpers import data as shared_data


@pytest.mark.parametrize(
    ("spec", "dtype", "values"),
    [
        ("2x2xf32=1 2 3 4", "float32", [[1, 2], [3, 4]]),
        ("2x2xi16=[1,2][3,-4]", "int16", [[1, 2], [3, -4]]),
        ("'3xui8=7'", "uint8", [7, 7, 7]),
        ("&2xf16", "float16", [0, 0]),
        ("2xi1=1 0", "bool", [True, False]),
        ("f64=0.1", "float64", 0.1),
        ("1.5", "float32", 1.5),
        ("-3", "int32", -3),
    ],
)
def test_a_value_is_read_in_irees_syntax(spec, dtype, values):
    array = parse_value(spec)
    assert array.dtype == dtype
    assert array.tolist() == values


def test_a_value_is_read_from_a_raw_or_a_numpy_file():
    array = np.arange(6, dtype=np.int32).reshape(2, 3)
    array.tofile("raw.bin")
    np.save("array.npy", array)
    assert parse_value("2x3xi32=@raw.bin").tolist() == array.tolist()
    assert parse_value("@array.npy").tolist() == array.tolist()


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [("4xf32=1 2", "4xf32 holds 4 values, and 2 are given"), ("4xi4=1", "i4 is not supported")],
)
def test_a_wrong_value_says_what_is_wrong(spec, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse_value(spec)


@pytest.mark.parametrize(
    ("name", "plainest"), [("si8", "i8"), ("index", "i64"), ("ui16", "ui16"), ("bf16", "bf16")]
)
def test_a_numpy_type_gets_irees_plainest_name(name, plainest):
    assert type_name(numpy_type(name)) == plainest


@pytest.mark.parametrize(
    ("dtype", "name", "position", "digest"),
    [
        ("f32", "", 0, "d9f4c541ab77"),
        ("f32", "", 1, "c414aa7f2203"),
        ("bf16", "", 0, "98a1e89e2c03"),
        ("i8", "mask", 0, "d754030d3a01"),
        ("i1", "", 0, "0750a399cef3"),
        ("i64", "input_ids", 0, "55bb1de27c7a"),
        ("i32", "x", 2, "775a71e49fc8"),
    ],
)
def test_seeded_values_keep_their_bytes(dtype, name, position, digest):
    """Fingerprints hold them, so other bytes would end every series in a history."""
    data = seeded(dtype, (2, 50), name, position).tobytes()
    assert hashlib.sha256(data).hexdigest()[:12] == digest


@pytest.mark.parametrize(
    ("name", "values"),
    [("attention_mask", [1]), ("token_type_ids", [0]), ("input_ids", range(100)), ("x", [0, 1])],
)
def test_seeded_integers_suit_the_inputs_name(name, values):
    assert set(seeded("i64", (5000,), name, 0)) == set(values)


def test_seeded_floats_are_the_same_in_every_precision():
    half = seeded("f16", (50,), "", 0)
    assert half.tolist() == seeded("f64", (50,), "", 0).astype(np.float16).tolist()


def compared(output, reference, **options):
    """The difference between two specs."""
    actual = parse_value(output)
    return difference(actual.tobytes(), type_name(actual.dtype), parse_value(reference), **options)


@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=1, max_size=30), st.data())
def test_tolerances_follow_the_type(values, data):
    expected = parse_value(f"{len(values)}xf32=" + " ".join(map(repr, values)))
    assert expected.tolist() == values
    assert difference((expected * np.float32(1.0005)).tobytes(), "f32", expected) is None
    broken = expected.copy()
    position = data.draw(st.integers(0, len(values) - 1))
    broken[position] = data.draw(st.sampled_from([np.nan, 2e4]))
    assert "1 of" in difference(broken.tobytes(), "f32", expected)


def test_half_precision_gets_more_room():
    assert compared("4xf32=1.01", "4xf32=1") == "4 of 4 values differ; value 0 is 1.01, not 1"
    assert compared("4xf16=1.01", "4xf32=1") is None


def test_only_narrow_integers_of_a_quantized_model_may_be_off_by_one():
    one_more = np.array([201, 4], np.uint8).tobytes()
    reference = np.array([200, 3], np.uint8)
    assert difference(one_more, "i8", reference) == "2 of 2 values differ; value 0 is 201, not 200"
    assert difference(one_more, "i8", reference, quantized=True) is None
    assert "is 5, not 3" in compared("1xi8=5", "1xi8=3", quantized=True)
    assert "is 4, not 3" in compared("1xi32=4", "1xi32=3", quantized=True)


def test_integers_too_large_for_a_float_are_still_compared_exactly():
    assert "1 of 1" in compared(f"1xi64={2**60 + 1}", f"1xi64={2**60}")


def test_a_value_near_zero_gets_the_tolerance_of_a_typical_one():
    assert compared("2xf32=100 0.05", "2xf32=100 0") is None
    assert "value 1 is 0.5, not 0" in compared("2xf32=100 0.5", "2xf32=100 0")


def test_the_users_tolerances_replace_the_usual_ones():
    assert compared("1xf32=1.1", "1xf32=1", tolerance=0.1) is None
    assert compared("1xf32=0.4", "1xf32=0", absolute=0.5) is None
    assert compared("1xi32=5", "1xi32=3", tolerance=2) is None
    assert "is 4, not 3" in compared("1xi8=4", "1xi8=3", tolerance=0, quantized=True)


def test_a_finite_value_and_one_that_is_not_never_match():
    assert "is inf, not 1" in compared("1xf32=inf", "1xf32=1")
    assert "is 1, not nan" in compared("1xf32=1", "1xf32=nan")


def test_an_output_of_another_size_says_so():
    assert compared("3xf32=1", "4xf32=1") == "it has 3 values, and the reference has 4"


@given(st.lists(st.floats(0.5, 100), min_size=1, max_size=8), st.floats(1e-4, 0.1))
def test_the_relative_error_is_the_least_tolerance_that_passes(values, change):
    expected = np.array([*values, np.inf], np.float64)
    data = (expected * (1 + change)).tobytes()
    error = relative_error(data, "f64", expected)
    assert difference(data, "f64", expected, tolerance=error * 1.01) is None
    assert difference(data, "f64", expected, tolerance=error * 0.99)


@pytest.mark.parametrize("options", [{"quantized": True}, {"tolerance": 1}, {"slack": 1.5}])
def test_a_boolean_is_never_allowed_to_be_off_by_one(options):
    assert "2 of 2" in compared("2xi1=0 1", "2xi1=1 0", **options)
    assert "2 of 2" in compared("2xi8=0 1", "2xi1=1 0", **options)
    assert compared("2xi1=1 0", "2xi1=1 0", **options) is None


@pytest.mark.parametrize("fill", [-1e4, -1e9, -3.4e38])
def test_masked_scores_do_not_widen_the_tolerance_of_the_others(fill):
    reference = f"4xf32=1 2 {fill} {fill + 3}"
    assert "2 of 4" in compared(f"4xf32=0 0 {fill} {fill}", reference)
    assert compared(f"4xf32=1 2.001 {fill} {fill}", reference) is None


def test_large_values_that_are_no_mask_still_count_as_typical():
    assert compared("3xf32=-20000 5000 1", "3xf32=-20000 5000 0") is None
    assert compared("2xf32=-20000 1", "2xf32=-20000 0") is None


def test_scores_under_two_masks_do_not_widen_the_tolerance_either():
    assert "2 of 4" in compared("4xf32=0 0 -1e4 -2e4", "4xf32=1 2 -1e4 -2e4")


def test_a_mask_of_narrow_integers_is_exact_unless_it_is_known_to_be_quantized():
    assert "2 of 2" in compared("2xi8=0 1", "2xi8=1 0", quantized=True)
    assert compared("2xi8=0 1", "2xi8=1 0", quantized=True, slack=1.0) is None
    assert compared("2xi8=0 8", "2xi8=1 7", quantized=True) is None


def test_a_suites_tolerance_of_zero_holds_for_a_real_quantized_output():
    from ireebench_async.artifacts.formats.tflite import reading, rewriting

    (slack,) = rewriting.last_steps(reading.read(str(shared_data("models/kws_ref_model.tflite"))))
    assert compared("2xi8=0 1", "2xi8=1 0", quantized=True, slack=slack) is None
    assert "2 of 2" in compared("2xi8=0 8", "2xi8=1 7", quantized=True, slack=slack, tolerance=0)
