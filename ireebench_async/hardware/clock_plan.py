"""Which controls hold which clock, decided from what sysfs shows and never from a phone's model."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.settings import Clock
from ireebench_async.core.text import integer
from ireebench_async.hardware.cpu import CPU_ROOT, frequency_domains, online_cpus
from ireebench_async.hardware.sysfs import DEVFREQ, KGSL

SUSTAINABLE_SHARE = 0.7  # of the top clock
_ROUNDING = 100_000  # for a clock that lists no steps
_GPU_NAME = re.compile(r"(?i)gpu|mali|g3d|kgsl-3d|\.g[apv]1[01]b")
_BUS_NAME = re.compile(r"(?i)bw|busmon")  # a GPU's bus has a clock of its own, and a like name
_AN_HOUR_IN_MS = "3600000"
_RANGE_FILES = (
    "scaling_available_frequencies",
    "available_frequencies",
    "cpuinfo_min_freq",
    "cpuinfo_max_freq",
)
_AMD_CONTROL = "power_dpm_force_performance_level"
_AMD_LEVELS = {"top": "high", "sustainable": "profile_standard"}


class Write(NamedTuple):
    path: str
    value: str


@dataclass(frozen=True)
class Pin:
    """One clock, and the writes that hold it, in order."""

    folder: str
    writes: tuple[Write, ...]
    frequency: int | None = None
    cpus: tuple[int, ...] = ()  # empty for a GPU
    optional: tuple[str, ...] = ()  # controls that may refuse while the clock still holds

    @property
    def is_amd(self) -> bool:
        return any(write.path.endswith(_AMD_CONTROL) for write in self.writes)


def clock_steps(text: str) -> list[int]:
    """The frequencies in a listing, from the lowest."""
    return sorted(set(filter(None, map(integer, text.split()))))


def _choose(steps: list[int], top: int | None, clock: Clock) -> int | None:
    """`top` counts only where there are no steps."""
    if steps:
        top = steps[-1]
    if top is None or clock == "top":
        return top
    ceiling = int(top * SUSTAINABLE_SHARE)
    if not steps:
        return ceiling // _ROUNDING * _ROUNDING
    return max((step for step in steps if step <= ceiling), default=steps[0])


def _limit_writes(
    files: Mapping[str, str], minimum: str, maximum: str, frequency: int | None
) -> list[Write]:
    """Sets both limits to the frequency, in the order that never puts them the wrong way round."""
    if frequency is None:
        return []
    order = [maximum, minimum]
    if frequency < (integer(files.get(minimum)) or 0):
        order.reverse()
    return [Write(path, str(frequency)) for path in order if path in files]


def cpu_pins(files: Mapping[str, str], clock: Clock, *, by_governor: bool = False) -> list[Pin]:
    """A governor that is left loses its settings, so it stays wherever the limits can do it all."""
    online = set(online_cpus(files))
    pins = []
    for folder, cpus in frequency_domains(files).items():
        is_offline = online and online.isdisjoint(cpus)  # and so cannot be written
        if f"{folder}/scaling_governor" in files and not is_offline:
            pins.append(_cpu_pin(files, folder, cpus, clock, by_governor))
    return pins


def _cpu_pin(
    files: Mapping[str, str], folder: str, cpus: tuple[int, ...], clock: Clock, by_governor: bool
) -> Pin:
    steps = clock_steps(files.get(f"{folder}/scaling_available_frequencies", ""))
    frequency = _choose(steps, integer(files.get(f"{folder}/cpuinfo_max_freq")), clock)
    minimum = f"{folder}/scaling_min_freq"
    maximum = f"{folder}/scaling_max_freq"
    writes = _limit_writes(files, minimum, maximum, frequency)
    governors = files.get(f"{folder}/scaling_available_governors", "performance").split()
    if (by_governor or len(writes) < 2) and "performance" in governors:
        writes.insert(0, Write(f"{folder}/scaling_governor", "performance"))
    return Pin(folder, tuple(writes), frequency, cpus)


def tunable_patterns(files: Mapping[str, str], pins: Iterable[Pin]) -> list[str]:
    """The settings of the CPU governors that these pins replace. Some are shared by all CPUs."""
    patterns = []
    for pin in pins:
        control = f"{pin.folder}/scaling_governor"
        governor = files.get(control, "")
        if control in dict(pin.writes) and re.fullmatch(r"[\w-]+", governor):
            patterns += [f"{pin.folder}/{governor}/*", f"{CPU_ROOT}/cpufreq/{governor}/*"]
    return list(dict.fromkeys(patterns))


def awake_writes(files: Mapping[str, str]) -> list[Write]:
    """Those that keep core_ctl from pausing any core."""
    writes = []
    for cpus in frequency_domains(files).values():
        for cpu in cpus:
            folder = f"{CPU_ROOT}/cpu{cpu}/core_ctl"
            least = integer(files.get(f"{folder}/min_cpus"))
            most = integer(files.get(f"{folder}/max_cpus")) or len(cpus)
            if least is not None and least < most:
                writes.append(Write(f"{folder}/min_cpus", str(most)))
    return writes


def top_limit(files: Mapping[str, str], folder: str) -> int | None:
    """What a clock's upper limit is when nothing caps it."""
    if not folder.startswith(CPU_ROOT):
        return max(gpu_steps(files, folder), default=None)
    return integer(files.get(f"{folder}/cpuinfo_max_freq")) or _top_step(files, folder)


