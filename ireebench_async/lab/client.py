"""Talking to the queue: who serves what, and submitting a job."""

import secrets
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import anyio
import msgspec
from msgspec import Struct
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import WorkflowAlreadyStartedError

from ireebench_async.core.device import Device
from ireebench_async.core.errors import IreebenchError, UsageError, suggest
from ireebench_async.device.selection import fits
from ireebench_async.lab.job import QueuedJob, job_file
from ireebench_async.lab.store import SharedStore
from ireebench_async.lab.workflows import MAIN_QUEUE, JobRef, Question, Roster, Share, Sweep
from ireebench_async.support import controller
from ireebench_async.support.files import to_json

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
    store_problem: str | None = None


async def connect(server: str | None, identity: str | None = None) -> Client:
    """TLS, API keys and the namespace come from TEMPORAL_* variables and temporal.toml."""
    address = server or "its usual address"
    try:
        config = ClientConfig.load_client_connect_config()
        address = config["target_host"] = server or config.get("target_host") or "localhost:7233"
        return await Client.connect(**config, identity=identity)
    except (RuntimeError, ValueError, OSError) as error:
        raise IreebenchError(
            f"cannot reach Temporal at {address}: {str(error)[:200]}. "
            "Check --server, and TEMPORAL_API_KEY and TEMPORAL_TLS_* if it is secured."
        ) from None


async def roster(
    client: Client, *, look: bool = False, job: JobRef | None = None
) -> list[WorkerInfo]:
    """`look` also asks each device for its state and holder. With a `job`, each worker tries to read it."""
    question = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=MAIN_QUEUE),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    names = sorted(
        {
            poller.identity
            for poller in (await client.workflow_service.describe_task_queue(question)).pollers
        }
    )
    if not names:
        return []
    handle = await client.start_workflow(
        Roster.run,
        args=[names, Question(look, job)],
        id=f"roster-{secrets.token_hex(6)}",
        task_queue=MAIN_QUEUE,
        execution_timeout=timedelta(seconds=60 if look else 25),
        task_timeout=timedelta(seconds=3),
    )
    with anyio.move_on_after(55 if look else 20):
        return msgspec.convert(await handle.result(), list[WorkerInfo])
    return []  # the server remembers pollers for minutes after they have all gone


async def choose(client: Client, store: SharedStore, job: QueuedJob) -> tuple[Device, ...]:
    """The job's devices, once every worker has shown that it can read the job."""
    choice, ref = job.choice, JobRef(store.url, job.request.id)
    await store.write(job_file(ref.id), to_json(job))
    deadline = anyio.current_time() + _STARTUP_SECONDS  # workers may have been started a moment ago
    while True:
        workers = await roster(client, job=ref)
        if blind := next((worker for worker in workers if worker.store_problem), None):
            raise UsageError(f"the worker {blind.name} cannot read the job: {blind.store_problem}")
        devices = [served.device for worker in workers for served in worker.devices]
        unmatched = [
            each for each in choice.patterns if not any(fits(device, each) for device in devices)
        ]
        unmatched += [
            tag for tag in choice.tags if not any(tag in device.tags for device in devices)
        ]
        if devices and not unmatched:
            slots = {device.slot for device in devices if choice.includes(device)}
            return tuple(
                device for device in devices if device.slot in slots
            )  # any twin may take a pool's case
        if anyio.current_time() > deadline:
            if not devices:
                raise IreebenchError(
                    "no worker is serving a device. Start `ireebench lab worker` beside them."
                )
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
    ends = time.time() + budget if (budget := job.request.settings.budget) else None
    slots = Counter(device.slot for device in job.request.devices)
    shares = [Share(ref, slot, twins, job.patience, ends) for slot, twins in slots.items()]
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
