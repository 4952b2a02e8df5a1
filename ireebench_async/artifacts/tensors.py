"""Arrays: IREE's text syntax, seeded values, and comparing outputs."""

import math
import re
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ireebench_async.artifacts.inputs.specs import shape_in
from ireebench_async.core.limits import MAX_INPUT_BYTES
from ireebench_async.core.suite_test import Closeness
from ireebench_async.core.text import size

Array = NDArray[Any]
_INTEGER_BITS = (8, 16, 32, 64)
DTYPES: dict[str, Any] = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "i1": np.bool_,
    "index": np.int64,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
    # A signless type comes before its signed twin, so that `type_name` gives the signless one.
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in _INTEGER_BITS},
    **{f"si{bits}": np.dtype(f"int{bits}") for bits in _INTEGER_BITS},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in _INTEGER_BITS},
}
_INTEGER_KINDS = "iu"  # as numpy's `dtype.kind` has them
_EXACT_KINDS = "iub"  # with booleans
_TOLERANCES = {"f16": 2e-2, "bf16": 5e-2, "f64": 1e-4}
_FLOAT_TOLERANCE = 1e-3
_LEAST_ABSOLUTE_TOLERANCE = 1e-12
_HIGHEST_MASK = -9_000  # BERT adds -10,000, and others -1e9 or the lowest float
_GAP_TO_MASK = 100  # it is so many times the size of any score
_SHAPED_TYPE = re.compile(r"&?(?P<dims>(?:\d+x)*)(?P<dtype>[a-z][\w<>]*)")
_NUMBER = re.compile(r"[^\s,\[\]]+")


def numpy_type(name: str) -> "np.dtype[Any]":
    if name not in DTYPES:
        raise ValueError(f"the element type {name} is not supported here")
    dtype: np.dtype[Any] = np.dtype(DTYPES[name])
    return dtype


def type_name(dtype: Any) -> str:
    """IREE's name for a numpy type."""
    names = (name for name, known in DTYPES.items() if np.dtype(known) == dtype)
    return next(name for name in names if name != "index")


def parse_slot_type(text: str) -> tuple[str, tuple[int, ...]]:
    """From a type such as `?x8xf32`, whose dynamic sizes become 1."""
    typed = _SHAPED_TYPE.fullmatch(text.replace("?", "1"))
    if not typed:
        raise ValueError(f"no value of the type {text} can be made")
    return typed["dtype"], shape_in(typed)


def parse_value(spec: str) -> Array:
    """`2x2xf32=1 2 3 4`, `4xi8=7`, `8xf32`, `2xf32=@raw.bin`, `@array.npy` or a bare number."""
    if spec.startswith("@"):
        return np.asarray(np.load(spec[1:], allow_pickle=False))
    head, _, body = spec.strip("\"' ").partition("=")
    typed = _SHAPED_TYPE.fullmatch(head.strip())
    if not typed:
        return _bare_number(spec)

    shape = shape_in(typed)
    dtype = numpy_type(typed["dtype"])
    if math.prod(shape) * dtype.itemsize > MAX_INPUT_BYTES:
        raise ValueError(f"{head} is larger than the limit of {size(MAX_INPUT_BYTES)}")
    values = _flat_values(body, dtype)
    if values.size == 1 and not body.startswith("@"):
        return np.full(shape, values[0], dtype)
    if values.size != math.prod(shape):
        raise ValueError(f"{head} holds {math.prod(shape)} values, and {values.size} are given")
    return values.reshape(shape)


def _bare_number(text: str) -> Array:
    if text.strip().lower() in ("true", "false"):
        return np.asarray(text.strip().lower() == "true")
    if not re.fullmatch(r"\s*[-+]?\d+\s*", text):
        return np.asarray(float(text), np.float32)
    return np.asarray(int(text), np.int32 if abs(int(text)) < 2**31 else np.int64)


def _flat_values(body: str, dtype: "np.dtype[Any]") -> Array:
    if body.startswith("@"):
        return np.fromfile(body[1:], dtype)
    parse = int if dtype.kind in _EXACT_KINDS else float
    numbers = [parse(word) for word in _NUMBER.findall(body)]
    return np.array(numbers or [0]).astype(dtype)


def seeded(dtype_name: str, shape: tuple[int, ...], name: str, position: int) -> Array:
    """Sensible values, the same for every precision, runtime and machine.

    Their bytes are part of fingerprints, so what this gives for an input must never change.
    """
    dtype = numpy_type(dtype_name)
    # RandomState's stream is frozen, so a numpy upgrade does not change the inputs.
    random = np.random.RandomState(position)
    if dtype.kind not in _EXACT_KINDS:
        return np.asarray(random.uniform(-1, 1, shape)).astype(dtype)
    if dtype.kind in _INTEGER_KINDS and dtype.itemsize == 1:  # quantized data
        return np.asarray(random.randint(0, 256, shape)).astype(np.uint8).view(dtype)
    if "mask" in name.lower():
        return np.ones(shape, dtype)
    if re.search("(?i)type|segment", name):
        return np.zeros(shape, dtype)
    if re.search("(?i)ids|token", name):
        return np.asarray(random.randint(0, 100, shape)).astype(dtype)
    # Wider integers are usually indices, and 0 and 1 are within any table.
    return np.asarray(random.randint(0, 2, shape)).astype(dtype)