def _top_step(files: Mapping[str, str], folder: str) -> int | None:
    return max(clock_steps(files.get(f"{folder}/scaling_available_frequencies", "")), default=None)


def uncapped(files: Mapping[str, str], folder: str, limit: int) -> int:
    """What this limit would be with no cap. `cpuinfo_max_freq` may be a boost above every step."""
    if limit == _top_step(files, folder):
        return limit
    return max(limit, top_limit(files, folder) or 0)


def is_in_sysfs(gpu: Gpu, profile: Profile) -> bool:
    """Whether it is the GPU of `gpu_folders`, and not a card beside that."""
    if gpu.vendor == "nvidia":
        return "tegra" in profile.properties.get("compatible", "")
    return gpu.vendor not in ("amd", "intel") and not gpu.software


def gpu_steps(files: Mapping[str, str], folder: str) -> list[int]:
    steps = clock_steps(files.get(f"{folder}/available_frequencies", ""))
    if folder.startswith(KGSL):  # devfreq can list a step that the power levels do not have
        return clock_steps(files.get(f"{KGSL}/gpu_available_frequencies", "")) or steps
    return steps


def gpu_limit_file(files: Mapping[str, str], folder: str, end: str = "max") -> str:
    prefix = "scaling_" if f"{folder}/scaling_max_freq" in files else ""
    return f"{folder}/{prefix}{end}_freq"


def gpu_folders(files: Mapping[str, str]) -> list[str]:
    """Folders with a GPU's frequency controls. One GPU shows in several, so one kind is taken."""
    folders = sorted(set(map(posixpath.dirname, files)))
    if KGSL in folders or f"{KGSL}/devfreq" in folders:
        return [f"{KGSL}/devfreq"]
    mali = [
        folder for folder in folders if "mali" in folder and f"{folder}/scaling_max_freq" in files
    ]
    return mali or list(filter(_is_gpu_in_devfreq, folders))


def _is_gpu_in_devfreq(folder: str) -> bool:
    parent, name = posixpath.split(folder)
    return parent == DEVFREQ and bool(_GPU_NAME.search(name)) and not _BUS_NAME.search(name)


def gpu_pins(files: Mapping[str, str], clock: Clock) -> list[Pin]:
    pins = [_gpu_pin(files, folder, clock) for folder in gpu_folders(files)]
    for path in files:
        if path.endswith(_AMD_CONTROL):
            pins.append(Pin(posixpath.dirname(path), (Write(path, _AMD_LEVELS[clock]),)))
    return [pin for pin in pins if pin.writes]


def _gpu_pin(files: Mapping[str, str], folder: str, clock: Clock) -> Pin:
    steps = gpu_steps(files, folder)
    frequency = _choose(steps, integer(files.get(f"{folder}/max_freq")), clock)

    writes = [Write(path, "always_on") for path in files if path.endswith("/power_policy")]
    governor = f"{folder}/governor"
    if "performance" in files.get(f"{folder}/available_governors", "performance"):
        writes.append(Write(governor, "performance"))
    minimum = gpu_limit_file(files, folder, "min")
    maximum = gpu_limit_file(files, folder, "max")
    writes += _limit_writes(files, minimum, maximum, frequency)
    if folder.startswith(KGSL):
        writes = _with_adreno_controls(writes, steps, frequency)

    possible = tuple(write for write in writes if write.path in files)
    return Pin(folder, possible, frequency, optional=(governor,))


def _with_adreno_controls(
    writes: list[Write], steps: list[int], frequency: int | None
) -> list[Write]:
    level = 0  # power levels count down from the top clock
    if frequency in steps:
        level = sorted(steps, reverse=True).index(frequency)
    return [
        Write(f"{KGSL}/force_clk_on", "1"),
        Write(f"{KGSL}/idle_timer", _AN_HOUR_IN_MS),
        *writes,
        Write(f"{KGSL}/max_pwrlevel", str(level)),
        Write(f"{KGSL}/min_pwrlevel", str(level)),
    ]


def pinned_looking(files: Mapping[str, str]) -> list[str]:
    """The folders of clocks that have several steps, and whose limits allow only one."""
    folders = []
    for pin in [*cpu_pins(files, "top"), *gpu_pins(files, "top")]:
        limits = [files[write.path] for write in pin.writes if write.path.endswith("_freq")]
        steps = clock_steps(
            " ".join(files.get(f"{pin.folder}/{name}", "") for name in _RANGE_FILES)
        )
        if len(limits) == 2 and limits[0] == limits[1] and len(steps) > 1:
            folders.append(pin.folder)
    return folders
