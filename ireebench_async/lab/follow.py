"""Following a job into a run folder."""

import itertools
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

import anyio
from msgspec.structs import replace
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Case
from ireebench_async.core.errors import IreebenchError
from ireebench_async.core.events import CaseFinished, DeviceState, Event, Reporter, RunStarted
from ireebench_async.lab.client import submit
from ireebench_async.lab.job import QueuedJob, job_file, read_job, read_plan, slot_file
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.record.journal import parse_event
from ireebench_async.record.state import is_settled
from ireebench_async.support.files import replacing
from ireebench_async.sweep.tracy import trace_path
from ireebench_async.workflow.run import Outcome


async def _status(client: Client, job_id: str) -> WorkflowExecutionStatus | None:
    try:
        return (await client.get_workflow_handle(job_id).describe()).status
    except RPCError as error:
        if (
            error.status == RPCStatusCode.NOT_FOUND
        ):  # past the server's retention; the store still has it
            return WorkflowExecutionStatus.COMPLETED
        return WorkflowExecutionStatus.RUNNING  # a restarting server loses nothing


async def _log_entries(
    client: Client, store: SharedStore, job: QueuedJob
) -> AsyncIterator[list[Event]]:
    """Each slot's log as it grows, until the job ends."""
    request = job.request
    read = dict.fromkeys((device.slot for device in request.devices), 0)
    while True:
        status = await _status(
            client, request.id
        )  # asked first, so that the last entries are not missed
        for slot in read:
            while (
                data := await store.read(slot_file(request.id, slot, f"log/{read[slot]}"))
            ) is not None:
                read[slot] += 1
                yield list(filter(None, map(parse_event, data.splitlines())))
        if status != WorkflowExecutionStatus.RUNNING:
            break
        await anyio.sleep(0.2 + len(read) / 200)
    if status != WorkflowExecutionStatus.COMPLETED:
        why = f"the job was {status.name.lower() if status else 'lost'}"
        yield [DeviceState("failed", why, device=device.name) for device in request.devices]


async def follow(client: Client, store: SharedStore, job: QueuedJob, outcome: Outcome) -> None:
    """Copy the job's events into the run folder, with the traces and what a replay needs."""
    folder, request, cache = outcome.folder, job.request, Cache()
    folder.emit(
        RunStarted(
            folder.request.id, tuple(device.name for device in request.devices), folder.resumed
        )
    )
    outcome.failed_devices.clear()
    kept = set(folder.state.by_identity)  # what a resumed folder has already
    async for entry in _log_entries(client, store, job):
        finished = {event.result.identity for event in entry if isinstance(event, CaseFinished)}
        if finished and finished <= kept:
            continue
        for event in entry:
            if not isinstance(event, CaseFinished):
                folder.emit(event)
            elif event.result.identity not in kept:
                folder.emit(await _with_files(store, cache, event, folder.path))
    for device in request.devices:
        if device.name not in outcome.failed_devices:
            Reporter(folder.emit, device.name).state("done")


async def resume(client: Client, store: SharedStore, outcome: Outcome, priority: str) -> None:
    """Catch up with the folder's job and those that have resumed it, then queue what they left."""
    first = outcome.folder.request.id
    job = await read_job(store, first)
    for count in itertools.count(1):
        await follow(client, store, job, outcome)
        if await store.read(job_file(next_id := f"{first}-resume{count}")) is None:
            break
        job = await read_job(store, next_id)
    if outcome.folder.state.is_incomplete or outcome.failed_devices:
        settled = tuple(result.identity for result in outcome.results if is_settled(result))
        job = replace(job, request=replace(job.request, id=next_id), settled=settled)
        await submit(client, store, job, priority)
        await follow(client, store, job, outcome)


async def follow_plan(
    client: Client, store: SharedStore, job: QueuedJob
) -> tuple[dict[str, list[Case]], dict[str, str]]:
    """For a job that only plans: each slot's cases, and what is wrong with those that could not say."""
    slots, problems = {device.name: device.slot for device in job.request.devices}, {}
    async for entry in _log_entries(client, store, job):
        for event in entry:
            if isinstance(event, CaseFinished):
                raise IreebenchError(f"{event.device} has no plan: {event.result.error}")
            if isinstance(event, DeviceState):
                problems[slots[event.device]] = event.detail
    plans = {
        slot: await read_plan(store, job.request.id, slot) for slot in dict.fromkeys(slots.values())
    }
    return {
        slot: [case for group in plan for case in group] for slot, plan in plans.items()
    }, problems


async def _with_files(
    store: SharedStore, cache: Cache, event: CaseFinished, folder: Path
) -> CaseFinished:
    result = event.result
    for digest in blobs_of([result.recipe]):
        await store.get_blob(digest, cache)
    if not result.trace:
        return event
    relative = trace_path(result.device, result.case)  # in the log, `trace` is the blob's digest
    with replacing(folder / relative) as partial:
        shutil.copyfile(await store.get_blob(result.trace, cache), partial)
    return replace(event, result=replace(result, trace=str(relative)))
