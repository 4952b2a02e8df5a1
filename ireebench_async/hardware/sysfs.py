"""Which files of sysfs are read, and how."""

import re
from collections.abc import Iterable

from ireebench_async.hardware.cpu import CPU_ROOT, NODE_ROOT

KGSL = "/sys/class/kgsl/kgsl-3d0"  # an Adreno GPU
DEVFREQ = "/sys/class/devfreq"
THERMAL = "/sys/class/thermal"
KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"  # of AMD's compute driver

# A folder's name may hold a colon, and a file's may not.
_LISTED_LINE = re.compile(r"(?P<path>/\S*?/[\w.]+):(?![\w,.:-]*/)(?P<text>.*)")


def _in(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names.split()]


_CPUFREQ_NAMES = (
    "related_cpus cpuinfo_m??_freq *_cur_freq scaling_m??_freq scaling_governor scaling_available_*"
)
_DEVFREQ_NAMES = "governor available_* m??_freq cur_freq"
_KGSL_NAMES = (
    "gpu_model gpuclk force_clk_on idle_timer m??_pwrlevel num_pwrlevels thermal_pwrlevel "
    "gpu_available_frequencies"
)
_MALI_NAMES = "gpuinfo power_policy scaling_m??_freq m??_freq cur_freq available_frequencies"

# These are all patterns for the shell.
CPU_CLOCK_FILES = [
    f"{CPU_ROOT}/online",
    *_in(f"{CPU_ROOT}/cpufreq/policy*", _CPUFREQ_NAMES),
    *_in(f"{CPU_ROOT}/cpu[0-9]*/cpufreq", _CPUFREQ_NAMES),
]
GPU_CLOCK_FILES = [
    *_in(KGSL, _KGSL_NAMES),
    *_in(f"{KGSL}/devfreq", _DEVFREQ_NAMES),
    *_in(f"{DEVFREQ}/*", _DEVFREQ_NAMES),
    *_in("/sys/devices/platform/*mali*", _MALI_NAMES),
    *_in("/sys/class/drm/card*/device", "vendor power_dpm_force_performance_level"),
]
CORE_CTL_FILES = _in(f"{CPU_ROOT}/cpu[0-9]*/core_ctl", "active_cpus m??_cpus")
PROBED_FILES = [
    *CORE_CTL_FILES,
    f"{NODE_ROOT}/node[0-9]*/cpulist",
    *CPU_CLOCK_FILES,
    *GPU_CLOCK_FILES,
    f"{CPU_ROOT}/cpu[0-9]*/cpu_capacity",
    *_in(f"{CPU_ROOT}/cpu[0-9]*/topology", "thread_siblings_list physical_package_id"),
    f"{THERMAL}/thermal_zone*/type",
    "/sys/class/hwmon/hwmon*/name",
    *_in("/sys/class/power_supply/*", "type scope"),
    "/sys/devices/cpu_atom/cpus",
    "/sys/class/misc/mali0/device/gpuinfo",
    "/sys/class/dmi/id/product_name",
    "/proc/sys/kernel/random/boot_id",
    "/proc/self/cpuset",
    f"{KFD_NODES}/*/gpu_id",
]


def read_files_script(patterns: Iterable[str]) -> str:
    """Prints what `parse_files` reads. Files that are missing or unreadable are left out."""
    return f"grep -sH . {' '.join(patterns)}; true"


def parse_files(listing: str) -> dict[str, str]:
    """Each file's last line, from the output of `grep -H`."""
    matches = map(_LISTED_LINE.fullmatch, listing.splitlines())
    return {match["path"]: match["text"].strip() for match in matches if match}
