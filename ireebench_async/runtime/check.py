"""What a case's outputs should be, and whether they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.reference import Reference, find_reference
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case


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
    tolerance = default_tolerance if model.tolerance is None else model.tolerance
    return Check(tool, reference, outputs, tolerance, model.absolute_tolerance)
