"""The plan: a suite's cases on one device, each placed or skipped with its reason. Pure."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import FORMATS, format_of
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.targets import DEFAULT_VARIANT, for_target, variant_fits
from ireebench_async.core.case import Case, GpuNeed, Group, Model, Variant
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Profile
from ireebench_async.core.key import CaseKey, gpu_place
from ireebench_async.device.selection import fits
from ireebench_async.runtime.base import ANY_GPU, Backend, Runtime
from ireebench_async.runtime.needs import unmet_need
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.suite.entries import Entry
from ireebench_async.suite.only import is_chosen
from ireebench_async.suite.placement import (
    choose_cpus,
    cpus_near_gpus,
    default_cores,
    gpu_lane_cpus,
)
from ireebench_async.suite.reach import is_for
from ireebench_async.suite.suite import Suite

_CORES_WITHOUT_TASKSET = ("big", "all", "fastest")  # where a scheduler puts heavy work anyway
Ready = Mapping[str, ModuleInfo]  # what each compiled model was built for, by its source


def plan(suite: Suite, ready: Ready, device: Device, profile: Profile | None) -> list[Group]:
    """Without a profile, it names the cases that the device owes."""
    folders = (folder for pattern, folder in reversed(suite.tools.items()) if fits(device, pattern))
    tools = next(folders, None)
    if tools:
        device = device.with_tools(tools)
    cases: dict[str, Case] = {}
    for case in _every_case(suite, ready, device, profile):
        if is_chosen(case.key, case.model.name, suite.only):
            cases[case.key] = _joined(cases.get(case.key), case)
    # What is likely to be compared is interleaved: one model's cases in one place.
    groups: dict[tuple[object, ...], list[Case]] = {}
    for case in cases.values():
        place = (case.model.name, case.model.shape, case.lane, case.cpus, case.threads)
        groups.setdefault(place, []).append(replace(case, tools=tools) if tools else case)
    return [Group(tuple(members)) for members in groups.values()]


def _every_case(
    suite: Suite, ready: Ready, device: Device, profile: Profile | None
) -> Iterator[Case]:
    """An entry that is the last one under another name is not placed again."""
    last = None
    its_cases: list[Case] = []
    for entry in suite.entries:
        model = entry.model
        if last and entry.is_like(last):
            yield from (_renamed(case, model) for case in its_cases)
        elif is_for(entry.matrix, device):
            last = entry
            its_cases = list(_cases_of(suite, entry, ready.get(model.source), device, profile))
            yield from its_cases


def _renamed(case: Case, model: Model) -> Case:
    key = sys.intern(model.name + case.key.removeprefix(case.model.name))
    if model.static != case.model.static:
        model = replace(model, static=case.model.static)
    return replace(case, key=key, model=model)


def _joined(earlier: Case | None, case: Case) -> Case:
    """Two entries may give the same case. It gets what both ask, and the later limits win."""
    if not earlier:
        return case
    if _flags_of(earlier) != _flags_of(case):
        return _one_of_rivals(earlier, case)
    metrics = tuple(dict.fromkeys(earlier.metrics + case.metrics))
    return replace(earlier, metrics=metrics, limits=earlier.limits | case.limits)


def _flags_of(case: Case) -> tuple[tuple[str, ...], ...]:
    variant = for_target(case.variant, case.target)
    return variant.flags, variant.run_flags


def _one_of_rivals(earlier: Case, case: Case) -> Case:
    """They have one key, and their variants differ. Only one number could be kept under it."""
    if case.skip:
        return earlier
    if earlier.skip:
        return case
    problem = (
        "it is listed twice for this device, with different flags for the variant "
        f"{case.variant.name}. Rename one, or compare the two suites with `ab`"
    )
    return replace(earlier, error=problem, cause=Cause.INPUT)


def _backends(entry: Entry, module: ModuleInfo | None) -> dict[str, Sequence[Backend]]:
    """By runtime."""
    matrix = entry.matrix
    return {name: RUNTIMES[name].backends(matrix, entry.model, module) for name in matrix.runtimes}


def _unlike(entries: Sequence[Entry]) -> Iterator[Entry]:
    yield from entries[:1]
    yield from (entry for before, entry in pairwise(entries) if not entry.is_like(before))


def gpu_need(suite: Suite, ready: Ready) -> GpuNeed:
    on_gpus = [
        backend
        for entry in _unlike(suite.entries)
        for backends in _backends(entry, ready.get(entry.model.source)).values()
        for backend in backends
        if backend.on_each_gpu
    ]
    if not on_gpus:
        return GpuNeed.NONE
    if all(backend.is_optional for backend in on_gpus):
        return GpuNeed.OPTIONAL
    return GpuNeed.NAMED


def _has_only_one_thread(backends: Sequence[Backend]) -> bool:
    on_cpu = [backend for backend in backends if not backend.on_each_gpu]
    return bool(on_cpu) and all(backend.is_serial for backend in on_cpu)


def _cases_of(
    suite: Suite, entry: Entry, module: ModuleInfo | None, device: Device, profile: Profile | None
) -> Iterator[Case]:
    backends_by_runtime = _backends(entry, module)
    # Beside a runtime that is held to one thread, its peers get one too.
    default_threads = None
    if any(map(_has_only_one_thread, backends_by_runtime.values())):
        default_threads = 1
    for name, backends in backends_by_runtime.items():
        runtime = RUNTIMES[name]
        variants = [DEFAULT_VARIANT]
        if runtime.has_variants:
            variants = suite.chosen_variants(entry)
        for backend, variant in product(backends, variants):
            line = _Line(entry, module, runtime, backend, variant, suite.iree_build)
            yield from line.cases(device, profile, default_threads)


@dataclass(frozen=True)
class _Line:
    """One model, runtime, back end and variant. It has a case for each place on a device."""

    entry: Entry
    module: ModuleInfo | None
    runtime: Runtime
    backend: Backend
    variant: Variant
    iree_build: str | None

    def cases(
        self, device: Device, profile: Profile | None, default_threads: int | None
    ) -> Iterator[Case]:
        matrix = self.entry.matrix
        if self.backend.on_each_gpu:
            cases = self._on_gpus(device, profile)
        else:
            places = product(matrix.cores or [None], matrix.threads or [default_threads])
            cases = [self._on_cores(cores, threads, profile) for cores, threads in places]
        # `--variant all` means those that fit, so only one that is named gets a skip.
        is_named = self.variant.name in matrix.variants and not self.backend.is_optional
        for case in cases:
            problem = self._variant_problem(case)
            if not problem:
                yield case
            elif is_named:
                yield replace(case, skip=problem)

    def _case(self, driver: str, place: str, threads: int | None = None) -> Case:
        model = self.entry.model
        if model.static and (not self.runtime.has_variants or format_of(model).is_compiled):
            model = replace(model, static=False)  # nothing is compiled
        names = (model.name, self.runtime.name, self.variant.name, driver, place)
        key = CaseKey(*names, threads, model.shape, model.static)
        return Case(
            key=sys.intern(str(key)),  # devices, and a journal that is read, share theirs
            model=model,
            runtime=self.runtime.name,
            variant=self.variant,
            driver=driver,
            iree_build=self.iree_build,
            skip=self._model_problem(),
            metrics=self.entry.matrix.metrics,
            limits=self.entry.matrix.limits,
        )

    def _model_problem(self) -> str | None:
        model = self.entry.model
        if model.test and model.test.skip:
            return model.test.skip
        accepted = self.runtime.formats
        model_format = format_of(model)
        if accepted is None or {model_format.name, *model_format.converts_to} & set(accepted):
            return None
        runs = " and ".join(FORMATS[name].title for name in accepted)
        this = f".{model.ending}"
        if not model_format.endings:
            this = f"one of {model_format.title}"
        return f"{self.runtime.name} runs {runs}, and this is {this}"

    def _variant_problem(self, case: Case) -> str | None:
        variant = self.variant
        if variant.name == DEFAULT_VARIANT.name:
            return None
        if format_of(case.model).is_compiled:
            return "a ready module has no variants"
        if case.target:
            family = case.target.family
            fits = variant_fits(variant, case.target)
        else:
            family = case.driver if self.backend.on_each_gpu else "cpu"
            fits = not variant.targets or family in variant.targets
        if fits:
            return None
        families = ", ".join(variant.targets)
        return f"the variant {variant.name} is for {families}, and this is {family}"

    def _fitted(self, case: Case, profile: Profile) -> Case:
        case = self.runtime.fit(case, profile, self.module)
        need = unmet_need(case.model, profile, profile.gpu_at(case.gpu))
        return replace(case, skip=case.skip or need)

    def _on_cores(self, cores: str | None, threads: int | None, profile: Profile | None) -> Case:
        threads_in_key = threads
        if self.backend.is_serial:
            threads = 1
            threads_in_key = None
        if not cores:
            cores = default_cores(profile.cpu, threads) if profile else "big"
        case = self._case(self.backend.name, cores, threads_in_key)
        case = replace(case, cores=cores, threads=threads or 1)
        if case.skip or not profile:
            return case
        if not profile.can_pin and cores not in _CORES_WITHOUT_TASKSET:
            return replace(case, skip=f"it has no taskset, so work cannot be held to '{cores}'")
        try:
            cpus, threads = choose_cpus(profile.cpu, cores, threads)
        except Unsupported as reason:
            return replace(case, skip=str(reason))
        case = replace(case, cpus=cpus if profile.can_pin else (), threads=threads)
        return self._fitted(case, profile)

    def _gpu_case(self, driver: str, position: int, skip: str | None = None) -> Case:
        place = gpu_place(position)
        case = self._case(driver, place)
        return replace(case, cores="fastest", lane=place, gpu=position, skip=case.skip or skip)

    def _on_gpus(self, device: Device, profile: Profile | None) -> list[Case]:
        wanted = self.backend.name
        if not profile and self.backend.is_optional:
            return []
        chosen = self.entry.matrix.gpus
        if not profile:
            return [self._gpu_case(wanted, position) for position in chosen or [0]]
        positions = [each for each in _gpus_for(wanted, profile) if each in chosen or not chosen]
        obstacle = self.runtime.gpu_obstacle(device, profile)
        if self.backend.is_optional and (obstacle or not positions):
            return []
        if not positions:
            missing = _no_such_gpu(wanted, chosen, profile)
            return [self._gpu_case(wanted, min(chosen, default=0), missing)]
        return [
            self._on_gpu(position, _feeding_cpus(profile, position, rank), profile, obstacle)
            for rank, position in enumerate(positions)
        ]

    def _on_gpu(
        self, position: int, cpus: tuple[int, ...], profile: Profile, obstacle: str | None
    ) -> Case:
        gpu = profile.gpus[position]
        driver = gpu.backend if self.backend.name == ANY_GPU else self.backend.name
        if not driver:
            return self._gpu_case(ANY_GPU, position, gpu.reason)
        case = self._gpu_case(driver, position)
        if case.skip:
            return case
        case = self._fitted(replace(case, cpus=cpus), profile)
        return replace(case, skip=obstacle or case.skip)


def _gpus_for(backend: str, profile: Profile) -> list[int]:
    """Their positions in the profile's list."""
    hardware = {at: gpu for at, gpu in enumerate(profile.gpus) if not gpu.software}
    software = {at: gpu for at, gpu in enumerate(profile.gpus) if gpu.software}
    if backend == ANY_GPU:
        return [*hardware, *(at for at, gpu in software.items() if gpu.backend)]
    if backend == "vulkan":  # naming it is the request that software Vulkan needs
        return [at for at, gpu in hardware.items() if gpu.vulkan_path is not None] or [*software]
    return [at for at, gpu in hardware.items() if gpu.backend == backend]


def _feeding_cpus(profile: Profile, position: int, rank: int) -> tuple[int, ...]:
    """`rank` is the GPU's place among those that were chosen."""
    if not profile.can_pin:
        return ()
    if profile.cpu.nodes:
        return cpus_near_gpus(profile.cpu, [gpu.numa_node for gpu in profile.gpus])[position]
    hardware_count = sum(not gpu.software for gpu in profile.gpus)
    if hardware_count > 1:
        return gpu_lane_cpus(profile.cpu, position, len(profile.gpus))
    return gpu_lane_cpus(profile.cpu, rank, 1)


def _no_such_gpu(backend: str, chosen: Sequence[int], profile: Profile) -> str:
    problem = f"no GPU for {backend} was found"
    if chosen:
        problem += f" at {', '.join(map(gpu_place, chosen))}"
    if not profile.gpus:
        return problem
    names = [f"{gpu.name} ({gpu.reason})" if gpu.reason else gpu.name for gpu in profile.gpus]
    return f"{problem}. It has: {'; '.join(names)}"
