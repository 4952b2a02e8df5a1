"""An old case as an ordinary one: `to_case` makes it, and `place` fits it to a real device."""

import re
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.sources import fetch, is_remote
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_DRIVERS, Case, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.hardware import Cpu, Gpu, Profile
from ireebench_async.core.key import gpu_place
from ireebench_async.core.text import cpu_list
from ireebench_async.legacy.config import OldCase, Record
from ireebench_async.suite.placement import choose_cpus, gpu_lane_cpus
from ireebench_async.support.files import read_text

_OPTION_THAT_IS_ON = re.compile(r"^\s*(\w+)\s*=\s*ON\s*$", re.MULTILINE)
_THRESHOLD = re.compile(r"--expected_\w+_threshold=(?P<value>[\d.e-]+)")
_THREAD_COUNT = re.compile(r"--task_topology_(?:max_)?group_count=(?P<count>\d+)")
_PHONE_GPUS = {"adreno": "QUALCOMM_ADRENO", "valhall4": "ARM_VALHALL"}
_BEFORE_AMPERE = ("sm_60", "sm_70", "sm_75")


@dataclass(frozen=True)
class Options:
    artifacts: str  # a folder or a URL
    android: bool
    gpu_id: str = "0"
    cpu_uarch: str | None = None
    compatible_only: bool = False
    fixed_repetitions: bool = True
    verify: bool = False
    built_with: frozenset[str] | None = None  # from `read_build_config`


def read_build_config(tools: Path | None) -> frozenset[str] | None:
    """The options that are ON. Without the file, the tools themselves say what they lack."""
    if not tools or not (tools / "build_config.txt").exists():
        return None
    return frozenset(_OPTION_THAT_IS_ON.findall(read_text(tools / "build_config.txt")))


def passes_filters(
    case: OldCase, driver: re.Pattern[str], model: re.Pattern[str], mode: re.Pattern[str]
) -> bool:
    """As in the old scripts, a pattern has only to match the start of its subject."""
    model_tags = ",".join(case.model["tags"])
    tagged_name = "-".join(filter(None, [case.model["name"], model_tags]))
    mode_tags = ",".join(case.tags)
    return bool(driver.match(case.driver) and model.match(tagged_name) and mode.match(mode_tags))


def _values_of(prefix: str, flags: Iterable[str]) -> list[str]:
    return [flag.removeprefix(prefix) for flag in flags if flag.startswith(prefix)]


def _without(prefix: str, flags: Iterable[str]) -> tuple[str, ...]:
    return tuple(flag for flag in flags if not flag.startswith(prefix))


# What is the same on every device


async def to_case(workshop: Workshop, old: OldCase, options: Options) -> Case:
    flags = [flag.replace("${GPU_ID}", options.gpu_id) for flag in old.run_flags]
    if old.loader == "VMVX_MODULE" and options.fixed_repetitions:
        flags.append("--benchmark_repetitions=3")  # as the old scripts did
    inputs = _values_of("--input=", flags)
    expected_outputs = []
    error = None
    try:
        inputs = inputs or await _archived_inputs(workshop, old.model)
        if options.verify:
            expected_outputs = await _expected_outputs(workshop, old.model)
    except CaseError as problem:
        error = str(problem)
    model = Model(
        name=old.model["name"],
        source=_module_source(old, options.artifacts),
        inputs=tuple(inputs or [f"{tensor_type}=0" for tensor_type in old.model["input_types"]]),
        expected_outputs=tuple(expected_outputs),
        absolute_tolerance=_tolerance(old.model),
        parameters=tuple(old.model.get("external_param_urls") or ()),
        run_flags=_without("--input=", flags),
    )
    return Case(
        key=old.name,
        model=model,
        driver=old.driver,
        cores="all",
        skip=_what_the_tools_lack(old, options.built_with),
        error=error,
        as_given=True,
    )


