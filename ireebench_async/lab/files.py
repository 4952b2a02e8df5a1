"""The submitter's models and programs, into the store and out of it on a worker."""

import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.importers import open_source
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.artifacts.toolchain import build_files
from ireebench_async.artifacts.workload import file_in, split_parameter
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.lab.job import QueuedJob
from ireebench_async.lab.store import SharedStore
from ireebench_async.record.request import Request
from ireebench_async.suite.suite import Entry
from ireebench_async.support.files import replacing


async def _with_paths(model: Model, change: Callable[[str], Awaitable[str]]) -> Model:
    async def one(head: str, path: str) -> str:
        return head + (await change(path) if path and not is_remote(path) else path)

    return replace(
        model,
        source=await one("", model.source),
        inputs=tuple([await one(*file_in(spec)) for spec in model.inputs]),
        expected_outputs=tuple([await one(*file_in(spec)) for spec in model.expected_outputs]),
        parameters=tuple([await one(*split_parameter(spec)) for spec in model.parameters]),
    )


async def upload_files(
    store: SharedStore, shop: Workshop, request: Request
) -> dict[str, dict[str, str]]:
    files: dict[str, dict[str, str]] = {}

    async def add(path: str, name: str, file: Path) -> None:
        files.setdefault(path, {})[name] = digest = await shop.cache.digest(file)
        await store.put_blob(digest, file)

    async def upload(path: str) -> str:
        await add(path, os.path.basename(path), Path(path))
        return path

    for model in (entry.model for entry in request.suite.entries):
        await _with_paths(model, upload)
        if model.format == "onnx" and not is_remote(model.source):
            described = (await open_source(shop, model)).description
            for name in described.external_files if described else ():
                await add(model.source, name, Path(model.source).parent / name)
    if build := request.suite.iree_build:
        for name, file in build_files(build).items():
            await add(build, name, file)
    if request.settings.capture_tool:
        await upload(request.settings.capture_tool)
    return files


async def localized(
    store: SharedStore, shop: Workshop, job: QueuedJob, request: Request
) -> Request:
    """The request with its files fetched to this machine, under their own names."""

    async def folder_for(path: str) -> Path:
        folder = shop.cache.root / "submitted" / digest_of(job.files[path])
        for name, digest in job.files[path].items():
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise UsageError(f"{path} names a file outside its own folder: {name}")
            if not (folder / name).exists():
                with replacing(folder / name) as partial:
                    await anyio.to_thread.run_sync(
                        shutil.copyfile, await store.get_blob(digest, shop.cache), partial
                    )
                    partial.chmod(0o755)
        os.utime(folder)
        return folder

    async def download(path: str) -> str:
        return str(await folder_for(path) / os.path.basename(path))

    suite, settings = request.suite, request.settings
    entries = tuple(
        [Entry(await _with_paths(each.model, download), each.matrix) for each in suite.entries]
    )
    build = str(await folder_for(suite.iree_build)) if suite.iree_build else None
    capture_tool = await download(settings.capture_tool) if settings.capture_tool else None
    return replace(
        request,
        suite=replace(suite, entries=entries, iree_build=build),
        settings=replace(settings, capture_tool=capture_tool),
    )
