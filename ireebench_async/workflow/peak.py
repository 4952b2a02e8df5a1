"""Measuring each CPU's and GPU's memory bandwidth and compute, with small IREE programs."""

import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, GpuNeed, Group, Model
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.result import Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.status import failed_if
from ireebench_async.record.ceiling import PEAKS, Peak, hardware_key
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import RunState
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.plan import plan
from ireebench_async.suite.plans import Planner
from ireebench_async.suite.suite import Suite
from ireebench_async.workflow.conduct import FrontEnd, conduct
from ireebench_async.workflow.peak_kernels import BANDWIDTH, WIDE_BANDWIDTH, kernels_for
from ireebench_async.workflow.requests import Fleet, new_request
from ireebench_async.workflow.sweeper import sweep_here

RUNS = 20


@dataclass(frozen=True)
class Peaks:
    peaks: list[Peak]
    status: int
    interrupted: bool = False

    @classmethod
    def of(cls, peaks: list[Peak], failed_devices: dict[str, str]) -> "Peaks":
        """A device that failed before it had any peak gets one that says why."""
        answered = {peak.device for peak in peaks}
        absent = [
            Peak(device=name, backend="cpu", error=why)
            for name, why in failed_devices.items()
            if name not in answered
        ]
        return cls(peaks + absent, failed_if(absent or any(peak.error for peak in peaks)))


@dataclass(frozen=True)
class _Processor:
    """A device's CPU, or one of its GPUs."""

    peak: Peak  # whole if there is nothing to measure, and otherwise without figures
    memo_key: object
    cases: list[Case]


class PeakPlan(Struct, frozen=True):
    drivers: tuple[str, ...]
    refresh: bool

    async def planner(self, workshop: Workshop) -> Planner:
        def plan_for(device: Device, profile: Profile | None) -> list[Group]:
            processors = self.processors(workshop.cache, device, profile) if profile else []
            return [Group((case,)) for processor in processors for case in processor.cases]

        return Planner(plan_for, GpuNeed.NAMED if self.drivers else GpuNeed.OPTIONAL)

    def _cases(self, model: Model, device: Device, profile: Profile) -> list[Case]:
        matrix = msgspec.convert({"drivers": self.drivers or ("auto",), "cores": ("all",)}, Matrix)
        groups = plan(Suite(entries=(Entry(model, matrix),)), {}, device, profile)
        return [case for group in groups for case in group.cases]

    def processors(self, cache: Cache, device: Device, profile: Profile) -> list[_Processor]:
        # Planning any model at all shows which processors there are.
        places = self._cases(Model(name="any", source="any.mlir"), device, profile)
        return [self._processor(cache, place, device, profile) for place in places]

    def _processor(self, cache: Cache, place: Case, device: Device, profile: Profile) -> _Processor:
        backend = "cpu" if place.gpu is None else place.driver
        if place.skip:
            return _Processor(Peak(device=device.name, backend=backend, error=place.skip), None, [])
        gpu = profile.gpu_at(place.gpu)
        key = hardware_key(profile, gpu, place.driver)
        known = None if self.refresh else cache.recall(PEAKS, key, Peak)
        if known:
            return _Processor(replace(known, device=device.name, cached=True), key, [])
        cases = [
            case
            for kernel in kernels_for(cache, gpu, profile)
            for case in self._cases(kernel, device, profile)
            if (case.lane, case.driver) == (place.lane, place.driver)
        ]
        blank = Peak(device=device.name, backend=backend, gpu=gpu.name if gpu else None)
        return _Processor(blank, key, cases)


def _teraflops(kernel: Model, result: Result) -> float | None:
    if not result.latency_ns or not kernel.flops:
        return None
    return round(kernel.flops / result.latency_ns.median / 1e3, 4)


def _with_bandwidth(peak: Peak, kernel: Model, result: Result) -> Peak:
    assert kernel.bytes_moved
    repetitions = [row for row in result.raw["benchmarks"] if row["run_type"] == "iteration"]
    rates = [kernel.bytes_moved / row["real_time"] for row in repetitions]
    deciles = statistics.quantiles(rates, n=10, method="inclusive")
    p50 = deciles[4]
    p90 = deciles[8]
    return replace(
        peak,
        buffer_mb=kernel.bytes_moved / 3 / 2**20,
        runs=len(rates),
        p50_gbps=round(p50, 2),
        p90_gbps=round(p90, 2),
        noise_pct=round((p90 - p50) / p90 * 100, 2),
    )


def _measured(processor: _Processor, state: RunState) -> Peak:
    device = processor.peak.device
    kernels = {case.model.name: case.model for case in processor.cases}
    results = {case.model.name: state.by_identity[device, case.key] for case in processor.cases}
    peak = replace(
        processor.peak,
        compute_tflops_fp32=_teraflops(kernels["fp32"], results["fp32"]),
        compute_tflops_fp16=_teraflops(kernels["fp16"], results["fp16"]),
        # Half precision is optional: many devices lack it.
        error=results[BANDWIDTH].error or results["fp32"].error,
    )
    if not results[BANDWIDTH].raw:
        return peak
    seconds = sum(launch.seconds for result in results.values() for launch in result.launches)
    peak = replace(peak, runtime_s=round(seconds, 1))
    # The wide one is optional too, since it names the compiler's internals.
    timed = [name for name in (BANDWIDTH, WIDE_BANDWIDTH) if name in results and results[name].raw]
    candidates = (_with_bandwidth(peak, kernels[name], results[name]) for name in timed)
    return max(candidates, key=lambda candidate: candidate.p50_gbps or 0.0)


def _collect(peak_plan: PeakPlan, fleet: Fleet, state: RunState) -> list[Peak]:
    cache = Cache()
    # All are listed before any is remembered, because two entries may be one machine.
    processors = [
        processor
        for device in fleet.devices
        if device.name in state.profiles
        for processor in peak_plan.processors(cache, device, state.profiles[device.name])
    ]
    peaks = []
    for processor in processors:
        peak = _measured(processor, state) if processor.cases else processor.peak
        if processor.cases and not peak.error:
            cache.remember(PEAKS, processor.memo_key, peak)
        peaks.append(peak)
    return sorted(peaks, key=lambda peak: (peak.device, peak.backend != "cpu"))


async def measure_peaks(
    fleet: Fleet, peak_plan: PeakPlan, timeout: float, front_end: FrontEnd
) -> Peaks:
    """Each twin is measured. When interrupted, there are no peaks."""
    fleet = Fleet(tuple(replace(device, pool=None) for device in fleet.devices), fleet.workstations)
    settings = Settings(timeout=timeout, launches=1, repetitions=RUNS, verify=False, keep_raw=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = RunFolder.create(Path(scratch), new_request("peak", fleet, settings))
        sweep = partial(sweep_here, plan=peak_plan)
        outcome = await conduct(folder, front_end.without_history(), sweep)
    if outcome.interrupted:
        return Peaks([], outcome.status, interrupted=True)
    return Peaks.of(_collect(peak_plan, fleet, folder.state), folder.state.failed_devices)
