"""What a worker does for the workflows. Measuring is an ordinary sweep of one group on one device."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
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
from ireebench_async.core.settings import Settings
from ireebench_async.lab import workflows
from ireebench_async.lab.files import localized
from ireebench_async.lab.job import PLAN_FILE, QueuedJob, read_job, read_plan, slot_file
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.lab.workflows import Attempt, JobRef, Task
from ireebench_async.suite.suite import Entry
from ireebench_async.support.files import to_json
from ireebench_async.support.tasks import background
from ireebench_async.sweep.context import Planner, Sweep
from ireebench_async.sweep.results import unmeasured
from ireebench_async.sweep.scheduler import run_sweep
from ireebench_async.workflow.compare import fixed_planner
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.run import suite_planner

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


@dataclass
class OpenJob:
    store: SharedStore
    job: QueuedJob
    entries: dict[str, list[Entry]] = field(default_factory=dict)
    plans: dict[str, list[list[Case]]] = field(default_factory=dict)

    async def plan_of(self, slot: str) -> list[list[Case]]:
        if slot not in self.plans:
            self.plans[slot] = await read_plan(self.store, self.job.request.id, slot)
        return self.plans[slot]

    async def planner(
        self, shop: Workshop, device: Device, index: int | None = None
    ) -> tuple[Planner, Settings]:
        """For the whole plan, or for one of its groups. The settings name this machine's files."""
        request = self.job.request
        entries = request.suite.entries if self.job.groups is None else ()
        if (
            entries and index is not None
        ):  # only that model is planned again, or a large job would cost its square
            cases = (await self.plan_of(device.slot))[index]
            entries = tuple(self.entries[cases[0].model.name])
            only = tuple((device.slot, case.key) for case in cases)
            request = replace(request, only=only, settings=replace(request.settings, shard=None))
        request = await localized(
            self.store,
            shop,
            self.job,
            replace(request, suite=replace(request.suite, entries=entries)),
        )
        if self.job.groups is None:
            return await suite_planner(shop, request), request.settings
        groups = self.job.groups[device.slot]
        groups = groups if index is None else groups[index : index + 1]
        for digest in blobs_of(case.recipe for group in groups for case in group.cases):
            await self.store.get_blob(digest, shop.cache)
        return fixed_planner({device.name: groups}), request.settings

    def owed(self, groups: list[Group], slot: str) -> list[list[Case]]:
        settled = {key for where, key in self.job.settled if where == slot}
        return [
            cases
            for group in groups
            if (cases := [case for case in group.cases if case.key not in settled])
        ]


class Jobs:
    """The jobs that a worker has read lately."""

    def __init__(self) -> None:
        self._open: dict[JobRef, OpenJob] = {}

    async def open(self, ref: JobRef) -> OpenJob:
        if not (found := self._open.pop(ref, None)):
            store = SharedStore(ref.store)
            found = OpenJob(store, await read_job(store, ref.id))
            for entry in found.job.request.suite.entries:
                found.entries.setdefault(entry.model.name, []).append(entry)
        self._open = {**dict(list(self._open.items())[-_OPEN_JOBS:]), ref: found}
        return found

    @activity.defn
    async def record(self, entry: workflows.Entry) -> None:
        store = SharedStore(entry.job.store)
        if entry.attempt:
            data = await store.need(slot_file(entry.job.id, entry.slot, entry.attempt))
        else:
            data = b"".join(map(to_json, await self._failures(entry)))
        await store.write(slot_file(entry.job.id, entry.slot, f"log/{entry.number}"), data)

    async def _failures(self, entry: workflows.Entry) -> list[Event]:
        opened = await self.open(entry.job)
        request = opened.job.request
        device = next(each for each in request.devices if each.slot == entry.slot)
        if workflows.PLAN in entry.given_up:
            planner, _ = await opened.planner(Workshop(), device)
            cases = [
                case
                for group in opened.owed(planner.plan(device, None), entry.slot)
                for case in group
            ]
        else:
            plan = await opened.plan_of(entry.slot)
            rest = range(len(plan) if entry.and_all_from is None else entry.and_all_from, len(plan))
            cases = [case for index in (*entry.given_up, *rest) for case in plan[index]]
        return [
            events.CaseFinished(
                unmeasured(c, device, request.settings, Failure(Cause(entry.cause), entry.why)),
                device=device.name,
            )
            for c in cases
        ]


