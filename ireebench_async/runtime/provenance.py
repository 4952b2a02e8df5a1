"""What every runtime says of how it made a case."""

from collections.abc import Sequence

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.provenance import BuiltWith, Export, Fed, Provenance
from ireebench_async.support.packages import package_version

NO_COMPILER = "none"


def tool_version(tool: Tool, package: str) -> str:
    """A program of the user's has no way to say its version, so its files stand for that."""
    if tool.flavour in ("custom", "native"):
        return f"{tool.version or tool.flavour} ({tool.bundles['tool'].id[:12]})"
    return package_version(package) or "unknown"


async def provenance_of(
    workshop: Workshop,
    model: Model,
    feed: Feed,
    compiler: str,
    flags: Sequence[str] = (),
    *,
    route: str | None = None,
    notes: Sequence[str] = (),
) -> Provenance:
    """But for the runtime's version, which depends on the device."""
    cache = workshop.cache
    source = await open_source(workshop, model)
    others = dict(source.files)
    for position, part in enumerate(model.modules):
        others[f"module {position + 1}"] = await fetch(workshop, part.source, advise=False)
    exporters = await format_of(model).exporters(workshop, model)
    built_with = BuiltWith(
        compiler,
        runtime="",
        flags=tuple(flags),
        model_sha256=await cache.digest(source.path),
        weights_sha256={name: await cache.digest(path) for name, path in others.items()},
        export=Export(route, exporters, source.revision) if exporters else None,
    )
    inputs = tuple(Fed(each.name, each.slot.type) for each in feed.inputs)
    solution = feed.solution
    return Provenance(inputs, built_with, (*solution.notes, *notes), solution.dims, solution.items)


def run_by(provenance: Provenance, runtime: str) -> Provenance:
    assert provenance.built_with
    return replace(provenance, built_with=replace(provenance.built_with, runtime=runtime))
