"""The plan: a suite's cases on one device, each placed or skipped with its reason. Pure."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.targets import DEFAULT_VARIANT, cpu_target, gpu_target, variant_fits
from ireebench_async.core.case import (
    CPU_DRIVERS,
    Case,
    GpuNeed,
    Group,
    Model,
    Runtime,
    Target,
    Variant,
)
from ireebench_async.core.device import Device
from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.key import CaseKey, gpu_place
from ireebench_async.device.selection import matches
from ireebench_async.hardware.gpu_choice import target_for
from ireebench_async.platforms.table import platform_of
from ireebench_async.suite.matching import drivers_of, model_mismatch, module_mismatch
from ireebench_async.suite.placement import choose_cpus, default_cores, gpu_lane_cpus
from ireebench_async.suite.suite import Entry, Matrix, Suite

_OWN_FORMATS = {"litert": "tflite", "onnxruntime": "onnx"}


def plan(
    suite: Suite, ready: Mapping[str, ModuleInfo], device: Device, profile: Profile | None
) -> list[Group]:
    """`ready` describes the .vmfb models, by source. Without a profile: the cases that the device owes."""
    planner = _Planner(suite, ready, device, profile)
    groups: dict[tuple[object, ...], list[Case]] = {}
    seen: set[str] = set()
    for entry in suite.entries:
        matrix = entry.matrix
        if matrix.devices and not any(
            matches(n, p) for p in matrix.devices for n in (device.name, device.pool or "")
        ):
            continue
        if matrix.tags and not set(matrix.tags) & set(device.tags):
            continue
        for case in planner.cases(entry):
            if case.key not in seen:
                seen.add(case.key)
                groups.setdefault((case.model.name, case.lane, case.cpus, case.threads), []).append(
                    case
                )
    return [Group(tuple(cases)) for cases in groups.values()]


def gpu_need(suite: Suite, ready: Mapping[str, ModuleInfo]) -> GpuNeed:
    drivers = {driver for entry in suite.entries for driver in _drivers(entry, ready)}
    if drivers - {*CPU_DRIVERS, "any-gpu"}:
        return GpuNeed.NAMED
    return GpuNeed.OPTIONAL if "any-gpu" in drivers else GpuNeed.NONE


def _drivers(entry: Entry, ready: Mapping[str, ModuleInfo]) -> list[str]:
    module = ready.get(entry.model.source)
    automatic = (
        drivers_of(module)
        if module
        else [CPU_DRIVERS[0], *["any-gpu"] * (not format_of(entry.model).is_compiled)]
    )
    return [
        each
        for driver in entry.matrix.drivers
        for each in (automatic if driver == "auto" else [driver])
    ]


@dataclass(frozen=True)
class _Planner:
    suite: Suite
    ready: Mapping[str, ModuleInfo]
    device: Device
    profile: Profile | None

    @cached_property
    def _cpu_target(self) -> Target:
        assert self.profile
        return cpu_target(self.profile.cpu, android=platform_of(self.profile).android_abi)

    def cases(self, entry: Entry) -> Iterator[Case]:
        model, matrix = entry.model, entry.matrix
        drivers = _drivers(entry, self.ready)
        places = list(product(matrix.cores or [None], matrix.threads or [None]))
        for runtime in matrix.runtimes:
            if runtime != "iree":
                # The same threads as IREE's cases, and local-sync has one.
                lone = (
                    1
                    if "iree" in matrix.runtimes and set(drivers) & {*CPU_DRIVERS} == {"local-sync"}
                    else None
                )
                delegates = matrix.litert_delegates if runtime == "litert" else ("cpu",)
                for delegate, (cores, threads) in product(delegates, places):
                    yield self._on_cpu(
                        model, runtime, DEFAULT_VARIANT, delegate, cores, threads or lone
                    )
                continue
            for driver, variant in product(drivers, self.suite.chosen_variants(matrix)):
                if driver in CPU_DRIVERS:
                    found = [
                        self._on_cpu(model, runtime, variant, driver, cores, n)
                        for cores, n in places
                    ]
                else:
                    found = self._on_gpus(model, variant, driver)
                for case in found:
                    if checked := self._with_variant(case, matrix, quietly=driver == "any-gpu"):
                        yield checked

    def _with_variant(self, case: Case, matrix: Matrix, *, quietly: bool) -> Case | None:
        variant = case.variant
        if variant.name == DEFAULT_VARIANT.name:
            return case
        family = (
            case.target.family
            if case.target
            else "cpu"
            if case.driver in CPU_DRIVERS
            else case.driver
        )
        if format_of(case.model).is_compiled:
            problem = "a ready module has no variants"
        elif not (
            variant_fits(variant, case.target)
            if case.target
            else family in (variant.targets or [family])
        ):
            problem = f"the variant {variant.name} is for {', '.join(variant.targets)}, and this is {family}"
        else:
            return case
        return (
            None if quietly or variant.name not in matrix.variants else replace(case, skip=problem)
        )

    def _mismatch(self, case: Case, gpu: Gpu | None) -> str | None:
        assert self.profile
        module = self.ready.get(case.model.source) if case.runtime == "iree" else None
        unfit = module_mismatch(module, case.driver, self.profile, gpu) if module else None
        return unfit or model_mismatch(case.model, self.profile, gpu)

    def _on_cpu(
        self,
        model: Model,
        runtime: Runtime,
        variant: Variant,
        driver: str,
        cores: str | None,
        threads: int | None,
    ) -> Case:
        profile, serial = self.profile, driver == "local-sync"
        threads = 1 if serial else threads
        cores = cores or (default_cores(profile.cpu, threads) if profile else "big")
        key = str(
            CaseKey(model.name, runtime, variant.name, driver, cores, None if serial else threads)
        )
        case = Case(
            key=key,
            model=model,
            runtime=runtime,
            variant=variant,
            driver=driver,
            cores=cores,
            threads=threads or 1,
            iree_build=self.suite.iree_build,
        )
        if runtime != "iree" and format_of(model).name != _OWN_FORMATS[runtime]:
            return replace(
                case,
                skip=f"{runtime} runs .{_OWN_FORMATS[runtime]} files, and this is .{model.ending}",
            )
        if not profile:
            return case
        try:
            if not profile.can_pin and cores not in ("big", "all", "fastest"):
                raise Unsupported(f"it has no taskset, so work cannot be held to '{cores}'")
            cpus, threads = choose_cpus(profile.cpu, cores, threads)
            target = self._cpu_target
        except Unsupported as reason:
            return replace(case, skip=str(reason))
        case = replace(case, cpus=cpus if profile.can_pin else (), threads=threads, target=target)
        return replace(case, skip=self._mismatch(case, None))

    def _on_gpus(self, model: Model, variant: Variant, driver: str) -> list[Case]:
        profile, optional = self.profile, driver == "any-gpu"
        driver = "gpu" if optional else driver

        def case_for(backend: str, position: int, skip: str | None = None) -> Case:
            key = str(CaseKey(model.name, "iree", variant.name, backend, gpu_place(position)))
            return Case(
                key=key,
                model=model,
                variant=variant,
                driver=backend,
                cores="fastest",
                lane=gpu_place(position),
                gpu=position,
                iree_build=self.suite.iree_build,
                skip=skip,
            )

        if not profile:
            return [] if optional else [case_for(driver, 0)]
        hardware = [(at, gpu) for at, gpu in enumerate(profile.gpus) if not gpu.software]
        if driver == "gpu":
            chosen = hardware + [
                (at, gpu) for at, gpu in enumerate(profile.gpus) if gpu.software and gpu.backend
            ]
        elif driver == "vulkan":  # naming it is the request that software Vulkan needs
            chosen = [(at, gpu) for at, gpu in hardware if gpu.vulkan_path is not None]
            chosen = chosen or [(at, gpu) for at, gpu in enumerate(profile.gpus) if gpu.software]
        else:
            chosen = [(at, gpu) for at, gpu in hardware if gpu.backend == driver]
        no_gpu_tools = not platform_of(profile).wheels_use_gpu and not self.device.tools
        if optional and (no_gpu_tools or not chosen):
            return []
        if not chosen:
            has = "; ".join(
                gpu.name + (f" ({gpu.reason})" if gpu.reason else "") for gpu in profile.gpus
            )
            return [
                case_for(
                    driver,
                    0,
                    f"no GPU for {driver} was found" + (f". It has: {has}" if has else ""),
                )
            ]
        cases = []
        for lane, (position, gpu) in enumerate(chosen):
            backend = gpu.backend if driver == "gpu" else driver
            if not backend:
                cases.append(case_for(driver, position, gpu.reason))
                continue
            target = gpu_target(
                backend, gpu.target if backend == gpu.backend else target_for(gpu, "vulkan")
            )
            cpus = (
                gpu_lane_cpus(profile.cpu, position, len(profile.gpus))
                if len(hardware) > 1
                else gpu_lane_cpus(profile.cpu, lane, 1)
            )
            case = replace(
                case_for(backend, position), target=target, cpus=cpus if profile.can_pin else ()
            )
            reason = (
                "a phone's GPU needs an NDK build: set `tools`"
                if no_gpu_tools
                else self._mismatch(case, gpu)
            )
            cases.append(replace(case, skip=reason))
        return cases
