"""A worker: serves one workstation's devices to the queue."""

import asyncio
import logging
from dataclasses import dataclass, field
from datetime import timedelta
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
from ireebench_async.workflow.inspect_devices import inspect_devices

_RECHECK_SECONDS = 10.0
_HEARTBEAT = timedelta(seconds=2)  # also how soon a cancel arrives


def _is_unexpected(record: logging.LogRecord) -> bool:
    """A cancelled case and a lost device are routine, and need no traceback."""
    return not (
        record.exc_info
        and isinstance(record.exc_info[1], asyncio.CancelledError | ApplicationError)
    )


async def _store_problem(job: workflows.JobRef) -> str | None:
    with anyio.move_on_after(10):
        try:
            await read_job(SharedStore(job.store), job.id)
        except IreebenchError as error:
            return str(error)
        return None
    return f"the store {job.store} does not answer"


@dataclass
class LabWorker:
    client: Client
    server: str | None
    name: str
    devices: tuple[Device, ...]
    workstations: tuple[Device, ...]
    show: Emit
    runs: Path
    history: Path | None = None
    webhook: str | None = None
    _down: set[str] = field(default_factory=set)

    @activity.defn
    async def describe(self, question: workflows.Question) -> Any:
        look, problem = question.look, await _store_problem(question.job) if question.job else None
        seen = await inspect_devices(self.devices, self.workstations, self.show) if look else []
        states = {each.device.name: each.state[:300] for each in seen}
        served = [
            Served(d.name, d.pool, d.tags, d.name not in self._down, states.get(d.name, ""))
            for d in self.devices
        ]
        return msgspec.to_builtins(WorkerInfo(self.name, served, problem))

    @activity.defn
    async def is_served(self, slot: str) -> bool:
        return any(
            each.serving and each.device.slot == slot
            for worker in await roster(self.client)
            for each in worker.devices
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
            )

    async def _poll(self, client: Client, queue: str, until: anyio.Event, **options: Any) -> None:
        worker = Worker(
            client, task_queue=queue, max_heartbeat_throttle_interval=_HEARTBEAT, **options
        )
        async with task_group() as group:

            async def run() -> None:
                with anyio.CancelScope(
                    shield=True
                ):  # it must stay up while its activities clean up
                    await worker.run()

            group.start_soon(run)
            try:
                await until.wait()
            finally:
                with anyio.CancelScope(shield=True):
                    await anyio.sleep(0.05)  # lets an activity that has just ended report
                    await worker.shutdown()

    async def _serve(self, device: Device, jobs: Jobs) -> None:
        """One activity at a time, so that the server's priorities decide what the device does next."""
        # A client of its own, because the SDK lets one client poll a queue only once, and twins share theirs.
        report, client = (
            Reporter(self.show, device.name),
            await connect(self.server, f"{self.name}/{device.name}"),
        )
        while True:
            (seen,) = await inspect_devices([device], self.workstations, self.show)
            if seen.profile and not seen.state.startswith("quarantined"):
                self._down.discard(device.name)
                report.note("info", f"serving {device.slot}")
                own = DeviceActivities(device, self.workstations, jobs, self.show)
                await self._poll(
                    client,
                    workflows.slot_queue(device.slot),
                    own.sick,
                    activities=[own.plan, own.measure],
                    max_concurrent_activities=1,
                )
            if device.name not in self._down:
                report.note(
                    "warning",
                    "taking no work until it is well again"
                    + ("" if seen.profile else f": {seen.state}"),
                )
            self._down.add(device.name)
            await anyio.sleep(_RECHECK_SECONDS)

    async def run(self) -> None:
        activity.logger.base_logger.addFilter(_is_unexpected)
        jobs, never = Jobs(), anyio.Event()
        flows = [workflows.Roster, workflows.Sweep, workflows.SweepShare, workflows.Nightly]
        async with task_group() as group:
            for device in self.devices:
                group.start_soon(self._serve, device, jobs)
            group.start_soon(
                lambda: self._poll(
                    self.client,
                    workflows.worker_queue(self.name),
                    never,
                    activities=[self.describe, self.nightly],
                )
            )
            await self._poll(
                self.client,
                workflows.MAIN_QUEUE,
                never,
                workflows=flows,
                activities=[jobs.record, self.is_served],
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=3),
            )
