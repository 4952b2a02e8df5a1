"""Several sizes for a dimension."""

import math
from collections.abc import Iterator
from itertools import product

from ireebench_async.core.errors import UsageError
from ireebench_async.support.config import Table


def _sizes_of(table: Table, where: str) -> dict[str, list[object]]:
    """Of the dimensions that have a list, or text such as "16,128"."""
    dims = table.get("dims")
    if not isinstance(dims, dict):
        return {}
    lists = {}
    for name, sizes in dims.items():
        if isinstance(sizes, str) and "," in sizes:
            sizes = [size.strip() for size in sizes.split(",") if size.strip()]
        if isinstance(sizes, list):
            if not sizes:
                raise UsageError(f"{where}: dims: '{name}' has no size.")
            lists[name] = list({str(size): size for size in sizes}.values())
    return lists


def shape_count(table: Table) -> int:
    return math.prod(len(sizes) for sizes in _sizes_of(table, "a model").values())


def each_shape(table: Table, where: str) -> Iterator[Table]:
    """The table once for each choice of sizes."""
    lists = dict(sorted(_sizes_of(table, where).items()))
    if not lists:
        yield table
        return
    for sizes in product(*lists.values()):
        dims = table["dims"] | dict(zip(lists, sizes, strict=True))
        yield table | {"dims": dims, "varied": list(lists)}
