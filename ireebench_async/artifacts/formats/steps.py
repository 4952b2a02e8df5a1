"""The usual steps of a format that needs a library. Each runs a job, and caches what it gives."""

from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.formats.base import Source
from ireebench_async.artifacts.signature import Function
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workload import Value, call_for_values, input_values
from ireebench_async.artifacts.workshop import ChildJob, Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.paths import check_names
from ireebench_async.support.packages import package_version

# The file that an importing job writes its MLIR to, as text or as bytecode.
IMPORTED = "imported"
_DESCRIPTIONS = "descriptions-2"  # a job that reads more needs a new name here


class Description(Struct, frozen=True):
    """What a file says of itself. It is stored in the cache, so a new field needs a default."""

    signature: Function
    opset: int = 0
    external_files: tuple[str, ...] = ()
    custom_operators: tuple[str, ...] = ()


async def describe(workshop: Workshop, model: Model, path: Path, job: ChildJob) -> Description:
    """`job(path)` returns a `Description`."""

    async def read() -> Description:
        with workshop.cache.scratch() as folder:
            try:
                return await workshop.call(job, folder, Description, Cause.IMPORT, path=str(path))
            except CaseError as error:
                raise CaseError(Cause.IMPORT, f"cannot read {model.source}: {error}") from None

    digest = await workshop.cache.digest(path)
    return await workshop.cache.memo(_DESCRIPTIONS, digest, Description, read)


async def open_described(workshop: Workshop, model: Model, job: ChildJob) -> Source:
    """Open a file with the signature and the other files that `describe` finds in it."""
    path = await fetch(workshop, model.source, model.sha256)
    main_digest = await workshop.cache.digest(path)
    description = await describe(workshop, model, path, job)
    check_names(description.external_files, model.source)
    files = {name: path.parent / name for name in description.external_files}
    other_digests = [await workshop.cache.digest(file) for file in files.values()]
    return Source(path, digest_of(main_digest, other_digests), description.signature, files)


async def convert(
    workshop: Workshop, model: Model, source: Source, key: object, job: ChildJob, **options: object
) -> Path:
    """`job(path, **options)` writes the file `IMPORTED`. `key` is the format's `import_key`."""

    async def run() -> str:
        workshop.begin(f"importing {model.name}")
        path = str(source.path)
        with workshop.cache.scratch() as folder:
            try:
                await workshop.call(job, folder, type(None), Cause.IMPORT, path=path, **options)
            except CaseError as error:
                raise CaseError(Cause.IMPORT, f"cannot import {model.source}: {error}") from None
            return await workshop.cache.take(folder / IMPORTED)

    digest = await workshop.cache.memo("imports", key, str, run)
    # The compiler names executables after the file, and a blob's name would tell nobody anything.
    return workshop.cache.named(digest, "model.mlir")


async def run_reference(
    workshop: Workshop,
    model: Model,
    source: Source,
    job: ChildJob,
    package: str,
    delegate: str | None = None,
) -> tuple[Value, ...]:
    """`job(path, specs)` runs the model with `package`, and is given `delegate` if there is one.

    It gets its inputs from `jobs.read_arrays(specs)`, and returns `jobs.write_arrays(outputs)`.
    """
    assert source.signature, "a reference needs a signature to make its inputs from"
    inputs = await input_values(workshop, model, source.signature.inputs)

    async def run() -> tuple[Value, ...]:
        specs = [value.spec(workshop.cache.blob(value.digest)) for value in inputs]
        options = {"delegate": delegate} if delegate else {}
        return await call_for_values(workshop, job, path=str(source.path), specs=specs, **options)

    key = (source.digest, inputs, package_version(package), delegate)
    return await workshop.cache.memo("references", key, tuple[Value, ...], run)