def _module_source(old: OldCase, artifacts: str) -> str:
    relative = f"{old.module_folder}/module.vmfb"
    if is_remote(artifacts):
        return f"{artifacts.rstrip('/')}/{relative}"
    return str(Path(artifacts, relative).absolute())


def _verify_flags(model: Record) -> list[str]:
    return model.get("verify_params") or []


def _tolerance(model: Record) -> float:
    """The old flags have one for each element type, and a `Model` has one for all."""
    thresholds = filter(None, map(_THRESHOLD.fullmatch, _verify_flags(model)))
    return max((float(threshold["value"]) for threshold in thresholds), default=0.0)


def _what_the_tools_lack(old: OldCase, built_with: frozenset[str] | None) -> str | None:
    if built_with is None:
        return None
    needed = [f"IREE_HAL_DRIVER_{old.driver.upper().replace('-', '_')}"]
    if old.loader != "NONE":
        needed.append(f"IREE_HAL_EXECUTABLE_LOADER_{old.loader}")
    for option in needed:
        if option not in built_with:
            return f"build_config.txt does not have {option}=ON"
    return None


async def _archived_inputs(workshop: Workshop, model: Record) -> list[str]:
    url = model.get("input_url")
    if not url:
        return []
    names = [f"input_{number}.npy" for number in range(len(model["input_types"]))]
    return await _arrays(workshop, url, names)


async def _expected_outputs(workshop: Workshop, model: Record) -> list[str]:
    """The first is in an archive, and any others are among the flags."""
    url = model.get("expected_output_url")
    if not url:
        return []
    first = await _arrays(workshop, url, ["output_0.npy"])
    return first + _values_of("--expected_output=", _verify_flags(model))


async def _arrays(workshop: Workshop, url: str, names: list[str]) -> list[str]:
    """These files of an archive, each as `@PATH`."""
    unpack = partial(_unpack_arrays, workshop, url)
    digests = await workshop.cache.memo("arrays", url, dict[str, str], unpack)
    for name in names:
        if name not in digests:
            raise CaseError(Cause.MISSING_FILE, f"{url} has no '{name}'")
    return [f"@{workshop.cache.blob(digests[name])}" for name in names]


async def _unpack_arrays(workshop: Workshop, url: str) -> dict[str, str]:
    """Puts an archive's .npy files in the cache, and returns their digests by name."""
    digests = {}
    try:
        with (
            tarfile.open(await fetch(workshop, url)) as archive,
            workshop.cache.scratch() as folder,
        ):
            for member in archive:
                if not member.isfile() or not member.name.endswith(".npy"):
                    continue
                content = archive.extractfile(member)
                assert content
                (folder / "array").write_bytes(content.read())
                digests[Path(member.name).name] = await workshop.cache.take(folder / "array")
    except (tarfile.TarError, EOFError) as error:
        raise CaseError(Cause.DOWNLOAD, f"{url} is not a whole archive: {error}") from None
    return digests


# What depends on the device


def architectures(profile: Profile, cpu_uarch: str | None) -> set[str]:
    """The old names that fit this device."""
    cpu = profile.cpu
    names = set()
    if cpu.arch == "aarch64" and "asimdhp" in cpu.features:
        names.add("ARMV8_2_A_GENERIC")
        if "i8mm" in cpu.features:
            names.add("ARMV9_A_GENERIC")
    if cpu.arch == "x86_64" and cpu_uarch and cpu_uarch.lower() == "cascadelake":
        names.add("X86_64_CASCADELAKE")
    for gpu in profile.gpus:
        if gpu.target in _PHONE_GPUS:
            names.add(_PHONE_GPUS[gpu.target])
        if gpu.backend == "cuda":
            names.add("NVIDIA_PASCAL" if gpu.target in _BEFORE_AMPERE else "NVIDIA_AMPERE")
    return names


