"""A job as a worker holds it: read once, and planned with this machine's copies of its files."""

from collections import defaultdict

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
        self._plans: dict[str, list[list[Case]]] = {}
        self._entries: defaultdict[str, list[Entry]] = defaultdict(list)  # by the model's name
        for entry in job.request.suite.entries:
            self._entries[entry.model.name].append(entry)

    async def plan_of(self, slot: str) -> list[list[Case]]:
        """The groups that the slot's first step stored."""
        if slot not in self._plans:
            self._plans[slot] = await read_plan(self.store, self.job.request.id, slot)
        return self._plans[slot]

    async def request_for(
        self, workshop: Workshop, device: Device, index: int | None = None
    ) -> Request:
        """For the device's whole plan, or for one of its groups. It names this machine's files."""
        request = self.job.request
        if self.job.groups is not None:
            groups = self.job.groups[device.slot]
            if index is not None:
                groups = [groups[index]]
            plan = StoredPlan({device.name: groups})
            for digest in blobs_of(case.recipe for case in plan.cases):
                await self.store.get_blob(digest, workshop.cache)
            request = replace(request, plan=plan, suite=replace(request.suite, entries=()))
        elif index is not None:
            request = self._narrowed(device, (await self.plan_of(device.slot))[index])
        return await localized(self.store, workshop, self.job, request)

    def _narrowed(self, device: Device, cases: list[Case]) -> Request:
        """Only that group's model is planned again, or a large job would cost its square."""
        request = self.job.request
        return replace(
            request,
            suite=replace(request.suite, entries=tuple(self._entries[cases[0].model.name])),
            only=tuple((device.slot, case.key) for case in cases),
            whole_slots=(),
            settings=replace(request.settings, shard=None),
        )

    def owed(self, groups: list[Group], slot: str) -> list[list[Case]]:
        """Without what the job that this one resumes has settled."""
        settled = {key for its_slot, key in self.job.settled if its_slot == slot}
        unsettled = ([case for case in group.cases if case.key not in settled] for group in groups)
        return [cases for cases in unsettled if cases]
