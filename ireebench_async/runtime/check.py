"""What a case's outputs should be, and whether they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.inputs.feed import Value
from ireebench_async.artifacts.reference import Reference, find_reference
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.suite_test import Closeness
from ireebench_async.core.text import listed

TURNED_OFF = "the suite turns the check off for this model"


@dataclass(frozen=True)
class Agreement:
    difference: str | None = None  # how the first wrong output is wrong
    error: float = 0.0  # the largest relative one, if none is wrong


@dataclass(frozen=True)
class Check:
    tool: Tool  # that gives the outputs back
    reference: Reference
    outputs: tuple[Slot, ...]
    tolerance: float | None = None
    absolute_tolerance: float = 0.0
    arguments: tuple[str, ...] = ()  # in place of the recipe's, where it takes other calls
    closeness: Closeness | None = None  # in place of our own tolerances

    def compare(self, cache: Cache, files: Sequence[Path]) -> Agreement:
        """`files` hold the raw outputs."""
        import numpy as np

        from ireebench_async.artifacts.tensors import (
            difference,
            not_close,
            numpy_type,
            relative_error,
        )

        largest = 0.0
        for position, (file, value) in enumerate(zip(files, self.reference.outputs, strict=True)):
            if not value:
                continue
            if not cache.has(value.digest):
                raise CaseError(Cause.MISSING_FILE, "its reference was damaged in the cache")
            data = file.read_bytes()
            dtype = self.outputs[position].dtype if self.outputs else value.dtype
            expected = np.fromfile(cache.blob(value.digest), numpy_type(value.dtype))
            problem = difference(
                data,
                dtype,
                expected,
                tolerance=self.tolerance,
                absolute=self.absolute_tolerance,
                slack=value.slack,
                quantized=self.reference.quantized,
            )
            if self.closeness:
                problem = not_close(data, dtype, expected, self.closeness)
            if problem:
                return Agreement(difference=f"output {position}: {problem}")
            largest = max(largest, relative_error(data, dtype, expected))
        return Agreement(error=largest)


class _Worth(Struct, frozen=True):
    """Of one output of a reference."""

    says_nothing: bool
    has_finite_value: bool


async def _worth_of(cache: Cache, value: Value) -> _Worth:
    def look() -> _Worth:
        import numpy as np

        from ireebench_async.artifacts import tensors

        array = np.fromfile(cache.blob(value.digest), tensors.numpy_type(value.dtype))
        return _Worth(tensors.says_nothing(array), tensors.has_finite_value(array))

    # Remembered, so that a warm sweep need not load numpy.
    return await cache.memo("worth", value, _Worth, lambda: anyio.to_thread.run_sync(look))


async def check_for(
    workshop: Workshop,
    case: Case,
    tool: Tool,
    outputs: tuple[Slot, ...],
    *,
    delegate: str | None = None,
    default_tolerance: float | None = None,
) -> Check | str:
    """Text says why there is none. `delegate` is as for `find_reference`."""
    model = case.model
    if not model.verify:
        return TURNED_OFF
    reference = await find_reference(workshop, model, case.iree_build, delegate)
    if not reference.outputs:
        return reference.origin
    values = {at: value for at, value in enumerate(reference.outputs) if value}
    worth = {at: await _worth_of(workshop.cache, value) for at, value in values.items()}
    hollow = [position for position, each in worth.items() if each.says_nothing]
    if len(hollow) == len(worth):
        return f"{reference.origin} gives nothing to compare: no values, or only NaN. Try --input"
    if hollow:
        note = f"Not checked: output {listed(list(map(str, hollow)))} is empty or only NaN"
        kept = list(reference.outputs)
        for position in hollow:
            kept[position] = None
        reference = replace(reference, outputs=tuple(kept), notes=(*reference.notes, note))
    if not any(each.has_finite_value for each in worth.values()):
        reference = replace(reference, weakness="its outputs are all infinite", is_fallback=True)
    tolerance = default_tolerance if model.tolerance is None else model.tolerance
    return Check(tool, reference, outputs, tolerance, model.absolute_tolerance)
