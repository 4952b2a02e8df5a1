"""Following a job into a run folder."""

import itertools
import shutil
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import anyio
from msgspec.structs import replace
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.errors import IreebenchError
from ireebench_async.core.events import CaseFinished, DeviceState, Event, Reporter, RunStarted
from ireebench_async.lab.client import submit
from ireebench_async.lab.job import QueuedJob, job_file, read_job, read_plan, slot_file
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.record.journal import parse_event
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import is_settled
from ireebench_async.runtime.base import trace_path
from ireebench_async.support.files import replacing
from ireebench_async.workflow.dry_run import Preview

# Waiting mends neither. The job goes on, and can be followed with another key.
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)


async def _status(client: Client, job_id: str) -> WorkflowExecutionStatus | None:
    try:
        return (await client.get_workflow_handle(job_id).describe()).status
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            # It is past the server's retention, and the store still has it.
            return WorkflowExecutionStatus.COMPLETED
        if error.status in _REFUSALS:
            raise
        return WorkflowExecutionStatus.RUNNING  # a restarting server loses nothing


async def log_entries(
    client: Client, store: SharedStore, job: QueuedJob
) -> AsyncIterator[list[Event]]:
    """Each slot's log as it grows, until the job ends."""
    request = job.request
    next_entry = dict.fromkeys((device.slot for device in request.devices), 0)
    while True:
        status = await _status(client, request.id)  # first, so that no last entry is missed
        for slot in next_entry:
            while True:
                data = await store.read(slot_file(request.id, slot, f"log/{next_entry[slot]}"))
                if data is None:
                    break
                next_entry[slot] += 1
                yield list(filter(None, map(parse_event, data.splitlines())))
        if status != WorkflowExecutionStatus.RUNNING:
            break
        await anyio.sleep(0.2 + len(next_entry) / 200)  # each round reads once for each slot
    if status != WorkflowExecutionStatus.COMPLETED:
        why = f"the job was {status.name.lower() if status else 'lost'}"
        yield [DeviceState("failed", why, device=device.name) for device in request.devices]


async def follow(client: Client, store: SharedStore, job: QueuedJob, folder: RunFolder) -> None:
    """Copy the job's events into the run folder, with the traces and what a replay needs."""
    cache = Cache()
    names = tuple(device.name for device in job.request.devices)
    folder.emit(RunStarted(folder.request.id, names, folder.resumed))
    already_here = set(folder.state.by_identity)
    async for entry in log_entries(client, store, job):
        finished = {event.result.identity for event in entry if isinstance(event, CaseFinished)}
        if finished and finished <= already_here:
            continue
        for event in entry:
            if not isinstance(event, CaseFinished):
                folder.emit(event)
            elif event.result.identity not in already_here:
                folder.emit(await _with_files(store, cache, event, folder.path))
    for name in names:
        if name not in folder.state.failed_devices:
            Reporter(folder.emit, name).state("done")


async def resume(client: Client, store: SharedStore, priority: str, folder: RunFolder) -> None:
    """Catch up with the folder's job and those that have resumed it, then queue what they left."""
    job = await read_job(store, folder.request.id)
    for count in itertools.count(1):
        await follow(client, store, job, folder)
        next_id = f"{folder.request.id}-resume{count}"
        if await store.read(job_file(next_id)) is None:
            break
        job = await read_job(store, next_id)
    state = folder.state
    if state.is_incomplete or state.failed_devices:
        settled = tuple(result.identity for result in state.results if is_settled(result))
        job = replace(job, request=replace(job.request, id=next_id), settled=settled)
        await submit(client, store, job, priority)
        await follow(client, store, job, folder)


async def follow_plan(client: Client, store: SharedStore, job: QueuedJob) -> Preview:
    """For a job that only plans. The preview is by slot."""
    slots = {device.name: device.slot for device in job.request.devices}
    problems = {}
    async for entry in log_entries(client, store, job):
        for event in entry:
            if isinstance(event, CaseFinished):
                raise IreebenchError(f"{event.device} has no plan: {event.result.error}")
            if isinstance(event, DeviceState):
                problems[slots[event.device]] = event.detail
    cases = {}
    for slot in dict.fromkeys(slots.values()):
        groups = await read_plan(store, job.request.id, slot)
        cases[slot] = [case for group in groups for case in group]
    return Preview(cases, problems)


async def _with_files(
    store: SharedStore, cache: Cache, event: CaseFinished, folder: Path
) -> CaseFinished:
    result = event.result
    for digest in blobs_of([result.recipe]):
        await cache.once(("from the store", digest), partial(store.get_blob, digest, cache))
    paths = {}
    for field, digest in result.files.items():  # as the job's log has them
        paths[field] = str(trace_path(result.device, result.case, field))
        with replacing(folder / paths[field]) as copy:
            shutil.copyfile(await store.get_blob(digest, cache), copy)
    return replace(event, result=replace(result, **paths))
