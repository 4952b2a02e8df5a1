"""What a worker does for the workflows. To measure is to sweep some groups on one device."""

import dataclasses
import secrets
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from msgspec.structs import replace
from temporalio import activity
from temporalio.exceptions import ApplicationError

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core import events
from ireebench_async.core.case import Case, Group
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.core.events import Emit, Event
from ireebench_async.core.hardware import Profile
from ireebench_async.lab import workflows
from ireebench_async.lab.job import PLAN_FILE, read_job, slot_file
from ireebench_async.lab.open_job import OpenJob
from ireebench_async.lab.step import Step
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.lab.workflows import Attempt, JobRef, Task
from ireebench_async.suite.plans import Planner
from ireebench_async.support.files import to_json
from ireebench_async.support.tasks import background
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.foresight import foresee
from ireebench_async.sweep.results import unmeasured
from ireebench_async.sweep.scheduler import run_sweep
from ireebench_async.workflow.inspect_devices import inspect_devices

_OPEN_JOBS = 16
_DEVICE_ATTEMPTS = 3


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    async def beat() -> None:
        while True:
            activity.heartbeat()
            await anyio.sleep(1)

    async with background(beat):
        yield


def _as_lines(happened: Iterable[Event]) -> bytes:
    return b"".join(map(to_json, happened))


async def _whole_planner(opened: OpenJob, device: Device) -> Planner:
    workshop = opened.workshop()
    request = await opened.request_for(workshop, device)
    return await request.chosen_plan.planner(workshop)


class Jobs:
    """The jobs that a worker has read lately."""

    def __init__(self) -> None:
        self._open: dict[JobRef, OpenJob] = {}  # the one used longest ago first

    async def open(self, ref: JobRef) -> OpenJob:
        opened = self._open.pop(ref, None)
        if not opened:
            store = SharedStore(ref.store)
            opened = OpenJob(store, await read_job(store, ref.id))
        self._open[ref] = opened
        if len(self._open) > _OPEN_JOBS:
            del self._open[next(iter(self._open))]
        return opened

    @activity.defn
    async def record(self, entry: workflows.Entry) -> None:
        store = SharedStore(entry.job.store)
        if entry.attempt:
            data = await store.need(slot_file(entry.job.id, entry.slot, entry.attempt))
        else:
            data = _as_lines(await self._failures(entry))
        await store.write(slot_file(entry.job.id, entry.slot, f"log/{entry.number}"), data)

    async def _failures(self, entry: workflows.Entry) -> list[Event]:
        opened = await self.open(entry.job)
        request = opened.job.request
        device = next(device for device in request.devices if device.slot == entry.slot)
        if workflows.PLAN in entry.given_up:
            planner = await _whole_planner(opened, device)
            groups = opened.owed(planner.plan(device, None), entry.slot)
        else:
            plan = await opened.plan_of(entry.slot)
            groups = [plan[index] for index in entry.given_up]
            if entry.and_all_from is not None:
                groups += plan[entry.and_all_from :]
        failure = Failure(Cause(entry.cause), entry.why)
        results = (
            unmeasured(case, device, request.settings, failure)
            for cases in groups
            for case in cases
        )
        return [events.CaseFinished(result, device=device.name) for result in results]


def _is_routine(event: Event) -> bool:
    """Each step is a sweep of its own, and the job's log needs these only once."""
    if isinstance(event, events.DeviceState):
        return event.state in ("connecting", "building", "done")
    return isinstance(event, events.Planned)


def _owing(planner: Planner, owed: list[Case]) -> Planner:
    """A twin that plans otherwise must still give each case of the group a result."""

    def plan(device: Device, profile: Profile | None) -> list[Group]:
        groups = planner.plan(device, profile)
        planned = {case.key for group in groups for case in group.cases}
        why = f"{device.name} cannot run what its twin planned"
        missing = [replace(case, error=why) for case in owed if case.key not in planned]
        return groups + [Group((case,)) for case in missing]

    return Planner(plan, planner.gpus)


