"""Which back end and compile target a GPU gets. Pure."""

import re

from msgspec.structs import replace

from ireebench_async.core.device import Backend
from ireebench_async.core.hardware import Gpu

VENDOR_IDS = {
    0x10DE: "nvidia",
    0x1002: "amd",
    0x8086: "intel",
    0x106B: "apple",
    0x13B5: "arm",
    0x5143: "qualcomm",
}
# Whole words only: "ARC" is also inside "Arcturus" and "architecture".
_VENDOR_NAMES = {
    "nvidia": r"NVIDIA|ORIN|NVGPU|TEGRA|GEFORCE",
    "amd": r"AMD|RADEON|INSTINCT",
    "intel": r"INTEL|ARC",
    "apple": r"APPLE",
    "arm": r"MALI|IMMORTALIS",
    "qualcomm": r"ADRENO\d*(?:V\d)?",
}
# What IREE 3.14's compiler accepts. It refuses sm_90 and sm_100, but PTX runs on later GPUs.
_CUDA_TARGETS = (60, 70, 75, 80, 86, 87, 89, 120, 121)


def vendor_of(name: str, vendor_id: int | None = None) -> str:
    if vendor_id in VENDOR_IDS:
        return VENDOR_IDS[vendor_id]
    return next(
        (v for v, words in _VENDOR_NAMES.items() if re.search(rf"\b({words})\b", name.upper())),
        "unknown",
    )


def cuda_target(architecture: str | None) -> str | None:
    capability = (
        int(found[1])
        if (found := re.fullmatch(r"sm_(\d+)", architecture or ""))
        else _CUDA_TARGETS[0]
    )
    return next((f"sm_{each}" for each in reversed(_CUDA_TARGETS) if each <= capability), None)


def target_for(gpu: Gpu, backend: Backend) -> str | None:
    """The compiler's name for the GPU. For Vulkan, None means a portable build."""
    if backend == "cuda":
        return cuda_target(gpu.architecture)
    if backend == "hip":
        return gpu.architecture
    if backend != "vulkan" or gpu.software:
        return None
    if gpu.vendor == "arm":
        # Bifrost parts are older than Valhall, the only Mali family that the compiler knows.
        return (
            None if re.search(r"\b(T\d{3}|G(31|5[12]|7[126]))\b", gpu.name.upper()) else "valhall4"
        )
    if gpu.vendor == "nvidia":
        return (
            "ampere"
            if cuda_target(gpu.architecture) not in (None, "sm_60", "sm_70", "sm_75")
            else None
        )
    if gpu.vendor == "amd":
        return "rdna3" if (gpu.architecture or "").startswith("gfx11") else None
    return "adreno" if gpu.vendor == "qualcomm" else None


def choose_backend(
    gpu: Gpu,
    platform: str,
    *,
    backend: Backend | None = None,
    target: str | None = None,
    software: bool = False,
) -> Gpu:
    """The GPU with its back end and target, or with the reason that it has none. The keywords override."""

    def refused(reason: str) -> Gpu:
        return replace(gpu, backend=None, target=None, reason=reason)

    if gpu.software:
        if not software:
            return refused("software Vulkan runs only on request: use --driver vulkan")
        backend = "vulkan"
    elif backend is None:
        if platform == "macos":
            backend = "metal" if gpu.vendor == "apple" else None
        elif platform == "android":
            backend = "vulkan" if gpu.vendor != "unknown" or gpu.vulkan_path is not None else None
        elif gpu.vendor == "nvidia":
            backend = "cuda"
        elif gpu.vendor == "amd" and (gpu.architecture or target):
            backend = "hip"
        elif gpu.vendor == "intel" or gpu.vulkan_path is not None:
            backend = "vulkan"
    if backend is None:
        return refused(
            f"no back end is known for '{gpu.name}'. Set gpu_backend and gpu_target to choose one"
        )
    target = target or target_for(gpu, backend)
    if target is None and backend in ("cuda", "hip"):
        return refused(f"no {backend} target is known for '{gpu.name}'. Set gpu_target")
    return replace(gpu, backend=backend, target=target, reason=None)
