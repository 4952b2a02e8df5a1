"""The nightly on the queue: the same workflow, with each of its sweeps a job."""

import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from temporalio.client import Client

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Group
from ireebench_async.core.errors import IreebenchError, UsageError
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import file_name
from ireebench_async.lab import client as queue
from ireebench_async.lab.follow import follow
from ireebench_async.lab.job import QueuedJob, read_job
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.lab.workflows import JobRef
from ireebench_async.record.history import default_path
from ireebench_async.record.request import NightOptions, Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plans import StoredPlan
from ireebench_async.views.night import REPORTS
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.nightly import nightly
from ireebench_async.workflow.webhook import post_no_night


class QueueSweeper:
    """Makes a job of each sweep of one night."""

    def __init__(
        self, client: Client, store: SharedStore, night: QueuedJob, priority: str = "nightly"
    ) -> None:
        self._client = client
        self._store = store
        self._night = night
        self._priority = priority

    async def __call__(self, folder: RunFolder) -> None:
        job = self._night
        if isinstance(folder.request.plan, StoredPlan):
            job = await self._rerun_job(folder.request, folder.request.plan)
        job = await _as_first_submitted(self._store, job)
        await queue.submit(self._client, self._store, job, self._priority)
        await follow(self._client, self._store, job, folder)

    async def _rerun_job(self, request: Request, plan: StoredPlan) -> QueuedJob:
        """The queue addresses slots, so any twin may do a device's rerun."""
        devices = self._night.request.devices
        slots = {device.name: device.slot for device in devices}
        groups: dict[str, list[Group]] = {}
        for name, device_groups in plan.groups.items():
            groups.setdefault(slots[name], []).extend(device_groups)
        cache = Cache()
        for digest in blobs_of(case.recipe for case in plan.cases):
            await self._store.put_blob(digest, cache.blob(digest))
        twins = tuple(device for device in devices if device.slot in groups)
        request = replace(request, plan=None, devices=twins, history=None)
        return replace(self._night, request=request, groups=groups)


async def _as_first_submitted(store: SharedStore, job: QueuedJob) -> QueuedJob:
    """Jobs are named after the night, so a keeper that restarts joins them and repeats nothing."""
    with suppress(UsageError):
        return await read_job(store, job.request.id)
    return job


async def run_night(
    client: Client,
    ref: JobRef,
    name: str,
    runs: Path,
    history_path: Path | None,
    webhook: str | None,
    *,
    is_last_attempt: bool = True,
) -> dict[str, object]:
    name = file_name(name.replace(":", ""))
    options = NightOptions(webhook=webhook)
    try:
        return await _run_night(client, ref, runs / name, history_path, options)
    except (IreebenchError, OSError) as error:
        if webhook and is_last_attempt:
            await post_no_night(options, name, without_secrets(str(error)))
        raise


async def _run_night(
    client: Client, ref: JobRef, folder: Path, history_path: Path | None, options: NightOptions
) -> dict[str, object]:
    store = SharedStore(ref.store)
    name = folder.name
    shutil.rmtree(folder, ignore_errors=True)  # an earlier attempt's. The store has all of it
    template = await read_job(store, ref.id)
    # Its files are written again, and so is the template, so that an expiry rule spares them.
    for files in template.files.values():
        for digest in files.values():
            await store.renew_blob(digest, Cache())
    request = replace(await queue.with_devices(client, store, template), id=f"{name}-sweep")
    job = await _as_first_submitted(store, replace(template, request=request))
    front_end = FrontEnd(history_path or default_path(), sweeper=QueueSweeper(client, store, job))
    night = await nightly(job.request, folder, front_end, options)
    for report in REPORTS:
        if (folder / report).exists():
            await store.upload(f"reports/{name}/{report}", folder / report)
    return {
        "status": int(night.outcome.status),
        "headline": night.outcome.conclusion.headline,
        "confirmed": len(night.verdict.confirmed) if night.verdict else 0,
        "folder": str(folder),
        "webhook_error": night.webhook_error,
    }
