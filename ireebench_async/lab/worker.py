"""A worker: serves one workstation's devices to the queue."""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from ireebench_async.core.device import Device
from ireebench_async.core.errors import IreebenchError
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.lab import workflows
from ireebench_async.lab.activities import DeviceActivities, Jobs, heartbeating
from ireebench_async.lab.client import Served, WorkerInfo, connect, roster
from ireebench_async.lab.job import read_job
from ireebench_async.lab.night import run_night
from ireebench_async.lab.store import SharedStore
from ireebench_async.support.tasks import task_group
from ireebench_async.workflow.inspect_devices import Inspection, inspect_devices

_RECHECK_SECONDS = 10.0  # between looks at a device that is not well
_STORE_SECONDS = 10
_STATE_CHARACTERS = 300
_HEARTBEAT = timedelta(seconds=2)  # also how soon a cancel arrives
_WORKFLOWS = [workflows.Roster, workflows.Sweep, workflows.SweepShare, workflows.Nightly]


def _is_unexpected(record: logging.LogRecord) -> bool:
    """A cancelled case and a lost device are routine, and need no traceback."""
    if not record.exc_info:
        return True
    _, error, _ = record.exc_info
    return not isinstance(error, asyncio.CancelledError | ApplicationError)


async def _store_problem(job: workflows.JobRef) -> str | None:
    with anyio.move_on_after(_STORE_SECONDS):
        try:
            await read_job(SharedStore(job.store), job.id)
        except IreebenchError as error:
            return str(error)
        return None
    return f"the store {job.store} does not answer"


async def _poll(client: Client, queue: str, until: anyio.Event, **options: Any) -> None:
    """Takes work from one queue until the event is set or the task is cancelled."""
    worker = Worker(client, task_queue=queue, max_heartbeat_throttle_interval=_HEARTBEAT, **options)

    async def run() -> None:
        # It must stay up while its activities clean up.
        with anyio.CancelScope(shield=True):
            await worker.run()

    async with task_group() as group:
        group.start_soon(run)
        try:
            await until.wait()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.05)  # lets an activity that has just ended report
                await worker.shutdown()


@dataclass
class LabWorker:
    """It polls the main queue, a queue of its own, and a queue for each device that is well."""

    client: Client
    server: str | None
    name: str
    devices: tuple[Device, ...]
    workstations: tuple[Device, ...]
    show: Emit
    runs: Path
    history: Path | None = None
    webhook: str | None = None
    _down: set[str] = field(default_factory=set)  # names of devices that take no work

    @activity.defn
    async def describe(self, question: workflows.Question) -> Any:
        problem = None
        if question.job:
            problem = await _store_problem(question.job)
        states = {}
        if question.look:
            for inspection in await self._inspect(*self.devices):
                states[inspection.device.name] = inspection.state[:_STATE_CHARACTERS]
        served = [
            Served(
                name=device.name,
                pool=device.pool,
                tags=device.tags,
                serving=device.name not in self._down,
                state=states.get(device.name, ""),
            )
            for device in self.devices
        ]
        return msgspec.to_builtins(WorkerInfo(self.name, served, problem))

    @activity.defn
    async def is_served(self, slot: str) -> bool:
        """By any worker."""
        return any(
            served.serving and served.device.slot == slot
            for worker in await roster(self.client)
            for served in worker.devices
        )

    @activity.defn
    async def nightly(self, template: workflows.JobRef) -> Any:
        async with heartbeating():
            return await run_night(
                self.client,
                template,
                activity.info().workflow_id or "",
                self.runs,
                self.history,
                self.webhook,
                is_last_attempt=activity.info().attempt >= workflows.ATTEMPTS,
            )

    async def run(self) -> None:
        activity.logger.base_logger.addFilter(_is_unexpected)
        jobs = Jobs()
        poll_forever = partial(_poll, self.client, until=anyio.Event())

        async def serve_own_queue() -> None:
            activities = [self.describe, self.nightly]
            await poll_forever(workflows.worker_queue(self.name), activities=activities)

        async with task_group() as group:
            for device in self.devices:
                group.start_soon(self._serve, device, jobs)
            group.start_soon(serve_own_queue)
            await poll_forever(
                workflows.MAIN_QUEUE,
                workflows=_WORKFLOWS,
                activities=[jobs.record, self.is_served],
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            )

    async def _inspect(self, *devices: Device) -> list[Inspection]:
        return await inspect_devices(devices, self.workstations, self.show)

    async def _serve(self, device: Device, jobs: Jobs) -> None:
        report = Reporter(self.show, device.name)
        # The SDK lets one client poll a queue only once, and twins share their queue.
        client = await connect(self.server, f"{self.name}/{device.name}")
        while True:
            (inspection,) = await self._inspect(device)
            if inspection.profile and not inspection.state.startswith("quarantined"):
                self._down.discard(device.name)
                report.note("info", f"serving {device.slot}")
                await self._work_until_sick(client, device, jobs)
            if device.name not in self._down:
                warning = "taking no work until it is well again"
                if not inspection.profile:
                    warning += f": {inspection.state}"
                report.note("warning", warning)
                self._down.add(device.name)
            await anyio.sleep(_RECHECK_SECONDS)

    async def _work_until_sick(self, client: Client, device: Device, jobs: Jobs) -> None:
        activities = DeviceActivities(device, self.workstations, jobs, self.show)
        await _poll(
            client,
            workflows.slot_queue(device.slot),
            until=activities.sick,
            activities=[activities.plan, activities.measure],
            # One at a time, so that the server's priorities decide what the device does next.
            max_concurrent_activities=1,
        )