def difference(
    data: bytes,
    dtype_name: str,
    expected: Array,
    *,
    tolerance: float | None = None,
    absolute: float = 0.0,
    slack: float = 0.0,
    quantized: bool = False,
) -> str | None:
    """How raw output differs from the reference beyond the tolerance, or None if it does not.

    `tolerance` is relative for floats, and a number of steps for integers. `slack` is what
    a quantized model's rounding adds. Booleans must be equal.
    """
    dtype = _output_type(dtype_name, expected.dtype)
    if other_size := _other_size(data, dtype, expected):
        return other_size
    actual = np.frombuffer(data, dtype)
    wanted = expected.ravel()

    if dtype.kind in _EXACT_KINDS and wanted.dtype.kind in _EXACT_KINDS:
        if tolerance is None:
            tolerance = _usual_steps(dtype, wanted, quantized, slack)
        steps = max(tolerance, math.floor(slack))
        if "b" in (dtype.kind, wanted.dtype.kind):  # one step would allow any answer
            steps = 0
        wrong = _wrong_integers(actual, wanted, steps)
    else:
        if tolerance is None:
            tolerance = max(_usual_tolerance(dtype), _usual_tolerance(wanted.dtype))
        wide = np.complex128 if dtype.kind == "c" else np.float64
        with np.errstate(all="ignore"):
            actual = actual.astype(wide)
            wanted = wanted.astype(wide)
            wrong = _wrong_floats(actual, wanted, tolerance, absolute + slack)
    return _in_words(wrong, actual, wanted)


def not_close(data: bytes, dtype_name: str, expected: Array, closeness: Closeness) -> str | None:
    """As `difference`, by the rule of `numpy.allclose`."""
    dtype = _output_type(dtype_name, expected.dtype)
    if other_size := _other_size(data, dtype, expected):
        return other_size
    actual = np.frombuffer(data, dtype)
    wanted = expected.ravel()
    close = np.isclose(actual, wanted, closeness.rtol, closeness.atol, closeness.equal_nan)
    return _in_words(~close, actual, wanted)


def _other_size(data: bytes, dtype: "np.dtype[Any]", expected: Array) -> str | None:
    if len(data) == expected.size * dtype.itemsize:
        return None
    return f"it has {len(data) // dtype.itemsize} values, and the reference has {expected.size}"


def _in_words(wrong: Array, actual: Array, wanted: Array) -> str | None:
    if not wrong.any():
        return None
    first = int(np.argmax(wrong))
    example = f"value {first} is {actual[first]:.6g}, not {wanted[first]:.6g}"
    return f"{wrong.sum()} of {wrong.size} values differ; {example}"


def relative_error(data: bytes, dtype_name: str, expected: Array) -> float:
    """Of an output that passed. For floats, it is the least tolerance at which it would."""
    actual = np.frombuffer(data, _output_type(dtype_name, expected.dtype))
    wide = np.complex128 if actual.dtype.kind == "c" else np.float64
    with np.errstate(all="ignore"):
        wanted = expected.ravel().astype(wide)
        errors = np.abs(actual.astype(wide) - wanted) / _scale(wanted)
    return float(errors[np.isfinite(errors)].max(initial=0))


def says_nothing(expected: Array) -> bool:
    """Any broken program can give an output that is empty, or all NaN."""
    if expected.dtype.kind in _EXACT_KINDS:
        return not expected.size
    return bool(np.isnan(expected).all())


def has_finite_value(expected: Array) -> bool:
    return bool(np.isfinite(expected).any())


def _output_type(name: str, expected: "np.dtype[Any]") -> "np.dtype[Any]":
    if name not in DTYPES:
        return expected
    dtype = numpy_type(name)
    both_integers = dtype.kind in _INTEGER_KINDS and expected.kind in _INTEGER_KINDS
    if both_integers and dtype.itemsize == expected.itemsize:
        return expected  # IREE's integers have no sign
    return dtype


def _usual_steps(dtype: "np.dtype[Any]", wanted: Array, quantized: bool, slack: float) -> int:
    """Runtimes round quantized values differently. Wider integers are counts or indices."""
    if not quantized or dtype.itemsize > 2:
        return 0
    # With a step, any mask would pass. Only an output that is really quantized has a slack.
    if not slack and np.isin(wanted, (0, 1)).all():
        return 0
    return 1


def _usual_tolerance(dtype: "np.dtype[Any]") -> float:
    return _TOLERANCES.get(type_name(dtype), _FLOAT_TOLERANCE)


def _wrong_integers(actual: Array, wanted: Array, steps: float) -> Array:
    if not steps:
        return np.asarray(actual != wanted)  # as floats, large integers would be rounded
    return np.asarray(np.abs(actual.astype(np.float64) - wanted) > steps)


def _without_masked(values: Array) -> Array:
    """Models mask a score by adding a huge negative number, which is typical of nothing."""
    if values.dtype.kind == "c":
        return values
    is_masked = values <= _HIGHEST_MASK
    if not is_masked.any():
        return values
    others: Array = values[~is_masked]
    if 0 < np.abs(others).max(initial=0) < -values[is_masked].max() / _GAP_TO_MASK:
        return others
    return values


def _scale(wanted: Array) -> Array:
    """Values near zero come from cancellation, so they get the tolerance of a typical value."""
    finite = np.isfinite(wanted)
    typical = 0.0
    if finite.any():
        typical = math.sqrt(np.mean(np.abs(_without_masked(wanted[finite])) ** 2))
    return np.asarray(np.abs(wanted) + typical)


def _wrong_floats(actual: Array, wanted: Array, relative: float, absolute: float) -> Array:
    """A value that is not finite matches only one of its own kind and sign."""
    allowed = relative * _scale(wanted) + max(absolute, _LEAST_ABSOLUTE_TOLERANCE)
    close = np.abs(actual - wanted) <= allowed
    alike = (actual == wanted) | (np.isnan(actual) & np.isnan(wanted))
    return np.asarray(~np.where(np.isfinite(wanted), close, alike))
