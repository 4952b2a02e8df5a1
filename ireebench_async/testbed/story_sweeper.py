"""The story's devices, behind a sweeper. All that a workflow does with their numbers is real."""

import hashlib
import random
import time
from dataclasses import dataclass

import anyio
import msgspec
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core import events
from ireebench_async.core.case import Bundle, Case, Group, Model, Recipe, Variant
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Cluster, Cpu, Profile
from ireebench_async.core.key import CaseKey
from ireebench_async.core.provenance import MODULE_BYTES, BuiltWith, Fed, Provenance
from ireebench_async.core.result import LATENCY, Dispatch, Launch, Reading
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.runtime.base import Timing
from ireebench_async.suite.plans import StoredPlan
from ireebench_async.support.tasks import gather
from ireebench_async.sweep import pairing
from ireebench_async.sweep.job import Job
from ireebench_async.sweep.results import measured, unmeasured
from ireebench_async.testbed import story
from ireebench_async.testbed.story import Build

_LAUNCHES = 7
_LAUNCH_NOISE = 0.005
_NIGHT_NOISE = 0.004
_AFTER_THE_UPDATE = 1.03
_CPU = Cpu(arch="aarch64", online=(0, 1), clusters=(Cluster((0, 1)),))
_SHARES = {
    "matmul_like_f32": 0.52,
    "conv_2d_f32": 0.27,
    "softmax_f32": 0.12,
    "elementwise_f32": 0.09,
}


def _stored(content: bytes) -> str:
    cache = Cache()
    digest = hashlib.sha256(content).hexdigest()
    if not cache.has(digest):
        with cache.scratch() as folder:
            (folder / "module").write_bytes(content)
            cache.adopt(folder / "module", digest)
    return digest


def _case(key: CaseKey, night: int) -> Case:
    """Its module holds what it costs, so that a rerun of stored bytes finds that there."""
    build = story.build_of(key, night)
    bundles = {"module": Bundle({"module.vmfb": _stored(msgspec.json.encode(build))})}
    model = hashlib.sha256(f"{key.model} {build.model_revision}".encode()).hexdigest()
    built_with = BuiltWith(build.compiler, "simulated", build.flags, model)
    return Case(
        key=str(key),
        model=Model(name=key.model, source=""),
        runtime=key.runtime,
        variant=Variant(key.variant),
        driver=key.driver,
        recipe=Recipe(harness="iree", tool=("simulated",), args=(), bundles=bundles),
        provenance=Provenance(
            (Fed("input", "1x224x224x3xf32"),),
            built_with,
            counts={MODULE_BYTES: build.module_bytes},
        ),
    )


def _build_in(recipe: Recipe) -> Build:
    (digest,) = recipe.digests
    return msgspec.json.decode(Cache().blob(digest).read_bytes(), type=Build)


def _dispatches(build: Build, latency_ns: float) -> tuple[Dispatch, ...]:
    times = {name: share * latency_ns / build.excess for name, share in _SHARES.items()}
    times["matmul_like_f32"] += latency_ns - sum(times.values())
    return tuple(Dispatch(name, 1, ns, ns / latency_ns) for name, ns in times.items())


def reading_of(device: str, chance: random.Random) -> Reading:
    temperature = round(chance.gauss(34 + 3 * story.PACES[device], 0.6), 1)
    if not device.startswith("phone"):
        return Reading(temperature=temperature, cpu_khz=2_400_000)
    battery = round(100 - 9 * story.PACES[device])
    return Reading(temperature=temperature, battery=battery, thermal_status=0, cpu_khz=2_850_000)


@dataclass
class StorySweeper:
    night: int = story.LAST_NIGHT
    pause: float = 0.0  # seconds for each launch, so that someone can watch
    began: float | None = None  # when the night is said to have run

    async def __call__(self, folder: RunFolder) -> None:
        if self.began and folder.request.command == "nightly":
            folder.request = replace(folder.request, created=self.began)
        request = folder.request
        folder.emit(events.RunStarted(request.id, tuple(each.name for each in request.devices)))
        await gather(lambda device: _Visit(self, folder, device).run(), request.devices)


class _Visit:
    def __init__(self, sweeper: StorySweeper, folder: RunFolder, device: Device) -> None:
        self._night = sweeper.night
        self._pause = sweeper.pause
        self._folder = folder
        self._device = device
        self._settings = folder.request.settings
        self._chance = random.Random(f"{self._night} {folder.path.name} {device.name}")
        self._pace = story.PACES[device.name] * self._chance.gauss(1, _NIGHT_NOISE)
        system = "simulated OS 14"
        if story.is_updated(device.name, self._night):
            self._pace *= _AFTER_THE_UPDATE
            system = "simulated OS 15"
        self._profile = Profile(platform="linux", model="simulated", os_build=system, cpu=_CPU)

    async def run(self) -> None:
        name = self._device.name
        plan = self._folder.request.plan
        if isinstance(plan, StoredPlan):
            groups = plan.groups[name]
        else:
            groups = [Group((_case(key, self._night),)) for key in story.CASES]
        keys = tuple(case.key for group in groups for case in group.cases)
        self._folder.emit(events.Planned(name, keys, device=name))
        self._folder.emit(events.DeviceState("running", device=name))
        for group in groups:
            await self._measure(group)
        self._folder.emit(events.DeviceState("done", device=name))

    async def _launch(self, job: Job) -> None:
        await anyio.sleep(self._pause)
        build = _build_in(job.recipe)
        value = build.milliseconds * 1e6 * self._pace * self._chance.gauss(1, _LAUNCH_NOISE)
        memory = round(build.memory_bytes * self._chance.gauss(1, 0.002))
        launch = Launch(
            latency_ns=value,
            peak_memory_bytes=memory,
            before=reading_of(self._device.name, self._chance),
            after=reading_of(self._device.name, self._chance),
            metrics={LATENCY: value, "peak_memory_bytes": memory},
        )
        job.launches.append(launch)
        job.last = Timing(value)
        self._folder.emit(events.Launched(job.case.key, launch, device=self._device.name))

    async def _measure(self, group: Group) -> None:
        name = self._device.name
        emit = self._folder.emit
        jobs = [Job(case, case.recipe) for case in group.cases if case.recipe]
        if group.paired:
            while not pairing.is_decided(jobs, self._settings):
                for job in jobs:
                    await self._launch(job)
            for metric in pairing.judged_metrics(jobs):
                comparison = pairing.comparison_of(jobs, metric, name, self._settings)
                emit(events.Compared(comparison, device=name))
        for job in jobs:
            job.provenance = job.case.provenance or Provenance()
            job.started = time.time()
            key = CaseKey.parse(job.case.key)
            if failure := key and story.failure_of(name, key, self._night):
                result = unmeasured(job.case, self._device, self._settings, failure)
            else:
                while len(job.launches) < _LAUNCHES:
                    await self._launch(job)
                result = measured(job, self._device, self._profile, self._settings)
            if self._settings.dispatches and result.latency_ns:
                dispatches = _dispatches(_build_in(job.recipe), result.latency_ns.median)
                result = replace(result, dispatches=dispatches)
            if self._settings.trace:
                result = replace(result, trace_error="a simulated device runs nothing to trace")
            emit(events.CaseFinished(result, device=name))
