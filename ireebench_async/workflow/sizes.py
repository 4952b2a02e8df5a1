"""How big a module is, and what it is made of."""

import gzip
import shutil
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import anyio.to_thread
import msgspec
import orjson
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import build_module
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.support.files import read_text, replacing
from ireebench_async.workflow.compile_matrix import Cell, place_module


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
    error: str | None = None
    growth: float | None = (
        None  # of the module or its gzip, whichever grew more since an earlier report
    )


def _compress(module: Path, to: Path) -> int:
    with (
        module.open("rb") as source,
        to.open("wb") as raw,
        gzip.GzipFile("", "wb", 9, raw, mtime=0) as packed,
    ):
        shutil.copyfileobj(source, packed)
    return to.stat().st_size


def _parts(module: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(module) as archive:
            members = [each for each in archive.infolist() if each.filename != "module.fb"]
    except zipfile.BadZipFile:
        with module.open("rb") as file:
            if file.read(12)[8:] != b"IREE":
                raise CaseError(Cause.IMPORT, "it is not a whole IREE module") from None
        return {}  # built without the zip wrapper, which is what names the parts
    code = [each for each in members if not each.filename.endswith(".bin")]
    return {
        "constant_bytes": sum(each.file_size for each in members if each not in code),
        "executables": tuple(Executable(each.filename, each.file_size) for each in code),
    }


async def measure_sizes(
    shop: Workshop, cell: Cell, *, build: str | None, keep: Path | None, web: Path | None
) -> Sizes:
    sizes = Sizes(
        model=cell.model.name,
        target=cell.target.name,
        variant=cell.variant.name,
        status=cell.status,
        error=cell.error,
    )
    if not cell.module:
        return sizes
    path, statistics = shop.cache.blob(cell.module.digest), cell.module.statistics
    try:
        parts = _parts(path)
        if keep and statistics:
            # A compile of its own, because dumping changes a wasm module's bytes.
            folder = (keep / cell.stem).absolute()
            dumps = [
                f"--iree-hal-dump-executable-{kind}-to={folder / kind}"
                for kind in ("sources", "binaries")
            ]
            await build_module(
                shop, cell.model, [*cell.flags, *dumps], build=build, label="its dumps", fresh=True
            )
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(shop.cache.blob(statistics), folder / "statistics.json")
    except CaseError as error:
        return replace(sizes, status="failed", error=str(error))
    with shop.cache.scratch() as scratch:
        async with shop.busy():
            gzip_bytes = await anyio.to_thread.run_sync(_compress, path, scratch / "gz")
        if web:
            with replacing(Path(f"{place_module(shop, cell, web)}.gz")) as partial:
                shutil.copyfile(scratch / "gz", partial)
    totals = (
        orjson.loads(shop.cache.blob(statistics).read_bytes())["stream-aggregate"]["execution"]
        if statistics
        else {}
    )
    return replace(
        sizes,
        module_bytes=path.stat().st_size,
        gzip_bytes=gzip_bytes,
        dispatch_count=totals.get("dispatch-count"),
        transient_bytes=totals.get("transient-memory-size"),
        compile_seconds=round(cell.module.compile_seconds, 2) or None,
        **parts,
    )


def read_report(path: Path) -> list[Sizes]:
    try:
        return msgspec.json.decode(read_text(path), type=list[Sizes])
    except msgspec.DecodeError as error:
        raise UsageError(f"{path}: not the output of `ireebench sizes --json`: {error}.") from None


def with_growth(now: Iterable[Sizes], earlier: Iterable[Sizes]) -> list[Sizes]:
    before = {(each.model, each.target, each.variant): each for each in earlier}

    def grown(sizes: Sizes) -> Sizes:
        old = before.get((sizes.model, sizes.target, sizes.variant))
        pairs = (
            [(sizes.module_bytes, old.module_bytes), (sizes.gzip_bytes, old.gzip_bytes)]
            if old
            else []
        )
        return replace(
            sizes, growth=max((new / was - 1 for new, was in pairs if new and was), default=None)
        )

    return list(map(grown, now))
