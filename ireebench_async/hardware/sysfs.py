"""Which files of sysfs are read, and how."""

import re
from collections.abc import Iterable

from ireebench_async.hardware.cpu import CPU_ROOT


def _each(folders: Iterable[str], names: str) -> list[str]:
    return [f"{folder}/{name}" for folder in folders for name in names.split()]


CPU_CLOCK_FILES = [
    f"{CPU_ROOT}/online",
    *_each(
        [f"{CPU_ROOT}/cpufreq/policy*", f"{CPU_ROOT}/cpu[0-9]*/cpufreq"],
        "related_cpus cpuinfo_m??_freq *_cur_freq scaling_m??_freq scaling_governor scaling_available_*",
    ),
]
GPU_CLOCK_FILES = [
    *_each(
        ["/sys/class/kgsl/kgsl-3d0"],
        "gpu_model gpuclk force_clk_on idle_timer m??_pwrlevel num_pwrlevels "
        "gpu_available_frequencies",
    ),
    *_each(
        ["/sys/class/kgsl/kgsl-3d0/devfreq", "/sys/class/devfreq/*"],
        "governor available_* m??_freq cur_freq",
    ),
    *_each(
        ["/sys/devices/platform/*mali*"],
        "gpuinfo power_policy scaling_m??_freq m??_freq cur_freq available_frequencies",
    ),
    *_each(["/sys/class/drm/card*/device"], "vendor power_dpm_force_performance_level"),
]
PROBED_FILES = [
    *CPU_CLOCK_FILES,
    *GPU_CLOCK_FILES,
    *_each(
        [f"{CPU_ROOT}/cpu[0-9]*"],
        "cpu_capacity topology/thread_siblings_list topology/physical_package_id",
    ),
    *_each(["/sys/class/thermal/thermal_zone*"], "type"),
    *_each(["/sys/class/hwmon/hwmon*"], "name"),
    *_each(["/sys/class/power_supply/*"], "type scope"),
    "/sys/devices/cpu_atom/cpus /sys/class/misc/mali0/device/gpuinfo /sys/class/dmi/id/product_name",
    "/proc/sys/kernel/random/boot_id /proc/self/cpuset /sys/class/kfd/kfd/topology/nodes/*/gpu_id",
]


def read_files_script(patterns: Iterable[str]) -> str:
    return f"grep -sH . {' '.join(patterns)}; true"


def parse_files(listing: str) -> dict[str, str]:
    """`grep -H` output, one line a file. A folder's name may hold a colon, and a file's may not."""
    found = (
        re.fullmatch(r"(/\S*?/[\w.]+):(?![\w,.:-]*/)(.*)", line) for line in listing.splitlines()
    )
    return {match[1]: match[2].strip() for match in found if match}
