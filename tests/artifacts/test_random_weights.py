"""Weights and inputs that are drawn in pieces, against numpy's for a whole array."""

from pathlib import Path
from unittest.mock import patch

import iree.runtime
import ml_dtypes
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts import formulas, random_weights

TYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}


def whole(rng, name, shape):
    if "f" in name:
        return rng.normal(0.0, 0.01, shape).astype(TYPES[name])
    limits = np.iinfo(TYPES[name])
    return rng.integers(limits.min, limits.max, shape, TYPES[name])


@given(
    arrays=st.lists(st.tuples(st.sampled_from(list(TYPES)), st.integers(0, 3000)), max_size=8),
    seed=st.integers(0, 2**40),
    piece=st.sampled_from([7, 64, 1001]),
)
def test_pieces_add_up_to_the_whole_arrays(arrays, seed, piece):
    ours = np.random.default_rng(seed)
    theirs = np.random.default_rng(seed)
    with patch.object(random_weights, "_PIECE", piece):
        for name, count in arrays:
            drawn = b"".join(each.tobytes() for each in random_weights.pieces(ours, name, count))
            assert drawn == whole(theirs, name, count).tobytes()


def test_the_archive_is_the_one_that_whole_arrays_give():
    Path("m.mlir").write_text("""
        util.global private @b = #stream.parameter.named<"model"::"z.w"> : tensor<3x5xf16>
        util.global private @c = dense<1.0> : tensor<4xf32>
        util.global private mutable @d : tensor<4xf32>
        util.global private @a = #flow.parameter.named<"a"> : tensor<600x500xi16>
    """)
    random_weights.make_random_weights("m.mlir", 42, "ours.irpa")
    rng = np.random.default_rng(42)
    index = iree.runtime.ParameterIndex()
    index.add_buffer("z.w", whole(rng, "f16", (3, 5)))
    index.add_buffer("a", whole(rng, "i16", (600, 500)))
    index.create_archive_file("theirs.irpa")
    assert Path("ours.irpa").read_bytes() == Path("theirs.irpa").read_bytes()


def test_formulas_share_one_legacy_stream():
    with patch.object(formulas, "_PIECE", 7):
        formulas.write_formulas(
            [{"shape": [4, 5]}, {"shape": [9], "dtype": "int8", "coeff": 99, "offset": -9}], 3
        )
    np.random.seed(3)
    assert np.array_equal(np.load("0.npy"), np.random.rand(4, 5).astype("float32"))
    assert np.array_equal(np.load("1.npy"), (99 * np.random.rand(9) - 9).astype("int8"))
