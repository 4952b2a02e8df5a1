"""A queued job as the store holds it, with the submitter's files named by their content."""

import os
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.build.importers import open_source
from ireebench_async.build.sources import is_remote
from ireebench_async.build.workload import file_in, split_parameter
from ireebench_async.build.workshop import Workshop
from ireebench_async.core.case import Group, Model, digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import file_name
from ireebench_async.device.selection import Choice
from ireebench_async.lab.store import SharedStore
from ireebench_async.record.request import Request
from ireebench_async.support.files import replacing

JOB_FORMAT = 1


class QueuedJob(Struct, frozen=True, kw_only=True):
    format: int = JOB_FORMAT
    request: Request
    files: dict[str, dict[str, str]] = {}  # by the submitter's path: that file's digest first, then its weights'
    groups: dict[str, list[Group]] | None = None  # by slot, for stored bytes in place of a suite
    choice: Choice = Choice()
    patience: float = 600.0


def job_file(job_id: str) -> str:
    return f"jobs/{job_id}/job.json"


def slot_file(job_id: str, slot: str, name: object) -> str:
    return f"jobs/{job_id}/{file_name(slot)}/{name}"


async def read_job(store: SharedStore, job_id: str) -> QueuedJob:
    job = msgspec.json.decode(await store.need(job_file(job_id)), type=QueuedJob)
    if job.format > JOB_FORMAT:
        raise UsageError(f"the job has format {job.format}, and this ireebench reads up to {JOB_FORMAT}. Upgrade it.")
    return job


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


async def upload_files(store: SharedStore, shop: Workshop, request: Request) -> dict[str, dict[str, str]]:
    files: dict[str, dict[str, str]] = {}

    async def add(path: str, name: str) -> None:
        file = Path(path).parent / name
        files.setdefault(path, {})[name] = digest = await shop.cache.digest(file)
        await store.put_blob(digest, file)

    async def upload(path: str) -> str:
        await add(path, os.path.basename(path))
        return path

    for model in (entry.model for entry in request.suite.entries):
        await _with_paths(model, upload)
        if (
            model.format == "onnx"
            and not is_remote(model.source)
            and (described := (await open_source(shop, model)).description)
        ):
            for name in described.external_files:
                await add(model.source, name)
    return files


async def localized(store: SharedStore, shop: Workshop, job: QueuedJob, model: Model) -> Model:
    """The model with its files fetched to this machine, under their own names."""

    async def download(path: str) -> str:
        folder = shop.cache.root / "submitted" / digest_of(job.files[path])
        for name, digest in job.files[path].items():
            if not (folder / name).resolve().is_relative_to(folder.resolve()):
                raise UsageError(f"{path} names a file outside its own folder: {name}")
            if not (folder / name).exists():
                with replacing(folder / name) as partial:
                    shutil.copyfile(await store.get_blob(digest, shop.cache), partial)
        os.utime(folder)
        return str(folder / os.path.basename(path))

    return await _with_paths(model, download)
