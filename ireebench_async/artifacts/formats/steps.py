"""The usual steps of a format that needs a library. Each runs a job, and caches what it gives.

A job is given `Source.for_a_job()`: the `path`, and the other `files` if there are any.
"""

import dataclasses
from pathlib import Path

from ireebench_async.artifacts.arrays import call_for_values
from ireebench_async.artifacts.formats.base import Description, Source
from ireebench_async.artifacts.inputs.feed import Feed, Value
from ireebench_async.artifacts.sources import fetch, fetch_beside
from ireebench_async.artifacts.workshop import ChildJob, Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.paths import check_names
from ireebench_async.support.packages import package_version

# The file that an importing job writes its MLIR to, as text or as bytecode.
IMPORTED = "imported"
# These name memos. A job that reads more, or computes otherwise, needs a new name.
_DESCRIPTIONS = "descriptions-3"
_REFERENCES = "references-3"


async def describe(workshop: Workshop, model: Model, path: Path, job: ChildJob) -> Description:
    """`job(path)` returns a `Description`."""

    async def read() -> Description:
        with workshop.cache.scratch() as folder:
            try:
                found = await workshop.call(job, folder, Description, Cause.IMPORT, path=str(path))
            except CaseError as error:
                raise CaseError(Cause.IMPORT, f"cannot read {model.source}: {error}") from None
        await workshop.cache.check_unchanged(path)
        return found

    key = (await workshop.cache.digest(path), getattr(job, "__name__", job))
    return await workshop.cache.memo(_DESCRIPTIONS, key, Description, read)


async def open_described(workshop: Workshop, model: Model, job: ChildJob) -> Source:
    """Open a file with the functions and the other files that `describe` finds in it."""
    path = await fetch(workshop, model.source, model.sha256)
    main_digest = await workshop.cache.digest(path)
    description = await describe(workshop, model, path, job)
    names = description.external_files
    check_names(names, model.source)
    files = {name: await fetch_beside(workshop, model.source, path, name) for name in names}
    other_digests = [await workshop.cache.digest(file) for file in files.values()]
    return Source(path, digest_of(main_digest, other_digests), description, files)


def with_static_shapes(source: Source, feed: Feed) -> Source:
    """For a format that fixes the shapes as it imports."""
    digest = digest_of(source.digest, feed.function, feed.shapes)
    return dataclasses.replace(source, digest=digest, fitted_to=feed)


def refuse_objects(description: Description, advice: str) -> None:
    """IREE has only tensors of numbers."""
    for function in description.functions.values():
        for kind, slots in (("input", function.inputs), ("output", function.outputs)):
            for position, slot in enumerate(slots):
                if not slot.is_numeric:
                    what = f"its {kind} '{slot.label(position, kind)}' has the type {slot.type}"
                    raise CaseError(Cause.IMPORT, f"{what}, which IREE cannot compile. {advice}")


async def convert(
    workshop: Workshop, model: Model, source: Source, key: object, job: ChildJob, **options: object
) -> Path:
    """`job(path, **options)` writes the file `IMPORTED`. `key` is the format's `import_key`."""

    async def run() -> str:
        workshop.begin(f"importing {model.name}")
        with workshop.cache.scratch() as folder:
            try:
                arguments = source.for_a_job() | options
                await workshop.call(job, folder, type(None), Cause.IMPORT, **arguments)
            except CaseError as error:
                raise CaseError(Cause.IMPORT, f"cannot import {model.source}: {error}") from None
            await workshop.cache.check_unchanged(*source.paths)
            return await workshop.cache.take(folder / IMPORTED)

    digest = await workshop.cache.memo("imports", key, str, run)
    # The compiler names executables after the file, and a blob's name would tell nobody anything.
    return workshop.cache.named(digest, "model.mlir")


async def run_reference(
    workshop: Workshop,
    source: Source,
    feed: Feed,
    job: ChildJob,
    package: str,
    delegate: str | None = None,
) -> tuple[Value, ...]:
    """`job(path, specs)` runs the model with `package`, and is given `delegate` if there is one.

    It gets its inputs from `arrays.read_arrays(specs)`, and returns `arrays.write_arrays(outputs)`.
    """

    async def run() -> tuple[Value, ...]:
        options = {"delegate": delegate} if delegate else {}
        specs = feed.specs(workshop.cache.blob)
        values = await call_for_values(workshop, job, **source.for_a_job(), specs=specs, **options)
        await workshop.cache.check_unchanged(*source.paths)
        return values

    key = (source.digest, feed.values, package_version(package), delegate)
    return await workshop.cache.memo(_REFERENCES, key, tuple[Value, ...], run)
