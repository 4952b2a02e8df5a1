"""Devices that exist only as numbers, behind the sweeper that a workflow is given.

All else in a night is real: its folder, the history, the statistics, the reports and the webhook.
"""

import hashlib
import random
from dataclasses import dataclass, field

import anyio

from ireebench_async.analysis.intervals import median_interval
from ireebench_async.artifacts.cache import Cache
from ireebench_async.core import events
from ireebench_async.core.case import Bundle, Case, Group, Model, Recipe
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.core.result import LATENCY, Launch, Result
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plans import StoredPlan
from ireebench_async.sweep import pairing
from ireebench_async.sweep.job import Job
from ireebench_async.sweep.results import unmeasured

LAUNCH_NOISE = 0.02
NIGHT_NOISE = 0.015  # what a device is like on one night, for all its launches
_LAUNCHES = 7


def key_of(model: str) -> str:
    return f"{model}/iree/default/local-task/big"


def build(cache: Cache, cost: float, salt: str) -> Recipe:
    """A module in the cache, which takes `cost` milliseconds on an average device."""
    content = f"{cost} {salt}".encode()
    digest = hashlib.sha256(content).hexdigest()
    with cache.scratch() as folder:
        (folder / "module").write_bytes(content)
        cache.adopt(folder / "module", digest)
    bundles = {"module": Bundle({"module.vmfb": digest})}
    return Recipe(harness="iree", tool=("tool",), args=(), bundles=bundles)


@dataclass
class SimulatedSweeper:
    seed: str
    builds: dict[tuple[str, str], Recipe]  # tonight's, by slot and model
    pace: dict[str, float]  # by device: how slow it is just now
    refuses_old_builds: set[str] = field(default_factory=set)  # devices

    async def __call__(self, folder: RunFolder) -> None:
        request = folder.request
        self._random = random.Random(f"{self.seed} {folder.path.name} {folder.resumed}")
        self._folder = folder
        names = tuple(device.name for device in request.devices)
        folder.emit(events.RunStarted(request.id, names, folder.resumed))
        for device, group in self._work(folder):
            await anyio.lowlevel.checkpoint()
            self._measure(device, group)

    def _work(self, folder: RunFolder) -> list[tuple[Device, Group]]:
        request = folder.request
        if isinstance(request.plan, StoredPlan):
            groups = request.plan.groups
            return [(device, group) for device in request.devices for group in groups[device.name]]
        work = []
        for (slot, model), recipe in self.builds.items():
            device = self._random.choice([each for each in request.devices if each.slot == slot])
            case = Case(key=key_of(model), model=Model(name=model, source=""), recipe=recipe)
            folder.emit(events.Planned(slot, (case.key,), device=device.name))
            if (slot, case.key) not in folder.state.by_identity:
                work.append((device, Group((case,))))
        return work

    def _launch(self, device: Device, job: Job) -> None:
        (digest,) = job.recipe.digests
        cost = float(Cache().blob(digest).read_text().split()[0])
        value = cost * 1e6 * self.pace[device.name] * self._random.gauss(1, LAUNCH_NOISE)
        job.launches.append(Launch(latency_ns=value, metrics={LATENCY: value}))

    def _measure(self, device: Device, group: Group) -> None:
        settings = self._folder.request.settings
        jobs = [Job(case, case.recipe) for case in group.cases]
        if group.paired and device.name in self.refuses_old_builds:
            failure = Failure(Cause.TOOL_FAILED, "bytecode version mismatch")
            for job in jobs:
                self._end(unmeasured(job.case, device, settings, failure, job))
            return
        if group.paired:
            while not pairing.is_decided(jobs, settings):
                for job in jobs:
                    self._launch(device, job)
            comparison = pairing.comparison_of(jobs, LATENCY, device.name, settings)
            self._folder.emit(events.Compared(comparison, device=device.name))
        for job in jobs:
            while len(job.launches) < _LAUNCHES:
                self._launch(device, job)
            self._end(self._result(device, job))

    def _result(self, device: Device, job: Job) -> Result:
        interval, confidence = median_interval(job.latencies)
        return Result(
            device=device.name,
            pool=device.pool,
            case=job.case.key,
            fingerprint=job.recipe.fingerprint,
            model=job.case.model.name,
            runtime="iree",
            variant="default",
            driver="local-task",
            status="ok",
            latency_ns=interval,
            confidence=confidence,
            commit=self._folder.request.settings.commit,
            recipe=job.recipe,
        )

    def _end(self, result: Result) -> None:
        self._folder.emit(events.CaseFinished(result, device=result.device))
