"""Arrays into and out of a job (see `Workshop.call`), and the job that makes a model's inputs.

The sweep imports this module to name its job, so numpy is imported only inside the functions.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ireebench_async.artifacts.tensors import Array

Slots = list[dict[str, Any]]  # each is a `Slot`, as JSON holds it
_NARROW_FLOATS = ("f16", "bf16", "f32")


def read_arrays(specs: Iterable[str]) -> "list[Array]":
    """The arrays that specs such as `2x2xf32=@raw.bin` stand for."""
    from ireebench_async.artifacts.tensors import parse_value

    return [parse_value(spec) for spec in specs]


def write_arrays(arrays: "Iterable[Array]") -> Slots:
    """Leave arrays where `call_for_values` looks for them. The job must return what this does."""
    from ireebench_async.artifacts.tensors import type_name

    slots = []
    for position, array in enumerate(arrays):
        Path(f"{position}.bin").write_bytes(array.tobytes())
        slots.append({"dtype": type_name(array.dtype), "shape": array.shape})
    return slots


def make_values(slots: Slots, specs: list[str]) -> Slots:
    """The user's specs, cast to the slots' float types. Without specs, seeded values."""
    from ireebench_async.artifacts.tensors import numpy_type, seeded

    if not specs:
        return write_arrays(
            seeded(slot["dtype"], tuple(slot["shape"] or ()), slot["name"], position)
            for position, slot in enumerate(slots)
        )
    arrays = read_arrays(specs)
    for position, slot in enumerate(slots):
        if slot["dtype"] in _NARROW_FLOATS and arrays[position].dtype.kind == "f":
            arrays[position] = arrays[position].astype(numpy_type(slot["dtype"]))
    return write_arrays(arrays)
