"""Whether a module can run on a device at all."""

import re

from ireebench_async.artifacts.features import missing_features
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.targets import FEATURES_FLAG
from ireebench_async.core.case import CPU_DRIVERS, Model
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.text import size

_ARCHITECTURES = {
    "x86_64": "x86_64",
    "x86_32": "x86",
    "arm_64": "aarch64",
    "arm_32": "arm",
    "riscv_64": "riscv64",
}
_GPU_FORMATS = {"cuda": "cuda", "rocm": "hip", "vulkan": "vulkan", "metal": "metal"}
_VULKAN_FAMILIES = {
    "valhall": "arm",
    "mali": "arm",
    "adreno": "qualcomm",
    "gfx": "amd",
    "rdna": "amd",
    "sm_": "nvidia",
}


def drivers_of(module: ModuleInfo) -> list[str]:
    """The drivers that a ready module was compiled for."""
    found = [_GPU_FORMATS.get(each.partition("-")[0], CPU_DRIVERS[0]) for each in module.formats]
    return list(dict.fromkeys(found)) or [CPU_DRIVERS[0]]


def module_mismatch(
    module: ModuleInfo, driver: str, profile: Profile, gpu: Gpu | None
) -> str | None:
    if not module.formats:
        return None
    if (CPU_DRIVERS[0] if driver in CPU_DRIVERS else driver) not in drivers_of(module):
        return f"the module is compiled for {', '.join(module.formats)}, which the driver {driver} cannot load"
    if gpu:
        return None if gpu.software else _gpu_mismatch(module, driver, gpu)
    built_for = {_ARCHITECTURES.get(each.rpartition("-")[2], each) for each in module.formats}
    if not built_for & {*profile.abis, "vmvx-bytecode-fb"}:
        return f"the module is compiled for {', '.join(sorted(built_for))}, and the device is {profile.cpu.arch}"
    lacking = min(
        (missing_features(profile.cpu, each) for each in module.feature_sets), key=len, default=[]
    )
    return (
        f"the module needs CPU features that the device lacks: {', '.join(lacking)}"
        if lacking
        else None
    )


def _gpu_mismatch(module: ModuleInfo, driver: str, gpu: Gpu) -> str | None:
    def fits(architecture: str) -> bool:
        if driver == "vulkan":
            vendor = next(
                (v for start, v in _VULKAN_FAMILIES.items() if architecture.startswith(start)),
                gpu.vendor,
            )
            return vendor == gpu.vendor
        if driver == "cuda" and (
            numbers := re.fullmatch(r"sm_(\d+) sm_(\d+)", f"{architecture} {gpu.architecture}")
        ):
            return int(numbers[1]) <= int(numbers[2])
        return driver != "hip" or architecture in (gpu.architecture, gpu.target)

    if module.gpu_architectures and not any(map(fits, module.gpu_architectures)):
        return f"the module is compiled for {', '.join(module.gpu_architectures)}, and the GPU is {gpu.name}"
    return None


def model_mismatch(
    model: Model, profile: Profile, gpu: Gpu | None, needed_bytes: int = 0
) -> str | None:
    """What is known without compiling."""
    memory = (gpu.memory_bytes if gpu else None) or profile.memory_bytes
    needed = max(needed_bytes, (model.memory_mb or 0) * 10**6)
    if memory and needed > memory:
        return f"it needs {size(needed)} of memory, and the {'GPU' if gpu else 'device'} has {size(memory)}"
    asked = [
        f
        for flag in model.compile_flags
        if flag.startswith(FEATURES_FLAG)
        for f in re.findall(r"\+([\w.-]+)", flag)
    ]
    lacking = missing_features(profile.cpu, model.requires, strict=True) + missing_features(
        profile.cpu, asked
    )
    return (
        f"it needs CPU features that the device lacks: {', '.join(lacking)}"
        if lacking and not gpu
        else None
    )
