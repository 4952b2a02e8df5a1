"""Holding `--dim` against a model's inputs, so that it is applied or refused."""

import re
from collections.abc import Callable, Sequence

from ireebench_async.artifacts.signature import Slot
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, suggest

_SIZES = re.compile(r"""["' &]*(?P<sizes>(?:\d{1,18}x)*)""")


def _given_shape(spec: str) -> tuple[int, ...]:
    if spec.startswith("@"):
        import numpy as np

        try:
            return tuple(np.load(spec[1:], mmap_mode="r").shape)
        except (ValueError, OSError, EOFError, AttributeError):
            return ()  # whoever reads its values says what is wrong with it
    sizes = _SIZES.match(spec)
    assert sizes
    return tuple(map(int, sizes["sizes"].split("x")[:-1]))


def _check_against_inputs(model: Model, slots: Sequence[Slot]) -> None:
    for spec, slot in zip(model.inputs, slots, strict=False):
        for name, size in zip(slot.shape or (), _given_shape(spec), strict=False):
            if isinstance(name, str) and model.dims.get(name, size) != size:
                raise CaseError(
                    Cause.IMPORT,
                    f"--dim {name}={model.dims[name]} disagrees with the input {spec[:80]}, "
                    f"where it is {size}. Remove one of them",
                )


def check_dims(model: Model, slots: Sequence[Slot], warn: Callable[[str], None]) -> None:
    if not model.dims:
        return
    dynamic = {dim for slot in slots for dim in slot.shape or () if isinstance(dim, str)}
    if not dynamic and model.optional_dims:
        warn(f"{model.name} has no dynamic dimension, so --dim does not change it")
        return
    for name in model.dims:
        if name not in dynamic:
            advice = suggest(name, dynamic) or "All its sizes are fixed"
            raise CaseError(Cause.IMPORT, f"it has no dynamic dimension '{name}'. {advice}")
    _check_against_inputs(model, slots)
