"""Talking to the queue: who serves what, submitting a job, and following it into a run folder."""

import secrets
import shutil
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ireebench_async.build.cache import Cache
from ireebench_async.core.device import Device
from ireebench_async.core.errors import IreebenchError, UsageError, suggest
from ireebench_async.core.events import CaseFinished, DeviceState, Reporter, RunStarted
from ireebench_async.device.selection import Choice, fits
from ireebench_async.lab.job import QueuedJob, job_file, slot_file
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.lab.workflows import MAIN_QUEUE, JobRef, Roster, Share, Sweep
from ireebench_async.record.journal import parse_event
from ireebench_async.support import controller
from ireebench_async.support.files import replacing, to_json
from ireebench_async.sweep.tracy import trace_path
from ireebench_async.workflow.run import Outcome

PRIORITIES = {"person": 1, "nightly": 5}  # Temporal serves the lower number first
_STARTUP_SECONDS = 15.0


class Served(Struct, frozen=True):
    name: str
    pool: str | None
    tags: tuple[str, ...]
    serving: bool
    state: str = ""

    @property
    def device(self) -> Device:
        """Only the worker knows how to reach it."""
        return Device(name=self.name, transport="adb", pool=self.pool, tags=self.tags)


class WorkerInfo(Struct, frozen=True):
    name: str
    devices: list[Served]


async def connect(server: str | None, identity: str | None = None) -> Client:
    """TLS, API keys and the namespace come from TEMPORAL_* variables and temporal.toml."""
    try:
        config = ClientConfig.load_client_connect_config()
        config["target_host"] = server or config.get("target_host") or "localhost:7233"
        return await Client.connect(**config, identity=identity)
    except (RuntimeError, ValueError) as error:
        raise IreebenchError(
            f"cannot reach Temporal at {server or 'its usual address'}: {str(error)[:200]}. Check --server."
        ) from None


async def roster(client: Client, *, look: bool = False) -> list[WorkerInfo]:
    """`look` also asks each device for its state and holder."""
    question = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=MAIN_QUEUE),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    names = sorted(
        {poller.identity for poller in (await client.workflow_service.describe_task_queue(question)).pollers}
    )
    if not names:
        return []
    handle = await client.start_workflow(
        Roster.run, args=[names, look], id=f"roster-{secrets.token_hex(6)}", task_queue=MAIN_QUEUE,
        execution_timeout=timedelta(seconds=60 if look else 25), task_timeout=timedelta(seconds=3),
    )  # fmt: skip
    with anyio.move_on_after(55 if look else 20):
        return msgspec.convert(await handle.result(), list[WorkerInfo])
    return []  # the server remembers pollers for minutes after they have all gone


async def choose(client: Client, choice: Choice) -> tuple[Device, ...]:
    deadline = anyio.current_time() + _STARTUP_SECONDS  # workers may have been started a moment ago
    while True:
        devices = [served.device for worker in await roster(client) for served in worker.devices]
        unmatched = [each for each in choice.patterns if not any(fits(device, each) for device in devices)]
        unmatched += [tag for tag in choice.tags if not any(tag in device.tags for device in devices)]
        if devices and not unmatched:
            slots = {device.slot for device in devices if choice.includes(device)}
            return tuple(device for device in devices if device.slot in slots)  # any twin may take a pool's case
        if anyio.current_time() > deadline:
            if not devices:
                raise IreebenchError("no worker is serving a device. Start `ireebench lab worker` beside them.")
            raise UsageError(
                f"no worker has a device or tag '{unmatched[0]}'. {suggest(unmatched[0], (d.name for d in devices))}"
            )
        await anyio.sleep(0.5)


def new_job_id() -> str:
    return f"job-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


async def submit(client: Client, store: SharedStore, job: QueuedJob, priority: str) -> None:
    """Submitting the same id again does nothing."""
    ref = JobRef(store.url, job.request.id)
    await store.write(job_file(ref.id), to_json(job))
    shares = [
        Share(ref, slot, twins, job.patience) for slot, twins in Counter(d.slot for d in job.request.devices).items()
    ]
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            Sweep.run, shares, id=ref.id, task_queue=MAIN_QUEUE, priority=Priority(PRIORITIES[priority]),
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            memo={"store": store.url, "person": controller.person(), "priority": priority},
        )  # fmt: skip


async def _status(client: Client, job_id: str) -> WorkflowExecutionStatus | None:
    try:
        return (await client.get_workflow_handle(job_id).describe()).status
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:  # past the server's retention; the store still has it
            return WorkflowExecutionStatus.COMPLETED
        return WorkflowExecutionStatus.RUNNING  # a restarting server loses nothing


async def follow(client: Client, store: SharedStore, job: QueuedJob, outcome: Outcome) -> None:
    """Copy each slot's log into the run folder as it grows, with the traces and what a replay needs."""
    folder, request, cache = outcome.folder, job.request, Cache()
    folder.emit(RunStarted(request.id, tuple(device.name for device in request.devices)))
    read, stopping = dict.fromkeys((device.slot for device in request.devices), 0), False
    budget_ends = anyio.current_time() + (request.settings.budget or float("inf"))
    while True:
        status = await _status(client, request.id)  # asked first, so that the last entries are not missed
        for slot in read:
            while (data := await store.read(slot_file(request.id, slot, f"log/{read[slot]}"))) is not None:
                read[slot] += 1
                for event in filter(None, map(parse_event, data.splitlines())):
                    if isinstance(event, CaseFinished):
                        event = await _with_files(store, cache, event, folder.path)
                    folder.emit(event)
        if status != WorkflowExecutionStatus.RUNNING:
            break
        if anyio.current_time() > budget_ends and not stopping:
            stopping = True
            await client.get_workflow_handle(request.id).cancel()
        await anyio.sleep(0.2 + len(read) / 200)
    for device in request.devices:
        if status != WorkflowExecutionStatus.COMPLETED:
            folder.emit(
                DeviceState("failed", f"the job was {status.name.lower() if status else 'lost'}", device=device.name)
            )
        elif device.name not in outcome.failed_devices:
            Reporter(folder.emit, device.name).state("done")


async def _with_files(store: SharedStore, cache: Cache, event: CaseFinished, folder: Path) -> CaseFinished:
    result = event.result
    for digest in blobs_of([result.recipe]):
        await store.get_blob(digest, cache)
    if not result.trace:
        return event
    relative = trace_path(result.device, result.case)  # in the log, `trace` is the blob's digest
    with replacing(folder / relative) as partial:
        shutil.copyfile(await store.get_blob(result.trace, cache), partial)
    return replace(event, result=replace(result, trace=str(relative)))
