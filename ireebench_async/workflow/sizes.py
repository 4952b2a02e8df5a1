"""How big a module is, and what it is made of."""

import gzip
import shutil
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import build_module, execution_totals
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.support.files import read_text, replacing
from ireebench_async.workflow.compile_matrix import Cell, place_module

_IDENTIFIER = b"IREE"
_IDENTIFIER_OFFSET = 8


class Executable(Struct, frozen=True):
    name: str
    bytes: int


class Sizes(Struct, frozen=True, kw_only=True):
    """What is not known is null, never zero."""

    model: str
    target: str
    variant: str = "default"
    status: str
    module_bytes: int | None = None
    gzip_bytes: int | None = None
    constant_bytes: int | None = None
    executables: tuple[Executable, ...] = ()
    dispatch_count: int | None = None
    transient_bytes: int | None = None
    compile_seconds: float | None = None
    export: str | None = None  # the route out of PyTorch
    error: str | None = None
    # Since an earlier report: of the module or of its gzip, whichever grew more.
    growth: float | None = None


@dataclass(frozen=True)
class _Parts:
    constant_bytes: int | None = None
    executables: tuple[Executable, ...] = ()


async def measure_sizes(
    workshop: Workshop, cell: Cell, *, build: str | None, keep: Path | None, web: Path | None
) -> Sizes:
    """The compiler's dumps go to the folder `keep`, and the module with its gzip to `web`."""
    sizes = Sizes(
        model=cell.name,
        target=cell.target.name,
        variant=cell.variant.name,
        status=cell.status,
        error=cell.error,
    )
    if not cell.module:
        return sizes
    module = workshop.cache.blob(cell.module.digest)
    statistics = cell.module.statistics
    try:
        parts = _parts(module)
        if keep and statistics:
            folder = (keep / cell.stem).absolute()
            await _dump_executables(workshop, cell, build, folder)
            shutil.copyfile(workshop.cache.blob(statistics), folder / "statistics.json")
    except CaseError as error:
        return replace(sizes, status="failed", error=str(error))
    gzip_bytes = await _gzip_size(workshop, cell, module, web)
    totals = execution_totals(workshop.cache, cell.module)
    return replace(
        sizes,
        module_bytes=module.stat().st_size,
        gzip_bytes=gzip_bytes,
        constant_bytes=parts.constant_bytes,
        executables=parts.executables,
        dispatch_count=totals.get("dispatch-count"),
        transient_bytes=totals.get("transient-memory-size"),
        export=cell.module.route,
        compile_seconds=round(cell.module.compile_seconds, 2) or None,
    )


def _is_bare_module(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(_IDENTIFIER_OFFSET)
        return file.read(len(_IDENTIFIER)) == _IDENTIFIER


def _parts(module: Path) -> _Parts:
    """A module is also a zip file, of its program, its constants and its executables."""
    try:
        with zipfile.ZipFile(module) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        if not _is_bare_module(module):
            raise CaseError(Cause.IMPORT, "it is not a whole IREE module") from None
        return _Parts()  # built without the zip wrapper, which is what names the parts
    constant_bytes = 0
    executables = []
    for member in members:
        if member.filename.endswith(".bin"):
            constant_bytes += member.file_size
        elif member.filename != "module.fb":
            executables.append(Executable(member.filename, member.file_size))
    return _Parts(constant_bytes, tuple(executables))


async def _dump_executables(
    workshop: Workshop, cell: Cell, build: str | None, folder: Path
) -> None:
    """In a compile of its own, because dumping changes a wasm module's bytes."""
    flags = [
        *cell.flags,
        f"--iree-hal-dump-executable-sources-to={folder / 'sources'}",
        f"--iree-hal-dump-executable-binaries-to={folder / 'binaries'}",
    ]
    await build_module(workshop, cell.model, flags, build=build, label="its dumps", fresh=True)
    folder.mkdir(parents=True, exist_ok=True)


async def _gzip_size(workshop: Workshop, cell: Cell, module: Path, web: Path | None) -> int:
    with workshop.cache.scratch() as scratch:
        compressed = scratch / "gz"
        async with workshop.busy():
            await anyio.to_thread.run_sync(_compress, module, compressed)
        if web:
            published = place_module(workshop, cell, web)
            with replacing(Path(f"{published}.gz")) as partial:
                shutil.copyfile(compressed, partial)
        return compressed.stat().st_size


def _compress(module: Path, to: Path) -> None:
    """With no name or time in the header, so that the same module gives the same bytes."""
    with (
        module.open("rb") as source,
        to.open("wb") as raw,
        gzip.GzipFile(filename="", mode="wb", compresslevel=9, fileobj=raw, mtime=0) as packed,
    ):
        shutil.copyfileobj(source, packed)


def read_report(path: Path) -> list[Sizes]:
    try:
        return msgspec.json.decode(read_text(path), type=list[Sizes])
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: not the output of `ireebench sizes --json`: {error}.") from None


def _identity(sizes: Sizes) -> tuple[str, str, str]:
    return sizes.model, sizes.target, sizes.variant


def _growth(now: Sizes, before: Sizes | None) -> float | None:
    if not before:
        return None
    pairs = [(now.module_bytes, before.module_bytes), (now.gzip_bytes, before.gzip_bytes)]
    return max((new / old - 1 for new, old in pairs if new and old), default=None)


def with_growth(now: Iterable[Sizes], earlier: Iterable[Sizes]) -> list[Sizes]:
    before = {_identity(sizes): sizes for sizes in earlier}
    return [replace(sizes, growth=_growth(sizes, before.get(_identity(sizes)))) for sizes in now]