class DeviceActivities:
    def __init__(
        self, device: Device, workstations: tuple[Device, ...], jobs: Jobs, show: Emit
    ) -> None:
        self._device, self._workstations, self._jobs, self._show = device, workstations, jobs, show
        self.sick = anyio.Event()  # it then stops taking work, which leaves that to its twins

    async def _save(
        self, task: Task, store: SharedStore, happened: list[Event], groups: int = 0
    ) -> Attempt:
        """Under a name of its own: a paused worker can finish beside its own retry, and only one is recorded."""
        name = f"attempts/{task.index}-{secrets.token_hex(6)}"
        await store.write(slot_file(task.job.id, task.slot, name), b"".join(map(to_json, happened)))
        return Attempt(name, groups)

    def _leave_to_others(self, why: str) -> None:
        self.sick.set()
        if activity.info().attempt < _DEVICE_ATTEMPTS:
            raise ApplicationError(f"{self._device.name}: {why}")

    @activity.defn
    async def plan(self, task: Task) -> Attempt:
        device = self._device
        async with heartbeating():
            opened = await self._jobs.open(task.job)
            planner, _ = await opened.planner(Workshop(), device)
            (seen,) = await inspect_devices(
                [device],
                self._workstations,
                self._show,
                gpus=planner.uses_gpus,
                thorough=planner.names_gpus,
            )
            groups = opened.owed(planner.plan(device, seen.profile), task.slot)
        if not seen.profile:
            self._leave_to_others(seen.state)
        await opened.store.write(slot_file(task.job.id, task.slot, PLAN_FILE), to_json(groups))
        if opened.job.plan_only:
            problems: list[Event] = (
                []
                if seen.profile
                else [events.DeviceState("failed", seen.state, device=device.name)]
            )
            return await self._save(task, opened.store, problems)
        keys = tuple(case.key for group in groups for case in group)
        twins = [each.name for each in opened.job.request.devices if each.slot == task.slot]
        happened: list[Event] = [events.Planned(task.slot, keys, device=name) for name in twins]
        happened += [events.DeviceState("waiting", "in the queue", device=name) for name in twins]
        return await self._save(task, opened.store, happened, len(groups))

    @activity.defn
    async def measure(self, task: Task) -> Attempt:
        happened: list[Event] = []

        def emit(event: Event) -> None:
            self._show(event)
            routine = isinstance(event, events.DeviceState) and event.state in (
                "connecting",
                "building",
                "done",
            )
            if not (routine or isinstance(event, events.Planned)):
                happened.append(event)

        async with heartbeating():
            opened = await self._jobs.open(task.job)
            request, device = opened.job.request, self._device
            shop = Workshop(timeout=request.settings.compile_timeout)
            planner, settings = await opened.planner(shop, device, task.index)
            owed = (await opened.plan_of(task.slot))[task.index]

            def plan(target: Device, profile: Profile | None) -> list[Group]:
                groups = planner.plan(target, profile)
                here = {case.key for group in groups for case in group.cases}
                missing = (
                    replace(c, error=f"{target.name} cannot run what its twin planned")
                    for c in owed
                    if c.key not in here
                )
                return groups + [Group((case,)) for case in missing]

            with shop.cache.scratch() as folder:
                sweep = Sweep(
                    replace(settings, budget=None),
                    Planner(plan, planner.uses_gpus, planner.names_gpus),
                    shop,
                    emit,
                    folder,
                    f"ireebench lab, {request.id}",
                )
                await run_sweep(sweep, [device], self._workstations)
                happened = [
                    await self._shared(opened.store, shop, event, folder) for event in happened
                ]
        if failed := [
            e.detail for e in happened if isinstance(e, events.DeviceState) and e.state == "failed"
        ]:
            self._leave_to_others(failed[0])
        return await self._save(task, opened.store, happened)

    @staticmethod
    async def _shared(store: SharedStore, shop: Workshop, event: Event, folder: Path) -> Event:
        if not isinstance(event, events.CaseFinished):
            return event
        for digest in blobs_of([event.result.recipe]):
            await store.put_blob(digest, shop.cache.blob(digest))
        if not event.result.trace:
            return event
        digest = await shop.cache.digest(folder / event.result.trace)
        await store.put_blob(digest, folder / event.result.trace)
        return replace(event, result=replace(event.result, trace=digest))
