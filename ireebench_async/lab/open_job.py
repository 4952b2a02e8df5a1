"""A job as a worker holds it: read once, and planned with this machine's copies of its files."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, Group
from ireebench_async.core.device import Device
from ireebench_async.lab.files import localized
from ireebench_async.lab.job import QueuedJob, read_plan
from ireebench_async.lab.store import SharedStore, blobs_of
from ireebench_async.record.request import Request
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.plans import StoredPlan


class OpenJob:
    def __init__(self, store: SharedStore, job: QueuedJob) -> None:
        self.store = store
        self.job = job
        self._workshop: Callable[[], Workshop | None] = lambda: None
        self._plans: dict[str, list[list[Case]]] = {}
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)  # by the model's name
        for entry in job.request.suite.entries:
            self._entries[entry.model.name].append(entry)

    def workshop(self) -> Workshop:
        """One for all devices that are at this job, so that they compile each module once.

        It goes with the last of them, since the cache cannot be pruned of what it has used.
        """
        workshop = self._workshop()
        if not workshop:
            workshop = Workshop(timeout=self.job.request.settings.compile_timeout)
            self._workshop = weakref.ref(workshop)
        return workshop

    async def plan_of(self, slot: str) -> list[list[Case]]:
        """The groups that the slot's first step stored."""
        if slot not in self._plans:
            self._plans[slot] = await read_plan(self.store, self.job.request.id, slot)
        return self._plans[slot]

    async def request_for(
        self, workshop: Workshop, device: Device, indexes: Sequence[int] = ()
    ) -> Request:
        """For the device's whole plan, or for some of its groups. It names this machine's files."""
        request = self.job.request
        if self.job.groups is not None:
            groups = self.job.groups[device.slot]
            if indexes:
                groups = [groups[index] for index in indexes]
            plan = StoredPlan({device.name: groups})
            for digest in blobs_of(case.recipe for case in plan.cases):
                await self.store.get_blob(digest, workshop.cache)
            request = replace(request, plan=plan, suite=replace(request.suite, entries=()))
        elif indexes:
            planned = await self.plan_of(device.slot)
            request = self._narrowed(device, [case for index in indexes for case in planned[index]])
        return await localized(self.store, workshop, self.job, request)

    def _narrowed(self, device: Device, cases: list[Case]) -> Request:
        """Only their models are planned again, or a large job would cost its square."""
        request = self.job.request
        names = dict.fromkeys(case.model.name for case in cases)
        entries = tuple(entry for name in names for entry in self._entries[name])
        return replace(
            request,
            suite=replace(request.suite, entries=entries),
            only=tuple((device.slot, case.key) for case in cases),
            whole_slots=(),
            settings=replace(request.settings, shard=None),
        )

    def owed(self, groups: list[Group], slot: str) -> list[list[Case]]:
        """Without what the job that this one resumes has settled."""
        settled = {key for its_slot, key in self.job.settled if its_slot == slot}
        unsettled = ([case for case in group.cases if case.key not in settled] for group in groups)
        return [cases for cases in unsettled if cases]
