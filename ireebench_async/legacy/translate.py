"""An old case as an ordinary one, placed on a real device."""

import re
import tarfile
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.sources import fetch, is_remote
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_DRIVERS, Case, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.hardware import Cpu, Profile
from ireebench_async.core.text import cpu_list
from ireebench_async.legacy.config import OldCase
from ireebench_async.suite.placement import choose_cpus, gpu_lane_cpus
from ireebench_async.support.files import read_text

_THREAD_COUNT = re.compile(r"--task_topology_(?:max_)?group_count=(\d+)")


@dataclass(frozen=True)
class Options:
    artifacts: str
    android: bool
    gpu_id: str = "0"
    cpu_uarch: str | None = None
    compatible_only: bool = False
    fixed_repetitions: bool = True
    verify: bool = False
    built_with: frozenset[str] | None = None


def read_build_config(tools: Path | None) -> frozenset[str] | None:
    """The options that are ON. Without the file, the tools themselves say what they lack."""
    if not tools or not (tools / "build_config.txt").exists():
        return None
    return frozenset(
        re.findall(r"(?m)^\s*(\w+)\s*=\s*ON\s*$", read_text(tools / "build_config.txt"))
    )


def passes_filters(
    case: OldCase, driver: re.Pattern[str], model: re.Pattern[str], mode: re.Pattern[str]
) -> bool:
    name = "-".join(filter(None, [case.model["name"], ",".join(case.model["tags"])]))
    return bool(driver.match(case.driver) and model.match(name) and mode.match(",".join(case.tags)))


async def _arrays(shop: Workshop, url: str) -> dict[str, Path]:
    """The .npy files in an archive, by name."""

    async def unpack() -> dict[str, str]:
        found = {}
        try:
            with tarfile.open(await fetch(shop, url)) as archive, shop.cache.scratch() as folder:
                for member in archive:
                    if (
                        member.name.endswith(".npy")
                        and member.isfile()
                        and (file := archive.extractfile(member))
                    ):
                        (folder / "array").write_bytes(file.read())
                        found[Path(member.name).name] = await shop.cache.take(folder / "array")
        except (tarfile.TarError, EOFError) as error:
            raise CaseError(Cause.DOWNLOAD, f"{url} is not a whole archive: {error}") from None
        return found

    return {
        name: shop.cache.blob(digest)
        for name, digest in (await shop.cache.memo("arrays", url, dict[str, str], unpack)).items()
    }


async def to_case(shop: Workshop, old: OldCase, options: Options) -> Case:
    """The part that is the same on every device."""
    flags = [flag.replace("${GPU_ID}", options.gpu_id) for flag in old.run_flags]
    if old.loader == "VMVX_MODULE" and options.fixed_repetitions:
        flags.append("--benchmark_repetitions=3")
    relative = f"{old.module_folder}/module.vmfb"
    source = (
        f"{options.artifacts.rstrip('/')}/{relative}"
        if is_remote(options.artifacts)
        else str(Path(options.artifacts, relative).absolute())
    )
    inputs = [flag.removeprefix("--input=") for flag in flags if flag.startswith("--input=")]
    checks, expected, error = old.model.get("verify_params") or [], list[str](), None
    try:
        if not inputs and (url := old.model.get("input_url")):
            arrays = await _arrays(shop, url)
            inputs = [f"@{arrays[f'input_{n}.npy']}" for n in range(len(old.model["input_types"]))]
        if options.verify and (url := old.model.get("expected_output_url")):
            expected = [f"@{(await _arrays(shop, url))['output_0.npy']}"]
            expected += [
                flag.partition("=")[2] for flag in checks if flag.startswith("--expected_output=")
            ]
    except (CaseError, KeyError) as problem:
        error = f"{url} has no {problem}" if isinstance(problem, KeyError) else str(problem)
    thresholds = [
        float(found[1])
        for flag in checks
        if (found := re.fullmatch(r"--expected_\w+_threshold=([\d.e-]+)", flag))
    ]
    model = Model(
        name=old.model["name"],
        source=source,
        inputs=tuple(inputs or [f"{kind}=0" for kind in old.model["input_types"]]),
        expected_outputs=tuple(expected),
        absolute_tolerance=max(thresholds, default=0.0),
        parameters=tuple(old.model.get("external_param_urls") or ()),
        run_flags=tuple(flag for flag in flags if not flag.startswith("--input=")),
    )
    needs = {
        f"IREE_HAL_DRIVER_{old.driver.upper().replace('-', '_')}",
        f"IREE_HAL_EXECUTABLE_LOADER_{old.loader}",
    }
    lacking = (
        sorted(needs - options.built_with - {"IREE_HAL_EXECUTABLE_LOADER_NONE"})
        if options.built_with is not None
        else []
    )
    skip = f"build_config.txt does not have {lacking[0]}=ON" if lacking else None
    return Case(
        key=old.name,
        model=model,
        driver=old.driver,
        cores="all",
        skip=skip,
        error=error,
        as_given=True,
    )


