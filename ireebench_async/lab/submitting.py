"""Putting work on the queue: a job now, or a nightly on a schedule."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleSpec,
    ScheduleUpdate,
)

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import Choice
from ireebench_async.lab import client as queue
from ireebench_async.lab.files import upload_files
from ireebench_async.lab.job import QueuedJob, read_job
from ireebench_async.lab.store import SharedStore, store_url
from ireebench_async.lab.workflows import MAIN_QUEUE, JobRef, Nightly
from ireebench_async.record.request import Request, read_request
from ireebench_async.suite.suite import Suite


@dataclass(frozen=True)
class StoredJob:
    store: SharedStore
    job: QueuedJob


@dataclass(frozen=True)
class Order:
    """What a user asks of the queue."""

    command: str
    suite: Suite
    settings: Settings
    choice: Choice
    store: str | None
    patience: float


async def pack(order: Order) -> StoredJob:
    """Uploads its files. It needs no server, so a bad file is refused before one is asked."""
    store = SharedStore(store_url(order.store))
    request = Request(
        id=queue.new_job_id(),
        command=order.command,
        settings=order.settings,
        suite=order.suite,
        devices=(),
        queued=store.url,
    )
    files = await upload_files(store, Workshop(), request)
    job = QueuedJob(request=request, files=files, choice=order.choice, patience=order.patience)
    return StoredJob(store, job)


async def pack_failures(folder: Path, failures: Request) -> StoredJob:
    """With the files that the folder's own job left in the store."""
    store = SharedStore(store_url(failures.queued))
    earlier = await read_job(store, read_request(folder).id)
    return StoredJob(store, replace(earlier, request=replace(failures, id=queue.new_job_id())))


async def enqueue(
    client: Client, packed: StoredJob, priority: str, *, plan_only: bool = False
) -> StoredJob:
    """Returns the job with its devices."""
    job = replace(packed.job, plan_only=plan_only)
    if not job.request.devices:
        job = replace(job, request=await queue.with_devices(client, packed.store, job))
    await queue.submit(client, packed.store, job, priority)
    return StoredJob(packed.store, job)


async def find_job(client: Client, job_id: str) -> StoredJob:
    described = await client.get_workflow_handle(job_id).describe()
    store = SharedStore(store_url(await described.memo_value("store", None)))
    return StoredJob(store, await read_job(store, job_id))


async def schedule_nightly(
    client: Client, template: StoredJob, name: str, spec: ScheduleSpec, keeper: str | None
) -> str:
    """Creates it, or replaces the one of that name. Returns the worker that keeps its history."""
    # This stores the template, and shows that some worker can run it.
    await queue.with_devices(client, template.store, template.job)
    workers = [worker.name for worker in await queue.roster(client)]
    keeper = keeper or min(workers, default="")
    if keeper not in workers:
        raise UsageError(f"--keeper {keeper}: no such worker. {suggest(keeper, workers)}")
    ref = JobRef(template.store.url, template.job.request.id)
    action = ScheduleActionStartWorkflow(
        Nightly.run, args=[ref, keeper], id=name, task_queue=MAIN_QUEUE
    )
    schedule = Schedule(action, spec)
    try:
        await client.create_schedule(name, schedule)
    except ScheduleAlreadyRunningError:
        await client.get_schedule_handle(name).update(lambda _: ScheduleUpdate(schedule))
    return keeper
