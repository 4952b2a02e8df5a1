"""A job (see `Workshop.call`): seeded weights for each parameter that an MLIR file names.

The bytes are those of IREE's pytest plugin, which draws each array in one call. Here they are drawn
in pieces, so that no array is ever in memory.
"""

import math
import os
import re
from collections.abc import Iterator
from typing import Any

import iree.runtime
import ml_dtypes
import numpy as np
from iree.compiler import ir

from ireebench_async.artifacts.formats.mlir.reading import attribute
from ireebench_async.artifacts.tensors import Array, numpy_type

_PIECE = 1 << 20  # in values
_DEVIATION = 0.01
_WORD_BYTES = 4
_NAMED = re.compile(r'#(?:stream|flow)\.parameter\.named<(?:"[^"]*"::)?"(?P<name>[^"]+)"> : ')
_EIGHT_BIT_FLOATS = {"f8E4M3FN": ml_dtypes.float8_e4m3fn, "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz}


def _parameters(path: str) -> list[tuple[str, str, int]]:
    """Each one's name, element type and number of values, in the file's order."""
    parameters = []
    with ir.Context():
        for view in ir.Module.parseFile(path).body.operations:
            operation = view.operation
            value = attribute(operation, "initial_value")
            # To print a constant would take as long as it is large.
            if operation.name != "util.global" or isinstance(value, ir.DenseElementsAttr):
                continue
            if named := _NAMED.match(str(value)):
                kind = ir.ShapedType(operation.attributes["type"].value)
                parameters.append((named["name"], str(kind.element_type), math.prod(kind.shape)))
    return parameters


def _narrow_integers(
    rng: np.random.Generator, dtype: "np.dtype[Any]", count: int
) -> Iterator[Array]:
    """numpy cuts these from 32-bit words, and drops the rest of a word only when its call ends.

    For a range of all values but the largest, its sampling rejects 0 and takes 1 from the others.
    """
    unsigned = np.dtype(f"<u{dtype.itemsize}")
    lowest = np.array(np.iinfo(dtype).min, dtype).view(unsigned)
    while count:
        words = max(min(count, _PIECE) * dtype.itemsize // _WORD_BYTES, 1)
        drawn = rng.integers(0, 1 << 32, words, np.uint32).astype("<u4").view(unsigned)
        kept = drawn[drawn != 0][:count]
        count -= kept.size
        yield (kept - 1 + lowest).view(dtype)


def pieces(rng: np.random.Generator, type_name: str, count: int) -> Iterator[Array]:
    dtype = np.dtype(_EIGHT_BIT_FLOATS.get(type_name) or numpy_type(type_name))
    if dtype.kind in "bc":
        raise ValueError(f"random weights of the type {type_name} cannot be made")
    is_integer = dtype.kind in "iu"
    if is_integer and dtype.itemsize < _WORD_BYTES:
        yield from _narrow_integers(rng, dtype, count)
        return
    for start in range(0, count, _PIECE):
        length = min(_PIECE, count - start)
        if is_integer:
            yield rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, length, dtype)
        else:
            yield rng.normal(0.0, _DEVIATION, length).astype(dtype)


def make_random_weights(path: str, seed: int, archive: str) -> None:
    parameters = _parameters(path)
    if not parameters:
        raise ValueError("it names no parameters, so there are no weights to make")
    rng = np.random.default_rng(seed)
    index = iree.runtime.ParameterIndex()
    with open("values", "w+b") as values:
        handle = iree.runtime.FileHandle.wrap_fd(values.fileno())
        for name, type_name, count in parameters:
            start = values.tell()
            for piece in pieces(rng, type_name, count):
                values.write(piece.tobytes())
            index.add_from_file_handle(name, handle, values.tell() - start, start)
        values.flush()
        index.create_archive_file(archive)
    os.unlink("values")