def architectures(profile: Profile, cpu_uarch: str | None) -> set[str]:
    """The old names that fit this device."""
    features, found = set(profile.cpu.features), set()
    if profile.cpu.arch == "aarch64" and "asimdhp" in features:
        found |= {"ARMV8_2_A_GENERIC", *["ARMV9_A_GENERIC"] * ("i8mm" in features)}
    if profile.cpu.arch == "x86_64" and (cpu_uarch or "").lower() == "cascadelake":
        found.add("X86_64_CASCADELAKE")
    for gpu in profile.gpus:
        found |= {"adreno": {"QUALCOMM_ADRENO"}, "valhall4": {"ARM_VALHALL"}}.get(
            gpu.target or "", set()
        )
        if gpu.backend == "cuda":
            found.add(
                "NVIDIA_PASCAL" if gpu.target in ("sm_60", "sm_70", "sm_75") else "NVIDIA_AMPERE"
            )
    return found


def _phone_cpus(old: OldCase, cpu: Cpu, threads: int | None) -> tuple[str, tuple[int, ...]]:
    pinned = (
        (old.placement.get("cpu_params") or {}).get("pinned_cores")
        if isinstance(old.placement, dict)
        else None
    )
    if pinned and set(pinned) <= set(cpu.online):
        return cpu_list(pinned), tuple(pinned[-1:] if threads == 1 else pinned)
    named = next(
        (name for name in ("big", "little") if f"{name}-cores" in old.placement),
        "big" if pinned else "all",
    )
    try:
        return named, choose_cpus(cpu, named, threads)[0]
    except Unsupported:
        if named == "little":
            raise
        # The thread count is part of the case's name. A smaller big cluster is joined by the next fastest cores.
        return "all", choose_cpus(cpu, "all", threads)[0]


def place(case: Case, old: OldCase, profile: Profile | None, options: Options) -> Case:
    if not profile or case.skip:
        return case
    if options.compatible_only and old.architecture not in architectures(
        profile, options.cpu_uarch
    ):
        return replace(case, skip=f"it is for {old.architecture}, and --compatible_only was given")
    if case.driver not in CPU_DRIVERS:
        if case.driver == "vulkan":
            usable = [
                at
                for at, gpu in enumerate(profile.gpus)
                if gpu.vulkan_path is not None and gpu.backend
            ]
        else:
            usable = [at for at, gpu in enumerate(profile.gpus) if gpu.backend == "cuda"]
        chosen = int(options.gpu_id) if case.driver == "cuda" else 0
        if chosen >= len(usable):
            return replace(case, skip=f"no GPU {chosen} for {case.driver} was found")
        # The GPU is chosen by hiding the others, which leaves it as number 0.
        model = replace(
            case.model,
            run_flags=tuple(
                flag for flag in case.model.run_flags if not flag.startswith("--device=")
            ),
        )
        cpus = gpu_lane_cpus(profile.cpu, 0, 1) if options.android else ()
        return replace(
            case,
            model=model,
            gpu=usable[chosen],
            lane=f"gpu{usable[chosen]}",
            cores="fastest",
            cpus=cpus,
        )
    counts = [
        int(found[1]) for flag in case.model.run_flags if (found := _THREAD_COUNT.fullmatch(flag))
    ]
    threads = 1 if "1-thread" in old.tags else counts[-1] if counts else None
    if not options.android:
        return replace(
            case, threads=threads or (1 if case.driver == "local-sync" else len(profile.cpu.online))
        )
    try:
        cores, cpus = _phone_cpus(old, profile.cpu, threads)
    except Unsupported as reason:
        return replace(case, skip=str(reason))
    model = case.model
    if (threads or 0) <= len(cpus):  # told only a count, today's workers leave the mask
        model = replace(
            model,
            run_flags=tuple(f for f in model.run_flags if not f.startswith("--task_topology_")),
        )
    return replace(
        case,
        model=model,
        cores=cores,
        cpus=cpus,
        threads=1 if case.driver == "local-sync" else threads or len(cpus),
    )