def place(case: Case, old: OldCase, profile: Profile | None, options: Options) -> Case:
    """With its cores, threads and GPU on this device, or with a reason to skip it there."""
    if not profile or case.skip:
        return case
    fitting = architectures(profile, options.cpu_uarch)
    if options.compatible_only and old.architecture not in fitting:
        return replace(case, skip=f"it is for {old.architecture}, and --compatible_only was given")
    if case.driver not in CPU_DRIVERS:
        return _on_a_gpu(case, profile, options)
    threads = _thread_count(case, old)
    if options.android:
        return _on_phone_cores(case, old, profile.cpu, threads)
    # The old scripts never chose cores on Linux.
    if case.driver == "local-sync":
        return replace(case, threads=threads or 1)
    return replace(case, threads=threads or len(profile.cpu.online))


def _without_run_flags(prefix: str, case: Case) -> Case:
    model = replace(case.model, run_flags=_without(prefix, case.model.run_flags))
    return replace(case, model=model)


def _can_run(gpu: Gpu, driver: str) -> bool:
    if driver == "vulkan":
        return gpu.vulkan_path is not None and gpu.backend is not None
    return gpu.backend == "cuda"


def _on_a_gpu(case: Case, profile: Profile, options: Options) -> Case:
    usable = [position for position, gpu in enumerate(profile.gpus) if _can_run(gpu, case.driver)]
    wanted = 0
    if case.driver == "cuda":  # the old scripts' --gpu_id is for no other driver
        wanted = int(options.gpu_id)
    if wanted >= len(usable):
        return replace(case, skip=f"no GPU {wanted} for {case.driver} was found")
    position = usable[wanted]
    # The GPU is chosen by hiding the others, which leaves it as number 0.
    case = _without_run_flags("--device=", case)
    case = replace(case, gpu=position, lane=gpu_place(position), cores="fastest", cpus=())
    if options.android:
        return replace(case, cpus=gpu_lane_cpus(profile.cpu, lane=0, lanes=1))
    return case


def _thread_count(case: Case, old: OldCase) -> int | None:
    if "1-thread" in old.tags:
        return 1
    for flag in reversed(case.model.run_flags):
        if match := _THREAD_COUNT.fullmatch(flag):
            return int(match["count"])
    return None


def _on_phone_cores(case: Case, old: OldCase, cpu: Cpu, threads: int | None) -> Case:
    try:
        cores, cpus = _phone_cores(old, cpu, threads)
    except Unsupported as reason:
        return replace(case, skip=str(reason))
    threads = threads or len(cpus)
    if threads <= len(cpus):
        # Told only a count, the runtime's workers leave the mask.
        case = _without_run_flags("--task_topology_", case)
    if case.driver == "local-sync":
        threads = 1
    return replace(case, cores=cores, cpus=cpus, threads=threads)


def _phone_cores(old: OldCase, cpu: Cpu, threads: int | None) -> tuple[str, tuple[int, ...]]:
    """What to call the choice, and its CPUs, slowest first."""
    pinned = _pinned_cpus(old)
    if pinned and set(pinned) <= set(cpu.online):
        if threads == 1:
            return cpu_list(pinned), pinned[-1:]
        return cpu_list(pinned), pinned
    cores = _named_cores(old)
    try:
        cpus, _ = choose_cpus(cpu, cores, threads)
    except Unsupported:
        if cores == "little":
            raise
        # The thread count is part of the case's name, so it stays. A big cluster that is too
        # small for it is joined by the next fastest cores.
        cores = "all"
        cpus, _ = choose_cpus(cpu, cores, threads)
    return cores, cpus


def _pinned_cpus(old: OldCase) -> tuple[int, ...]:
    """Those that a 2024 config lists, slowest first."""
    if not isinstance(old.placement, dict):
        return ()
    parameters = old.placement.get("cpu_params") or {}
    return tuple(parameters.get("pinned_cores") or ())


def _named_cores(old: OldCase) -> str:
    if "big-cores" in old.placement:
        return "big"
    if "little-cores" in old.placement:
        return "little"
    if _pinned_cpus(old):  # which this phone does not have
        return "big"
    return "all"
