"""Arrays into and out of a job (see `Workshop.call`).

The sweep imports this module too, so numpy is imported only inside the jobs' own functions.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from ireebench_async.artifacts.inputs.feed import Value
from ireebench_async.artifacts.inputs.specs import SHAPED_TYPE, file_in, files_in
from ireebench_async.artifacts.workshop import ChildJob, Workshop
from ireebench_async.core.cause import Cause

NO_ARRAY = "none"  # the type of an output that is no array of numbers


class Written(Struct, frozen=True):
    dtype: str
    shape: tuple[int, ...] = ()
    slack: float = 0.0


def read_arrays(specs: Iterable[str]) -> list[Any]:
    """The values that specs such as `2x2xf32=@raw.bin` stand for."""
    from ireebench_async.artifacts.inputs.object_file import read_object
    from ireebench_async.artifacts.tensors import parse_value

    def read(spec: str) -> Any:
        head, path = file_in(spec)
        is_object = path and head != "@" and not SHAPED_TYPE.fullmatch(head.removesuffix("=@"))
        if is_object:
            return read_object(path)
        return parse_value(spec)

    return list(map(read, specs))


def write_arrays(arrays: Iterable[Any], slacks: Sequence[float] = ()) -> list[Written]:
    """Leave arrays where `call_for_values` looks for them. The job must return what this does."""
    import numpy as np

    from ireebench_async.artifacts.tensors import type_name

    written = []
    for position, array in enumerate(arrays):
        file = Path(f"{position}.bin")
        if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind in "OUS":
            file.touch()
            written.append(Written(NO_ARRAY))
            continue
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        file.write_bytes(array.tobytes())
        slack = slacks[position] if slacks else 0.0
        written.append(Written(type_name(array.dtype), array.shape, slack))
    return written


def copy_arrays(specs: list[str]) -> list[Written]:
    return write_arrays(read_arrays(specs))


async def call_for_values(
    workshop: Workshop, job: ChildJob, **arguments: object
) -> tuple[Value, ...]:
    """Run a job that ends in `write_arrays`, and move those arrays into the cache."""
    values = []
    with workshop.cache.scratch() as folder:
        written = await workshop.call(job, folder, list[Written], Cause.IMPORT, **arguments)
        for position, each in enumerate(written):
            digest = await workshop.cache.take(folder / f"{position}.bin")
            values.append(Value(each.dtype, each.shape, digest, each.slack))
    return tuple(values)


async def values_of(workshop: Workshop, specs: tuple[str, ...]) -> tuple[Value, ...]:
    """Of specs in IREE's syntax."""
    if not specs:
        return ()

    async def make() -> tuple[Value, ...]:
        return await call_for_values(workshop, copy_arrays, specs=specs)

    digests = [await workshop.cache.digest(path) for path in files_in(specs)]
    return await workshop.cache.memo("values", (specs, digests), tuple[Value, ...], make)
