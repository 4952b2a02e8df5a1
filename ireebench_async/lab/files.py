"""The submitter's models and programs, into the store and out of it on a worker."""

import os
import shutil
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.model_files import files_of, locations_in, relocated
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.artifacts.toolchain import build_files
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.lab.job import QueuedJob
from ireebench_async.lab.store import SharedStore
from ireebench_async.record.request import Request
from ireebench_async.support.files import replacing


async def upload_files(
    store: SharedStore, workshop: Workshop, request: Request
) -> dict[str, dict[str, str]]:
    """Returns, for each path in the request, the files that it stands for, as name to digest."""
    uploaded: dict[str, dict[str, str]] = {}

    async def add(path: str, name: str, file: Path) -> None:
        digest = await workshop.cache.digest(file)
        uploaded.setdefault(path, {})[name] = digest
        await store.put_blob(digest, file)

    async def upload(path: str) -> None:
        await add(path, os.path.basename(path), Path(path))

    for entry in request.suite.entries:
        model = entry.model
        for location in files_of(model):
            if not is_remote(location):  # workers download the others
                await upload(location)
        if not is_remote(model.source) and not format_of(model).is_one_file:
            source = await open_source(workshop, model)
            for name, file in source.files.items():
                await add(model.source, name, file)
    build = request.suite.iree_build
    if build:
        for name, file in build_files(build).items():
            await add(build, name, file)
    if request.settings.capture_tool:
        await upload(request.settings.capture_tool)
    return uploaded


async def _fetch_folder(store: SharedStore, workshop: Workshop, job: QueuedJob, path: str) -> Path:
    """A folder on this machine with the files that the submitter's `path` stands for."""
    files = job.files[path]
    folder = workshop.cache.root / "submitted" / digest_of(files)
    for name, digest in files.items():
        file = folder / name
        if not file.resolve().is_relative_to(folder.resolve()):
            raise UsageError(f"{path} names a file outside its own folder: {name}")
        if file.exists() and await workshop.cache.digest(file) == digest:
            continue
        with replacing(file) as partial:
            blob = await store.get_blob(digest, workshop.cache)
            await anyio.to_thread.run_sync(shutil.copyfile, blob, partial)
            partial.chmod(0o755)  # the store keeps no modes, and some of the files are programs
    os.utime(folder)  # pruning goes by a folder's time
    return folder


async def localized(
    store: SharedStore, workshop: Workshop, job: QueuedJob, request: Request
) -> Request:
    """The request with its files fetched to this machine, under their own names."""

    async def download(path: str) -> str:
        folder = await _fetch_folder(store, workshop, job, path)
        return str(folder / os.path.basename(path))

    named = {path for entry in request.suite.entries for path in locations_in(entry.model)}
    paths = {path: await download(path) for path in named & job.files.keys()}
    entries = [
        replace(entry, model=relocated(entry.model, lambda path: paths.get(path, path)))
        for entry in request.suite.entries
    ]
    build = None
    if request.suite.iree_build:
        build = str(await _fetch_folder(store, workshop, job, request.suite.iree_build))
    capture_tool = None
    if request.settings.capture_tool:
        capture_tool = await download(request.settings.capture_tool)
    return replace(
        request,
        suite=replace(request.suite, entries=tuple(entries), iree_build=build),
        settings=replace(request.settings, capture_tool=capture_tool),
    )
