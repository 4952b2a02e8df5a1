"""The result that a case comes to."""

import time
from collections.abc import Iterator
from statistics import median, median_low
from typing import Literal

from msgspec.structs import replace

from ireebench_async.analysis.intervals import CONFIDENCE, is_within, median_interval
from ireebench_async.artifacts.hub import repository_of
from ireebench_async.core.case import Case, digest_of
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import Held, Interval, Result, Tested
from ireebench_async.core.settings import Settings
from ireebench_async.core.suite_test import SuiteTest
from ireebench_async.core.text import printable
from ireebench_async.metrics.table import METRICS
from ireebench_async.platforms.table import platform_of
from ireebench_async.sweep.job import NOT_CHECKED, Job
from ireebench_async.sweep.studying import conclude_studies

_RAMP = 1.05  # a first repetition over a last one


def _tested(test: SuiteTest | None) -> Tested | None:
    if not test:
        return None
    return Tested(test.family, test.file, test.goal, tuple(map(Held, test.goldens)))


def _as_planned(case: Case, device: Device, settings: Settings) -> Result:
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
        mask=case.mask,
        shape=case.model.shape,
        repository=repository_of(case.model.source),
        status="ok",
        commit=settings.commit,
        finished=time.time(),
        test=_tested(case.model.test),
    )


def _with_job(result: Result, job: Job) -> Result:
    return replace(
        result,
        fingerprint=job.recipe.fingerprint,
        recipe=job.recipe,
        flavour=job.recipe.flavour,
        verified=job.verified,
        launches=tuple(job.launches),
        started=job.started,
        inputs=job.provenance.inputs,
        built_with=job.provenance.built_with,
        dims=job.provenance.dims,
        notes=job.provenance.notes,
        compile_seconds=job.compile_seconds,
        llm=job.provenance.llm,
    )


def unmeasured(
    case: Case, device: Device, settings: Settings, failure: Failure, job: Job | None = None
) -> Result:
    test = case.model.test
    if test and failure.cause in test.expected_failures:
        failure = Failure(Cause.EXPECTED, f"it fails, as its suite expects: {failure.message}")
    result = replace(
        _as_planned(case, device, settings),
        status="skipped" if failure.is_skip else "failed",
        cause=failure.cause.value,
        error=printable(failure.message),
    )
    return _with_job(result, job) if job else result


def _conditions(job: Job, device: Device, profile: Profile, settings: Settings) -> dict[str, str]:
    """They name a series in the history, so a change here would cut every series short."""
    gpu = profile.gpu_at(job.case.gpu)
    mask = job.case.mask or "any"
    asked_clock = settings.pin_gpu if gpu else settings.pin_cpu
    inputs = [arg for arg in job.recipe.args if arg.startswith("--input")]
    conditions = {
        "machine": profile.model,
        "flavour": job.recipe.flavour,
        "cores": f"{mask}/{job.case.threads}",
        "clocks": asked_clock if asked_clock and job.was_pinned else "free",
        "context": f"{device.transport}:{profile.cpuset or ''}",
        "inputs": digest_of(inputs)[:12],
    }
    if job.provenance.llm:
        conditions["precision"] = job.provenance.llm.precision
    if gpu:
        conditions["gpu"] = gpu.name
    if job.has_unread_pin:
        conditions["clocks"] = f"{asked_clock}, unverified"
    if job.cap:
        conditions["cap"] = job.cap
    return conditions


def _software(profile: Profile, gpu: Gpu | None) -> dict[str, str]:
    software = {"os": profile.os_build}
    if gpu and gpu.driver_version:
        software["gpu_driver"] = gpu.driver_version
    return software


def _gpu_label(gpu: Gpu | None) -> str | None:
    if not gpu:
        return None
    if gpu.software:
        return f"{gpu.name} (software)"
    return gpu.name


def _intervals(job: Job, *, adaptive: bool) -> dict[str, Interval]:
    intervals = {
        name: Interval(count, count, count) for name, count in job.provenance.counts.items()
    }
    for name in METRICS:
        values = job.values(name)
        if values:
            intervals[name], _ = median_interval(values, adaptive=adaptive)
    return intervals


def _strength(job: Job) -> Literal["independent", "weaker"] | None:
    if not job.has_passed:
        return None
    return "weaker" if job.check and job.check.reference.weakness else "independent"


def _notes_on_the_check(job: Job) -> list[str]:
    if job.check:
        reference = job.check.reference
        if reference.weakness:
            return [f"A weaker check: {reference.weakness}", *reference.notes]
        return list(reference.notes)
    if job.verification and job.verification.startswith(NOT_CHECKED):
        return [f"Outputs {job.verification}"]
    return []


def _is_on_the_ramp(job: Job) -> bool:
    ratios = [launch.first_over_last for launch in job.counted if launch.first_over_last]
    return len(ratios) > 1 and median_low(ratios) > _RAMP


def _notes_on_the_device(job: Job, profile: Profile) -> Iterator[str]:
    if job.cap:
        yield f"Measured with {job.cap}, and compared only with results under the same cap"
    if job.has_unread_pin:
        yield "The pin is not verified: no reading of the clock could be had"
    if job.screen == "on":
        yield "The screen was on"
    if platform_of(profile).least_warm_up and _is_on_the_ramp(job):
        yield (
            "Most launches were still getting faster from their first repetition to their last. "
            "Raise --min-time, or pin the clocks"
        )


def passed(job: Job, device: Device, profile: Profile, settings: Settings) -> Result:
    """All of a result but for its timings."""
    gpu = profile.gpu_at(job.case.gpu)
    notes = [*job.provenance.notes, *_notes_on_the_check(job), *job.notes]
    return replace(
        _with_job(_as_planned(job.case, device, settings), job),
        verification=job.verification,
        check=_strength(job),
        output_error=job.output_error,
        notes=tuple(dict.fromkeys(notes)),
        metrics=_intervals(job, adaptive=settings.launches is None),
        gpu=_gpu_label(gpu),
        conditions=_conditions(job, device, profile, settings),
        software=_software(profile, gpu),
    )


def measured(job: Job, device: Device, profile: Profile, settings: Settings) -> Result:
    """For a job with at least one launch that counts."""
    assert job.last
    result = passed(job, device, profile, settings)
    counted = job.counted
    adaptive = settings.launches is None
    interval, confidence = median_interval(job.latencies, adaptive=adaptive)
    too_few = confidence < CONFIDENCE or len(counted) < (settings.launches or 0)
    cpu_times = [launch.cpu_time_ns for launch in counted if launch.cpu_time_ns]
    peaks = [launch.peak_memory_bytes for launch in counted if launch.peak_memory_bytes]
    of_studies, studies = conclude_studies(job)
    notes = [
        *result.notes,
        *_notes_on_the_device(job, profile),
        *(note for study in studies.values() for note in study.notes),
    ]
    return replace(
        result,
        notes=tuple(dict.fromkeys(notes)),
        items_per_s=job.provenance.items * 1e9 / interval.median,
        latency_ns=interval,
        metrics=result.metrics | of_studies,
        studies=studies,
        confidence=confidence,
        noisy=too_few or not is_within(interval, settings.precision),
        pinned=job.was_pinned,
        cpu_time_ns=median(cpu_times) if cpu_times else None,
        peak_memory_bytes=max(peaks, default=None),
        allocator=job.last.allocator,
        trace=job.trace,
        trace_error=job.trace_error,
        trace_tool=job.trace_tool,
        timeline=job.timeline,
        timeline_error=job.timeline_error,
        dispatches=job.dispatches,
        raw=job.last.raw,
        screen=job.screen,
    )
