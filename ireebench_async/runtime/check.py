"""What a case's outputs should be, and whether they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.reference import Reference, find_reference
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError


@dataclass(frozen=True)
class Check:
    tool: Tool  # that gives the outputs back
    reference: Reference
    outputs: tuple[Slot, ...]
    tolerance: float | None = None
    absolute_tolerance: float = 0.0

    def difference(self, cache: Cache, files: Sequence[Path]) -> str | None:
        """How the first wrong one among these raw outputs is wrong."""
        import numpy as np

        from ireebench_async.artifacts.tensors import difference, numpy_type

        for position, (file, value) in enumerate(zip(files, self.reference.outputs, strict=True)):
            if not value:
                continue
            if not cache.has(value.digest):
                raise CaseError(Cause.MISSING_FILE, "its reference was damaged in the cache")
            problem = difference(
                file.read_bytes(),
                self.outputs[position].dtype if self.outputs else value.dtype,
                np.fromfile(cache.blob(value.digest), numpy_type(value.dtype)),
                tolerance=self.tolerance,
                absolute=self.absolute_tolerance,
                quantized=self.reference.quantized,
            )
            if problem:
                return f"output {position}: {problem}"
        return None


async def _says_nothing(cache: Cache, reference: Reference) -> bool:
    def look() -> bool:
        import numpy as np

        from ireebench_async.artifacts.tensors import numpy_type, says_nothing

        values = filter(None, reference.outputs)
        arrays = (np.fromfile(cache.blob(each.digest), numpy_type(each.dtype)) for each in values)
        return all(map(says_nothing, arrays))

    # Remembered, so that a warm sweep need not load numpy.
    return await cache.memo(
        "hollow", reference.outputs, bool, lambda: anyio.to_thread.run_sync(look)
    )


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
    reference = await find_reference(workshop, model, case.iree_build, delegate)
    if not reference.outputs:
        return reference.origin
    if await _says_nothing(workshop.cache, reference):
        return f"{reference.origin} gives nothing to compare: no values, or only NaN. Try --input"
    tolerance = default_tolerance if model.tolerance is None else model.tolerance
    return Check(tool, reference, outputs, tolerance, model.absolute_tolerance)