async def _shared(store: SharedStore, workshop: Workshop, event: Event, folder: Path) -> Event:
    """Uploads what a result names. Its `files` are then the digests of those blobs."""
    if not isinstance(event, events.CaseFinished):
        return event
    for digest in blobs_of([event.result.recipe]):
        await store.put_blob(digest, workshop.cache.blob(digest))
    digests = {}
    for field, path in event.result.files.items():
        digests[field] = await workshop.cache.digest(folder / path)
        await store.put_blob(digests[field], folder / path)
    return replace(event, result=replace(event.result, **digests))


async def _save(task: Task, store: SharedStore, happened: list[Event], groups: int = 0) -> Attempt:
    # A paused worker can finish beside its own retry. Each has a name, and only one is recorded.
    name = f"attempts/{task.index}-{secrets.token_hex(6)}"
    await store.write(slot_file(task.job.id, task.slot, name), _as_lines(happened))
    return Attempt(name, groups)


class DeviceActivities:
    def __init__(
        self, device: Device, workstations: tuple[Device, ...], jobs: Jobs, show: Emit
    ) -> None:
        self._device = device
        self._workstations = workstations
        self._jobs = jobs
        self._show = show
        self.sick = anyio.Event()  # it then stops taking work, which leaves that to its twins

    def _leave_to_others(self, why: str) -> None:
        self.sick.set()
        if activity.info().attempt < _DEVICE_ATTEMPTS:
            raise ApplicationError(f"{self._device.name}: {why}")

    @activity.defn
    async def plan(self, task: Task) -> Attempt:
        device = self._device
        async with heartbeating():
            opened = await self._jobs.open(task.job)
            planner = await _whole_planner(opened, device)
            (inspection,) = await inspect_devices(
                [device], self._workstations, self._show, planner.gpus
            )
            planned = planner.plan(device, inspection.profile)
            if opened.job.plan_only:
                planned = await foresee(Workshop(), planned, device, inspection.profile)
            groups = opened.owed(planned, task.slot)
        if not inspection.profile:
            self._leave_to_others(inspection.state)
        await opened.store.write(slot_file(task.job.id, task.slot, PLAN_FILE), to_json(groups))
        happened: list[Event] = []
        if opened.job.plan_only:
            if not inspection.profile:
                happened.append(events.DeviceState("failed", inspection.state, device=device.name))
            return await _save(task, opened.store, happened)
        keys = tuple(case.key for group in groups for case in group)
        twins = [twin.name for twin in opened.job.request.devices if twin.slot == task.slot]
        happened += [events.Planned(task.slot, keys, device=name) for name in twins]
        happened += [events.DeviceState("waiting", "in the queue", device=name) for name in twins]
        return await _save(task, opened.store, happened, len(groups))

    @activity.defn
    async def measure(self, task: Task) -> Attempt:
        began = time.monotonic()
        indexes = [task.index]
        if activity.info().attempt == 1:  # what has gone wrong before must not cost the others
            indexes += task.more
        async with heartbeating():
            opened = await self._jobs.open(task.job)
            plan = await opened.plan_of(task.slot)
            step = Step({index: plan[index] for index in indexes}, task.seconds)
            happened = await self._sweep(opened, step)
        for event in happened:
            if isinstance(event, events.DeviceState) and event.state == "failed":
                self._leave_to_others(event.detail)
        attempt = await _save(task, opened.store, happened)
        return dataclasses.replace(attempt, done=step.done, seconds=time.monotonic() - began)

    async def _sweep(self, opened: OpenJob, step: Step) -> list[Event]:
        def emit(event: Event) -> None:
            self._show(event)
            if not _is_routine(event):
                step.note(event)

        shared = opened.workshop()
        workshop = shared.warning_through(events.Reporter(emit).warn)
        request = await opened.request_for(workshop, self._device, list(step.groups))
        owed = [case for cases in step.groups.values() for case in cases]
        planner = _owing(await request.chosen_plan.planner(workshop), owed)
        settings = replace(request.settings, budget=None)  # the job's workflow watches that
        with workshop.cache.scratch() as folder:
            purpose = f"ireebench lab, {request.id}"
            sweep = Sweep(
                settings,
                planner,
                workshop,
                emit,
                folder,
                purpose,
                has_had_enough=step.has_had_enough,
            )
            await run_sweep(sweep, [self._device], self._workstations)
            return [await _shared(opened.store, workshop, event, folder) for event in step.events]
