"""A case that is ready to launch, what it has yielded so far, and the result that it comes to."""

import time
from dataclasses import dataclass, field
from statistics import median

from msgspec.structs import replace

from ireebench_async.analysis.intervals import CONFIDENCE, is_within, median_interval
from ireebench_async.artifacts.reference import Reference, find_reference
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, Recipe, digest_of
from ireebench_async.core.cause import Failure
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import Dispatch, Launch, Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import cpu_mask, printable
from ireebench_async.runtime.base import Timing

_DEMOTED_TOLERANCE = 5e-2  # the whole model runs in half precision, not just its last step


@dataclass(frozen=True)
class Check:
    """How to get a case's outputs, and what they should be."""

    tool: Tool
    reference: Reference
    outputs: tuple[Slot, ...]
    tolerance: float | None = None
    absolute_tolerance: float = 0.0


@dataclass(eq=False)
class Job:
    case: Case
    recipe: Recipe
    check: Check | None = None
    verified: bool | None = None
    verification: str | None = None
    launches: list[Launch] = field(default_factory=list)
    last: Timing | None = None
    started: float = 0.0
    spent: float = 0.0
    trace: str | None = None
    trace_error: str | None = None
    trace_tool: str | None = None
    dispatches: tuple[Dispatch, ...] = ()

    @property
    def counted(self) -> list[Launch]:
        return [launch for launch in self.launches if not launch.throttled]

    @property
    def latencies(self) -> list[float]:
        return [launch.latency_ns for launch in self.counted]

    @property
    def bundles(self) -> list[Bundle]:
        return list(self.recipe.bundles.values())

    def gpu(self, profile: Profile) -> Gpu | None:
        return (
            profile.gpus[self.case.gpu]
            if self.case.gpu is not None and self.case.gpu < len(profile.gpus)
            else None
        )


async def add_check(
    shop: Workshop, job: Job, tool: Tool, outputs: tuple[Slot, ...], *, demoted: bool = False
) -> None:
    model = job.case.model
    reference = await find_reference(
        shop, model, job.case.iree_build, job.case.driver if job.case.runtime == "litert" else None
    )
    if not reference.outputs:
        job.verification = f"not checked: {reference.origin}"
        return
    tolerance = _DEMOTED_TOLERANCE if demoted and model.tolerance is None else model.tolerance
    job.check = Check(tool, reference, outputs, tolerance, model.absolute_tolerance)


def _blank(case: Case, device: Device, settings: Settings) -> Result:
    return Result(
        device=device.name,
        pool=device.pool,
        case=case.key,
        model=case.model.name,
        runtime=case.runtime,
        variant=case.variant.name,
        driver=case.driver,
        cores=case.cores,
        threads=case.threads,
        mask=cpu_mask(case.cpus) if case.cpus else None,
        status="ok",
        commit=settings.commit,
        finished=time.time(),
    )


def unmeasured(
    case: Case, device: Device, settings: Settings, failure: Failure, job: Job | None = None
) -> Result:
    result = replace(
        _blank(case, device, settings),
        status="skipped" if failure.is_skip else "failed",
        cause=failure.cause.value,
        error=printable(failure.message),
    )
    if not job:
        return result
    return replace(
        result,
        fingerprint=job.recipe.fingerprint,
        recipe=job.recipe,
        flavour=job.recipe.flavour,
        verified=job.verified,
        launches=tuple(job.launches),
        started=job.started,
    )


def measured(job: Job, device: Device, profile: Profile, settings: Settings) -> Result:
    assert job.last
    counted, recipe, gpu = job.counted, job.recipe, job.gpu(profile)
    interval, confidence = median_interval(job.latencies, adaptive=settings.launches is None)
    cpu_times = [launch.cpu_time_ns for launch in counted if launch.cpu_time_ns]
    pinned = all(launch.pinned for launch in counted)
    clock = settings.pin_gpu if gpu else settings.pin_cpu
    blank = _blank(job.case, device, settings)
    conditions = {
        "machine": profile.model,
        "flavour": recipe.flavour,
        "cores": f"{blank.mask or 'any'}/{job.case.threads}",
        "clocks": clock if pinned and clock else "free",
        "context": f"{device.transport}:{profile.cpuset or ''}",
        "inputs": digest_of([arg for arg in recipe.args if arg.startswith("--input")])[:12],
    }
    return replace(
        blank,
        fingerprint=recipe.fingerprint,
        verified=job.verified,
        verification=job.verification,
        latency_ns=interval,
        confidence=confidence,
        noisy=not is_within(interval, settings.precision)
        or confidence < CONFIDENCE
        or len(counted) < (settings.launches or 0),
        pinned=pinned,
        flavour=recipe.flavour,
        gpu=gpu.name + " (software)" * gpu.software if gpu else None,
        cpu_time_ns=median(cpu_times) if cpu_times else None,
        peak_memory_bytes=max((launch.peak_memory_bytes or 0 for launch in counted), default=0)
        or None,
        allocator=job.last.allocator,
        trace=job.trace,
        trace_error=job.trace_error,
        trace_tool=job.trace_tool,
        dispatches=job.dispatches,
        conditions=conditions | ({"gpu": gpu.name} if gpu else {}),
        software={"os": profile.os_build}
        | ({"gpu_driver": gpu.driver_version} if gpu and gpu.driver_version else {}),
        started=job.started,
        launches=tuple(job.launches),
        recipe=recipe,
        raw=job.last.raw,
    )
