"""The compiler's flags as one of IREE's suites states them: what they are for, and who fits."""

import re
from collections.abc import Sequence

from ireebench_async.artifacts.targets import CPU_FLAG, FEATURES_FLAG, TRIPLE_FLAG
from ireebench_async.core.case import CPU_DRIVERS, Target
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.suite_test import SuiteTest
from ireebench_async.runtime.iree.matching import DEFAULT_DRIVER, runs_on

_DEVICE = re.compile(r"--iree-hal-target-(?:device|backends)=(?:\w+=)?(?P<name>[a-z]+)")
_DRIVERS = {"hip": "hip", "rocm": "hip", "cuda": "cuda", "vulkan": "vulkan", "metal": "metal"}
_CHIP = re.compile(
    r"--iree-(?:rocm|hip|cuda|vulkan)-target=(?P<name>(?:gfx|sm_|rdna|valhall|adreno)\w*)"
)
_INSTINCT = re.compile(r"mi\d{3}")
_OF_THE_CPU = (TRIPLE_FLAG, CPU_FLAG, FEATURES_FLAG)


def driver_for(flags: Sequence[str]) -> str:
    names = (device["name"] for device in map(_DEVICE.match, flags) if device)
    return next((_DRIVERS[name] for name in names if name in _DRIVERS), DEFAULT_DRIVER)


def for_another_cpu(flags: Sequence[str], target: Target) -> tuple[str, ...]:
    """The suites compile where they run, so `host`, and no word at all, mean that device."""
    of_the_cpu = [flag for flag in flags if flag.startswith(_OF_THE_CPU)]
    if not all(flag.endswith("=host") for flag in of_the_cpu):
        return tuple(flags)
    wanted = _OF_THE_CPU if of_the_cpu else TRIPLE_FLAG
    others = (flag for flag in flags if flag not in of_the_cpu)
    return (*others, *(flag for flag in target.flags if flag.startswith(wanted)))


def _other_product(test: SuiteTest, gpu: Gpu) -> str | None:
    """MI300X and MI325X are one chip, with different times."""
    wanted = _INSTINCT.search(test.product or "")
    present = _INSTINCT.search(gpu.name.lower())
    has_golden_time = any(golden.statistic and golden.value for golden in test.goldens)
    if wanted and present and wanted[0] != present[0] and test.is_judged and has_golden_time:
        return f"its golden time is for {test.product}, and the GPU is {gpu.name}. See --no-golden"
    return None


def misfit(test: SuiteTest, driver: str, gpu: Gpu | None) -> str | None:
    """Known before anything is downloaded."""
    built_for = driver_for(test.compile_flags)
    if built_for != (DEFAULT_DRIVER if driver in CPU_DRIVERS else driver):
        return f"its flags compile for {built_for}, and the driver is {driver}"
    if not gpu or gpu.software:
        return None
    chips = [chip["name"] for chip in map(_CHIP.match, test.compile_flags) if chip]
    if chips and not runs_on(chips[-1], driver, gpu):
        return f"it is for {chips[-1]}, and the GPU is {gpu.name} ({gpu.architecture})"
    return _other_product(test, gpu)
