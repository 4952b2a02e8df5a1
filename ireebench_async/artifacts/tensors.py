"""Arrays: IREE's text syntax, seeded values, and comparing outputs."""

import math
import re
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DTYPES: dict[str, Any] = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "i1": np.bool_,
    "index": np.int64,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
    **{
        f"{sign}i{bits}": np.dtype(f"{'u' if sign == 'u' else ''}int{bits}")
        for sign in ("", "s", "u")
        for bits in (8, 16, 32, 64)
    },
}
_TOLERANCES = {"f16": 2e-2, "bf16": 5e-2, "f64": 1e-4}
_FLOAT_TOLERANCE = 1e-3


def numpy_type(name: str) -> "np.dtype[Any]":
    if name not in DTYPES:
        raise ValueError(f"the element type {name} is not supported here")
    dtype: np.dtype[Any] = np.dtype(DTYPES[name])
    return dtype


def type_name(dtype: Any) -> str:
    return next(
        name for name, each in DTYPES.items() if name != "index" and np.dtype(each) == dtype
    )


def parse_value(spec: str) -> Array:
    """`2x2xf32=1 2 3 4`, `4xi8=7`, `8xf32`, `2xf32=@raw.bin`, `@array.npy` or a bare number."""
    if spec.startswith("@"):
        return np.asarray(np.load(spec[1:], allow_pickle=False))
    head, _, body = spec.strip("\"' ").partition("=")
    found = re.fullmatch(r"&?((?:\d+x)*)([a-z][\w<>]*)", head.strip())
    if not found:
        return (
            np.asarray(float(spec), np.float32) if "." in spec else np.asarray(int(spec), np.int32)
        )
    shape, dtype = tuple(int(dim) for dim in found[1].split("x")[:-1]), numpy_type(found[2])
    if body.startswith("@"):
        values = np.fromfile(body[1:], dtype)
    else:
        number = int if dtype.kind in "iub" else float
        values = np.array(
            [number(word) for word in re.findall(r"[^\s,\[\]]+", body)] or [0]
        ).astype(dtype)
    if values.size == 1:
        return np.full(shape, values[0], dtype)
    if values.size != math.prod(shape):
        raise ValueError(f"{head} holds {math.prod(shape)} values, and {values.size} are given")
    return values.reshape(shape)


def seeded(dtype_name: str, shape: tuple[int, ...], name: str, position: int) -> Array:
    """Sensible values, the same for every precision, runtime and machine."""
    dtype = numpy_type(dtype_name)
    # RandomState's stream is frozen, so a numpy upgrade does not change the inputs.
    random = np.random.RandomState(position)
    if dtype.kind not in "iub":
        return np.asarray(random.uniform(-1, 1, shape)).astype(dtype)
    if dtype.kind != "b" and dtype.itemsize == 1:  # quantized data
        return np.asarray(random.randint(0, 256, shape)).astype(np.uint8).view(dtype)
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if re.search("(?i)type|segment", name):
        return np.zeros(shape, dtype)
    # Wider integers are usually indices, and 0 and 1 are within any table.
    return np.asarray(
        random.randint(0, 100 if re.search("(?i)ids|token", name) else 2, shape)
    ).astype(dtype)


def difference(
    data: bytes,
    dtype_name: str,
    expected: Array,
    *,
    tolerance: float | None = None,
    absolute: float = 0.0,
    quantized: bool = False,
) -> str | None:
    """How raw output differs from the reference beyond the tolerance, or None if it does not."""
    dtype = numpy_type(dtype_name) if dtype_name in DTYPES else expected.dtype
    if dtype.kind in "iu" and expected.dtype.kind in "iu" and dtype.itemsize == expected.itemsize:
        dtype = expected.dtype  # IREE's integers have no sign
    if len(data) != expected.size * dtype.itemsize:
        return f"it has {len(data) // dtype.itemsize} values, and the reference has {expected.size}"
    actual, wanted = np.frombuffer(data, dtype), expected.ravel()
    if dtype.kind in "iub" and wanted.dtype.kind in "iub":
        steps = tolerance if tolerance is not None else int(quantized and dtype.itemsize <= 2)
        wrong = (
            actual != wanted if not steps else np.abs(actual.astype(np.float64) - wanted) > steps
        )
    else:
        if tolerance is None:
            tolerance = max(
                _TOLERANCES.get(type_name(each), _FLOAT_TOLERANCE) for each in (dtype, wanted.dtype)
            )
        wide = np.complex128 if dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            actual, wanted = actual.astype(wide), wanted.astype(wide)
            finite = np.isfinite(wanted)
            # Values near zero come from cancellation, so they get the tolerance of a typical value.
            typical = math.sqrt(np.mean(np.abs(wanted[finite]) ** 2)) if finite.any() else 0.0
            close = np.abs(actual - wanted) <= tolerance * (np.abs(wanted) + typical) + max(
                absolute, 1e-12
            )
            wrong = np.where(finite, ~close, np.isfinite(actual))
    if not wrong.any():
        return None
    first = int(np.argmax(wrong))
    return f"{wrong.sum()} of {wrong.size} values differ; value {first} is {actual[first]:.6g}, not {wanted[first]:.6g}"
