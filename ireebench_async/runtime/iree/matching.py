"""Whether a compiled module can run on a device at all."""

import re

from ireebench_async.artifacts.features import missing_features
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.core.case import CPU_DRIVERS
from ireebench_async.core.hardware import Gpu, Profile

DEFAULT_DRIVER = "local-task"
_RUNS_ANYWHERE = "vmvx-bytecode-fb"
# By the last word of a format such as embedded-elf-arm_64.
_ARCHITECTURES = {
    "x86_64": "x86_64",
    "x86_32": "x86",
    "arm_64": "aarch64",
    "arm_32": "arm",
    "riscv_64": "riscv64",
}
# By the first word of a format such as rocm-hsaco-fb.
_GPU_DRIVERS = {"cuda": "cuda", "rocm": "hip", "vulkan": "vulkan", "metal": "metal"}
_VULKAN_VENDORS = {
    "valhall": "arm",
    "mali": "arm",
    "adreno": "qualcomm",
    "gfx": "amd",
    "rdna": "amd",
    "sm_": "nvidia",
}
_CUDA_ARCHITECTURE = re.compile(r"sm_(?P<number>\d+)")


def drivers_of(module: ModuleInfo) -> list[str]:
    """The drivers that a module was compiled for."""
    first_words = [name.partition("-")[0] for name in module.formats]
    drivers = [_GPU_DRIVERS.get(word, DEFAULT_DRIVER) for word in first_words]
    return list(dict.fromkeys(drivers)) or [DEFAULT_DRIVER]


def module_mismatch(
    module: ModuleInfo, driver: str, profile: Profile, gpu: Gpu | None
) -> str | None:
    if not module.formats:  # it has no kernels, or cannot be read
        return None
    loader = DEFAULT_DRIVER if driver in CPU_DRIVERS else driver
    if loader not in drivers_of(module):
        formats = ", ".join(module.formats)
        return f"the module is compiled for {formats}, which the driver {driver} cannot load"
    if gpu:
        return _gpu_mismatch(module, driver, gpu)
    return _cpu_mismatch(module, profile)


def _cpu_mismatch(module: ModuleInfo, profile: Profile) -> str | None:
    built_for = {_ARCHITECTURES.get(name.rpartition("-")[2], name) for name in module.formats}
    if not built_for & {*profile.abis, _RUNS_ANYWHERE}:
        architectures = ", ".join(sorted(built_for))
        return f"the module is compiled for {architectures}, and the device is {profile.cpu.arch}"
    # A module may hold kernels for several sets of features, and any one set will do.
    shortfalls = [missing_features(profile.cpu, features) for features in module.feature_sets]
    lacking = min(shortfalls, key=len, default=[])
    if lacking:
        return f"the module needs CPU features that the device lacks: {', '.join(lacking)}"
    return None


def _gpu_mismatch(module: ModuleInfo, driver: str, gpu: Gpu) -> str | None:
    architectures = module.gpu_architectures
    if gpu.software or not architectures:
        return None
    if any(runs_on(architecture, driver, gpu) for architecture in architectures):
        return None
    return f"the module is compiled for {', '.join(architectures)}, and the GPU is {gpu.name}"


def runs_on(architecture: str, driver: str, gpu: Gpu) -> bool:
    """True wherever it is not known to be false."""
    if driver == "vulkan":
        for prefix, vendor in _VULKAN_VENDORS.items():
            if architecture.startswith(prefix):
                return vendor == gpu.vendor
    if driver == "cuda":  # its driver compiles older code for a newer card
        needed = _CUDA_ARCHITECTURE.fullmatch(architecture)
        present = _CUDA_ARCHITECTURE.fullmatch(gpu.architecture or "")
        if needed and present:
            return int(needed["number"]) <= int(present["number"])
    if driver == "hip":
        return architecture in (gpu.architecture, gpu.target)
    return True
