"""Talking to the queue: who serves what, and submitting a job."""

import secrets
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import replace
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError

from ireebench_async.core.device import Device
from ireebench_async.core.errors import IreebenchError, UsageError, suggest
from ireebench_async.device.selection import Choice, fits
from ireebench_async.lab.job import QueuedJob, job_file
from ireebench_async.lab.store import SharedStore
from ireebench_async.lab.workflows import MAIN_QUEUE, JobRef, Question, Roster, Share, Sweep
from ireebench_async.record.request import Request
from ireebench_async.suite.reach import models_left_out
from ireebench_async.support import controller
from ireebench_async.support.files import to_json

PRIORITIES = {"person": 1, "nightly": 5}  # Temporal serves the lower number first
_STARTUP_SECONDS = 15.0  # how long to wait for workers, which may have been started a moment ago
_ROSTER_SECONDS = 20
_ROSTER_SECONDS_WHEN_LOOKING = 55
_SHOWN_ERROR_CHARACTERS = 200
# Short steps show results sooner, and let a person's job in. Too many of them swamp the server.
_STEPS_A_SECOND = 4  # of a whole job
_LONGEST_STEP_SECONDS = 15.0
_GUESSED_PACE = 1.0  # seconds for a group. A step hands back what it has no time for


class Served(Struct, frozen=True):
    """One of a worker's devices."""

    name: str
    pool: str | None
    tags: tuple[str, ...]
    serving: bool  # false while it is lost or quarantined
    state: str = ""  # only when the worker was asked to look

    @property
    def device(self) -> Device:
        """Enough to choose it by. Only the worker knows how to reach it."""
        return Device(name=self.name, transport="adb", pool=self.pool, tags=self.tags)


class WorkerInfo(Struct, frozen=True):
    name: str
    devices: list[Served]
    store_problem: str | None = None  # why it cannot read the job that it was asked about


async def connect(server: str | None, identity: str | None = None) -> Client:
    """TLS, API keys and the namespace come from TEMPORAL_* variables and temporal.toml."""
    address = server or "its usual address"
    try:
        config = ClientConfig.load_client_connect_config()
        address = server or config.get("target_host") or "localhost:7233"
        config["target_host"] = address
        return await Client.connect(**config, identity=identity)
    except (RuntimeError, ValueError, OSError) as error:
        raise IreebenchError(
            f"cannot reach Temporal at {address}: {str(error)[:_SHOWN_ERROR_CHARACTERS]}. "
            "Check --server, and TEMPORAL_API_KEY and TEMPORAL_TLS_* if it is secured."
        ) from None


async def _worker_names(client: Client) -> list[str]:
    """Every worker polls the main queue under its own name."""
    question = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=MAIN_QUEUE),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    queue = await client.workflow_service.describe_task_queue(question)
    return sorted({poller.identity for poller in queue.pollers})


async def roster(
    client: Client, *, look: bool = False, job: JobRef | None = None
) -> list[WorkerInfo]:
    """The workers that answer.

    `look` also asks each device for its state and holder. With a `job`, each tries to read it.
    """
    names = await _worker_names(client)
    if not names:
        return []
    seconds = _ROSTER_SECONDS_WHEN_LOOKING if look else _ROSTER_SECONDS
    handle = await client.start_workflow(
        Roster.run,
        args=[names, Question(look, job)],
        id=f"roster-{secrets.token_hex(6)}",
        task_queue=MAIN_QUEUE,
        # Longer than the wait below, so that no answer is an empty list and not an exception.
        execution_timeout=timedelta(seconds=seconds + 5),
        task_timeout=timedelta(seconds=3),
    )
    with anyio.move_on_after(seconds):
        return msgspec.convert(await handle.result(), list[WorkerInfo])
    return []  # the server remembers pollers for minutes after they have all gone


def chosen_among(devices: Sequence[Device], choice: Choice) -> tuple[Device, ...]:
    """With their twins, since any of those may take a pool's case. Every word must match."""
    if not devices:
        raise IreebenchError(
            "no worker is serving a device. Start `ireebench lab worker` beside them."
        )
    unmatched = [
        pattern
        for pattern in choice.patterns
        if not any(fits(device, pattern) for device in devices)
    ]
    unmatched += [tag for tag in choice.tags if not any(tag in device.tags for device in devices)]
    if unmatched:
        hint = suggest(unmatched[0], [device.name for device in devices])
        raise UsageError(f"no worker has a device or tag '{unmatched[0]}'. {hint}")
    slots = {device.slot for device in devices if choice.includes(device)}
    return tuple(device for device in devices if device.slot in slots)


async def _store_job(store: SharedStore, job: QueuedJob) -> JobRef:
    await store.write(job_file(job.request.id), to_json(job))
    return JobRef(store.url, job.request.id)


async def _served_devices(client: Client, job: JobRef) -> list[Device]:
    workers = await roster(client, job=job)
    for worker in workers:
        if worker.store_problem:
            raise UsageError(
                f"the worker {worker.name} cannot read the job: {worker.store_problem}"
            )
    return [served.device for worker in workers for served in worker.devices]


def _on_chosen(job: QueuedJob, served: Sequence[Device]) -> Request:
    chosen = chosen_among(served, job.choice)
    others = [device for device in served if device not in chosen]
    left_out = models_left_out(job.request.suite, chosen, others)
    return replace(job.request, devices=chosen, left_out=left_out)


async def with_devices(client: Client, store: SharedStore, job: QueuedJob) -> Request:
    """The job's request with its devices, once every worker has shown that it can read the job."""
    ref = await _store_job(store, job)
    deadline = anyio.current_time() + _STARTUP_SECONDS
    while True:
        devices = await _served_devices(client, ref)
        try:
            return _on_chosen(job, devices)
        except IreebenchError:
            if anyio.current_time() > deadline:
                raise
        await anyio.sleep(0.5)


def new_job_id() -> str:
    return f"job-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


async def submit(client: Client, store: SharedStore, job: QueuedJob, priority: str) -> None:
    """Submitting the same id again does nothing."""
    ref = await _store_job(store, job)
    budget_ends = None
    if job.request.settings.budget:  # it counts from the submission, waiting included
        budget_ends = time.time() + job.request.settings.budget
    slots = Counter(device.slot for device in job.request.devices)
    step_seconds = min(len(job.request.devices) / _STEPS_A_SECOND, _LONGEST_STEP_SECONDS)
    shares = [
        Share(
            ref,
            slot,
            twins,
            job.patience,
            budget_ends,
            pace=_GUESSED_PACE,
            step_seconds=step_seconds,
        )
        for slot, twins in slots.items()
    ]
    with suppress(WorkflowAlreadyStartedError):
        await client.start_workflow(
            Sweep.run,
            shares,
            id=ref.id,
            task_queue=MAIN_QUEUE,
            priority=Priority(PRIORITIES[priority]),
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            memo={"store": store.url, "person": controller.person(), "priority": priority},
        )
