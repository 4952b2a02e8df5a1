"""Building models x targets x variants. A failure costs one cell."""

import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import anyio

from ireebench_async.artifacts.compiler import Module, build_module
from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.targets import (
    DEFAULT_VARIANT,
    compile_flags,
    named_target,
    variant_fits,
)
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, Target, Variant
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import file_name
from ireebench_async.device.inventory import LOCAL
from ireebench_async.device.probe import probe
from ireebench_async.suite.suite import Suite
from ireebench_async.support.files import replacing
from ireebench_async.support.tasks import gather
from ireebench_async.transport.connections import Connections

T = TypeVar("T")
AS_BUILT = Target("as built", "", ())


@dataclass
class Cell:
    model: Model
    target: Target
    variant: Variant
    status: Literal["ok", "failed", "skipped"] = "ok"
    module: Module | None = None
    error: str | None = None

    @property
    def flags(self) -> tuple[str, ...]:
        return compile_flags(self.target, self.variant, self.model.compile_flags)

    @property
    def stem(self) -> str:
        return file_name(
            f"{self.model.name}-{self.target.name}-{self.variant.name}".replace(":", "-").replace(
                " ", "-"
            )
        )


async def plan_cells(suite: Suite, target_names: Sequence[str]) -> list[Cell]:
    async with Connections() as connections:
        native = (await probe(connections.transport(LOCAL))).cpu
    targets = [
        named_target(name, native) for name in dict.fromkeys(name.lower() for name in target_names)
    ]
    cells = []
    for entry in suite.entries:
        if format_of(entry.model).is_compiled:
            cells.append(Cell(entry.model, AS_BUILT, DEFAULT_VARIANT))
            continue
        for target in targets:
            for variant in suite.chosen_variants(entry.matrix):
                if variant_fits(variant, target):
                    cells.append(Cell(entry.model, target, variant))
                elif variant.name in entry.matrix.variants:
                    why = f"the variant {variant.name} is for {', '.join(variant.targets)}"
                    cells.append(Cell(entry.model, target, variant, "skipped", error=why))
    return cells


async def build_cells(
    shop: Workshop, suite: Suite, cells: list[Cell], finish: Callable[[Cell], Awaitable[T]]
) -> list[T]:
    """`finish` is called for each cell as soon as it is built, or has failed."""
    in_flight, done = anyio.Semaphore(shop.jobs + 1), 0

    async def build(cell: Cell) -> T:
        nonlocal done
        label = f"{cell.target.name}, {cell.variant.name}"
        async with in_flight:
            try:
                if cell.status == "ok":
                    cell.module = await build_module(
                        shop, cell.model, cell.flags, build=suite.iree_build, label=label
                    )
            except CaseError as error:
                cell.status, cell.error = (
                    "skipped" if error.cause == Cause.UNSUPPORTED else "failed",
                    str(error),
                )
            done += 1
            shop.say(f"[{done}/{len(cells)}] {cell.model.name} for {label}: {cell.status}")
            return await finish(cell)

    return await gather(build, cells)


def place_module(shop: Workshop, cell: Cell, folder: Path | None) -> Path:
    """The module under a name that says what it is: a copy in `folder`, or else a link in the cache."""
    assert cell.module
    if not folder:
        return shop.cache.named(cell.module.digest, f"{cell.stem}.vmfb")
    with replacing(path := folder.absolute() / f"{cell.stem}.vmfb") as partial:
        shutil.copyfile(shop.cache.blob(cell.module.digest), partial)
    return path
