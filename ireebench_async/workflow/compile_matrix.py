"""Building models x targets x variants. A failure costs one cell."""

import shutil
from collections.abc import Awaitable, Callable, Iterable, Sequence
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
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.text import file_name
from ireebench_async.device.inventory import LOCAL
from ireebench_async.device.probe import probe
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.only import is_chosen, unmatched
from ireebench_async.suite.suite import Suite
from ireebench_async.support.files import replacing
from ireebench_async.support.tasks import gather
from ireebench_async.transport.connections import Connections

T = TypeVar("T")
AS_BUILT = Target("as built", "", ())


@dataclass
class Cell:
    """One model for one target and variant. `build_cells` fills in how its build went."""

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
    def name(self) -> str:
        """The model's, with its sizes if there is a module for each."""
        return "-".join(filter(None, [self.model.name, self.model.shape]))

    @property
    def stem(self) -> str:
        model = self.name
        if self.model.shape:
            model = model.replace("=", "-").replace(",", "-")
        name = f"{model}-{self.target.name}-{self.variant.name}"
        return file_name(name.replace(":", "-").replace(" ", "-"))


def _distinct(cells: Iterable[Cell]) -> list[Cell]:
    """A model may be listed twice, and cells of one name would write one file."""
    by_stem: dict[str, Cell] = {}
    for cell in cells:
        earlier = by_stem.setdefault(cell.stem, cell)
        if earlier.status == "skipped":
            by_stem[cell.stem] = cell
        elif cell.status == "ok" and cell.flags != earlier.flags:
            earlier.status = "failed"
            earlier.error = f"it is listed twice, with different flags for {cell.variant.name}"
    return list(by_stem.values())


async def plan_cells(suite: Suite, target_names: Sequence[str]) -> list[Cell]:
    async with Connections() as connections:
        this_machine = await probe(connections.transport(LOCAL))
    distinct_names = dict.fromkeys(name.lower() for name in target_names)
    targets = [named_target(name, this_machine.cpu) for name in distinct_names]
    cells = _distinct(cell for entry in suite.entries for cell in cells_of(suite, entry, targets))
    keys = [
        (f"{cell.model.name}/{cell.target.name}/{cell.variant.name}", cell.model.name)
        for cell in cells
    ]
    for pattern in unmatched(suite.only, keys):
        raise UsageError(f"--only {pattern} matches no model, and no MODEL/TARGET/VARIANT.")
    return [cell for cell, key in zip(cells, keys, strict=True) if is_chosen(*key, suite.only)]


def cells_of(suite: Suite, entry: Entry, targets: Sequence[Target]) -> list[Cell]:
    """A variant that does not fit a target is left out, or skipped if it was asked for by name."""
    if format_of(entry.model).is_compiled:
        return [Cell(entry.model, AS_BUILT, DEFAULT_VARIANT)]
    cells = []
    for target in targets:
        for variant in suite.chosen_variants(entry):
            if variant_fits(variant, target):
                cells.append(Cell(entry.model, target, variant))
            elif variant.name in entry.matrix.variants:
                reason = f"the variant {variant.name} is for {', '.join(variant.targets)}"
                cells.append(Cell(entry.model, target, variant, "skipped", error=reason))
    return cells


async def build_cells(
    workshop: Workshop, suite: Suite, cells: list[Cell], finish: Callable[[Cell], Awaitable[T]]
) -> list[T]:
    """`finish` is called for each cell as soon as it is built, or has failed."""
    # One more than can compile at once, so that the next cell is waiting when a job ends.
    in_flight = anyio.Semaphore(workshop.jobs + 1)
    ended = 0

    async def build_and_finish(cell: Cell) -> T:
        nonlocal ended
        label = f"{cell.target.name}, {cell.variant.name}"
        async with in_flight:
            if cell.status == "ok":
                await _build(workshop, cell, suite.iree_build, label)
            ended += 1
            workshop.say(f"[{ended}/{len(cells)}] {cell.model.name} for {label}: {cell.status}")
            return await finish(cell)

    return await gather(build_and_finish, cells)


async def _build(workshop: Workshop, cell: Cell, build: str | None, label: str) -> None:
    try:
        cell.module = await build_module(workshop, cell.model, cell.flags, build=build, label=label)
    except CaseError as error:
        cell.status = "skipped" if error.cause == Cause.UNSUPPORTED else "failed"
        cell.error = str(error)


def place_module(workshop: Workshop, cell: Cell, folder: Path | None) -> Path:
    """The module under a telling name: a copy in `folder`, or else a link in the cache."""
    assert cell.module
    name = f"{cell.stem}.vmfb"
    if not folder:
        return workshop.cache.named(cell.module.digest, name)
    path = folder.absolute() / name
    with replacing(path) as partial:
        shutil.copyfile(workshop.cache.blob(cell.module.digest), partial)
    return path
