"""Which controls hold which clock, decided from what sysfs shows and never from a phone's model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ireebench_async.core.settings import Clock
from ireebench_async.core.text import integer
from ireebench_async.hardware.cpu import CPU_ROOT, cpus_in, frequency_domains

_SUSTAINABLE_SHARE = 0.7
_KGSL = "/sys/class/kgsl/kgsl-3d0"
_GPU_NODE = re.compile(r"(?i)(?!.*(bw|busmon))(.*(gpu|mali|g3d|kgsl-3d|\.g[apv]1[01]b).*)")


@dataclass(frozen=True)
class Pin:
    """One clock, and the writes that hold it, in order."""

    folder: str
    writes: tuple[tuple[str, str], ...]
    frequency: int | None = None
    cpus: tuple[int, ...] = ()  # empty for a GPU
    optional: tuple[str, ...] = ()  # controls that may refuse while the clock still holds


def _steps(text: str) -> list[int]:
    return sorted({step for word in text.split() if (step := integer(word))})


def _choose(steps: list[int], top: int | None, clock: Clock) -> int | None:
    top = steps[-1] if steps else top
    if top is None or clock == "top":
        return top
    ceiling = int(top * _SUSTAINABLE_SHARE)
    return (
        max((step for step in steps if step <= ceiling), default=steps[0])
        if steps
        else ceiling // 100_000 * 100_000
    )


def _range(
    files: Mapping[str, str], low: str, high: str, frequency: int | None
) -> list[tuple[str, str]]:
    if frequency is None:
        return []
    order = (low, high) if frequency < (integer(files.get(low)) or 0) else (high, low)
    return [(path, str(frequency)) for path in order if path in files]


def cpu_pins(files: Mapping[str, str], clock: Clock) -> list[Pin]:
    online = set(cpus_in(files.get(f"{CPU_ROOT}/online")))
    pins = []
    for folder, cpus in frequency_domains(files).items():
        governor = f"{folder}/scaling_governor"
        if (online and not online & set(cpus)) or governor not in files:
            continue  # an offline domain cannot be written
        steps = _steps(files.get(f"{folder}/scaling_available_frequencies", ""))
        frequency = _choose(steps, integer(files.get(f"{folder}/cpuinfo_max_freq")), clock)
        writes = _range(
            files, f"{folder}/scaling_min_freq", f"{folder}/scaling_max_freq", frequency
        )
        if (
            "performance"
            in files.get(f"{folder}/scaling_available_governors", "performance").split()
        ):
            writes.insert(0, (governor, "performance"))
        pins.append(Pin(folder, tuple(writes), frequency, cpus))
    return pins


def gpu_folders(files: Mapping[str, str]) -> list[str]:
    """Folders with a GPU's frequency controls. One GPU shows in several, so the first kind found wins."""
    folders = sorted({path.rpartition("/")[0] for path in files})
    adreno = [f"{_KGSL}/devfreq"] if _KGSL in folders or f"{_KGSL}/devfreq" in folders else []
    mali = [
        folder for folder in folders if "mali" in folder and f"{folder}/scaling_max_freq" in files
    ]
    devfreq = [
        f for f in folders if f.startswith("/sys/class/devfreq/") and _GPU_NODE.fullmatch(f[19:])
    ]
    return adreno or mali or devfreq


def gpu_pins(files: Mapping[str, str], clock: Clock) -> list[Pin]:
    pins = []
    for folder in gpu_folders(files):
        steps = _steps(files.get(f"{folder}/available_frequencies", ""))
        if folder.startswith(_KGSL):  # devfreq can list a step that the power levels do not have
            steps = _steps(files.get(f"{_KGSL}/gpu_available_frequencies", "")) or steps
        frequency = _choose(steps, integer(files.get(f"{folder}/max_freq")), clock)
        prefix = "scaling_" if f"{folder}/scaling_max_freq" in files else ""
        writes = [(path, "always_on") for path in files if path.endswith("/power_policy")]
        governor = f"{folder}/governor"
        if "performance" in files.get(f"{folder}/available_governors", "performance"):
            writes.append((governor, "performance"))
        writes += _range(
            files, f"{folder}/{prefix}min_freq", f"{folder}/{prefix}max_freq", frequency
        )
        if folder.startswith(_KGSL):
            level = str(steps[::-1].index(frequency)) if frequency in steps else "0"
            writes = [(f"{_KGSL}/force_clk_on", "1"), (f"{_KGSL}/idle_timer", "3600000"), *writes]
            writes += [(f"{_KGSL}/max_pwrlevel", level), (f"{_KGSL}/min_pwrlevel", level)]
        pins.append(
            Pin(folder, tuple(w for w in writes if w[0] in files), frequency, optional=(governor,))
        )
    level = "high" if clock == "top" else "profile_standard"
    for path in files:
        if path.endswith("/power_dpm_force_performance_level"):
            pins.append(Pin(path.rpartition("/")[0], ((path, level),)))
    return [pin for pin in pins if pin.writes]
