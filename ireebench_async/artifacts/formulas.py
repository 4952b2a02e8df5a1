"""Inputs from formulas, with the values that IREE's `torch_ops` gives them."""

import math
from collections.abc import Sequence
from typing import Any

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.suite_test import Formula

_PIECE = 1 << 20  # in values


def write_formulas(formulas: list[dict[str, Any]], seed: int) -> None:
    """A job. One stream, which numpy has frozen, fills them all."""
    import numpy as np
    from numpy.lib import format as npy

    random = np.random.RandomState(seed)
    for position, formula in enumerate(Formula(**each) for each in formulas):
        dtype = np.dtype(formula.dtype)
        count = math.prod(formula.shape)
        with open(f"{position}.npy", "wb") as file:
            header = {"descr": dtype.str, "fortran_order": False, "shape": tuple(formula.shape)}
            npy.write_array_header_1_0(file, header)
            for start in range(0, count, _PIECE):
                uniform = random.rand(min(_PIECE, count - start))
                file.write((formula.coeff * uniform + formula.offset).astype(dtype).tobytes())


async def formula_files(workshop: Workshop, formulas: Sequence[Formula], seed: int) -> list[str]:
    """The digests of their .npy files."""
    cache = workshop.cache

    async def make() -> list[str]:
        with cache.scratch() as folder:
            await workshop.call(
                write_formulas, folder, type(None), Cause.INPUT, formulas=formulas, seed=seed
            )
            return [await cache.take(folder / f"{at}.npy") for at in range(len(formulas))]

    if not formulas:
        return []
    return await cache.memo("formulas", (formulas, seed), list[str], make)
