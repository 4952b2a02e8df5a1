"""Which GPUs count, and which back end and compile target each gets. Pure."""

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
_AMPERE = 80
_VULKAN_BASELINE = (1, 3)
# Midgard and Bifrost parts. Valhall, which came after, is the only Mali that the compiler knows.
_MALI_BEFORE_VALHALL = re.compile(r"\b(T\d{3}|G(31|5[12]|7[126]))\b")


def vendor_of(name: str, vendor_id: int | None = None) -> str:
    if vendor_id in VENDOR_IDS:
        return VENDOR_IDS[vendor_id]
    for vendor, words in _VENDOR_NAMES.items():
        if re.search(rf"\b({words})\b", name.upper()):
            return vendor
    return "unknown"


def visible(gpus: list[Gpu], variable: str | None) -> list[Gpu]:
    """What the value of a variable such as CUDA_VISIBLE_DEVICES leaves, in its order."""
    if variable is None:
        return gpus
    left: list[Gpu] = []
    for word in variable.split(","):
        named = _named_by(word.strip(), gpus)
        if not named:  # as in CUDA, this ends the list
            break
        left += [gpu for gpu in named if gpu not in left]
    return left


def _named_by(word: str, gpus: list[Gpu]) -> list[Gpu]:
    """A word is a card's position, or the start of a UUID. A card stands for all its slices."""
    if not word:
        return []
    if word.isdigit():
        cards = list(dict.fromkeys(gpu.index for gpu in gpus))
        return [gpu for gpu in gpus if cards.index(gpu.index) == int(word)]
    return [
        gpu
        for gpu in gpus
        if (gpu.uuid or "").startswith(word) or (gpu.parent or "").startswith(word)
    ]


def _capability(architecture: str | None) -> int:
    """NVIDIA's compute capability. One that is unknown is taken for the oldest that compiles."""
    match = re.fullmatch(r"sm_(?P<capability>\d+)", architecture or "")
    if not match:
        return _CUDA_TARGETS[0]
    return int(match["capability"])


def cuda_target(architecture: str | None) -> str | None:
    usable = [target for target in _CUDA_TARGETS if target <= _capability(architecture)]
    if not usable:
        return None
    return f"sm_{max(usable)}"


def _vulkan_target(gpu: Gpu) -> str | None:
    if gpu.vendor == "arm" and not _MALI_BEFORE_VALHALL.search(gpu.name.upper()):
        return "valhall4"
    if gpu.vendor == "nvidia" and _capability(gpu.architecture) >= _AMPERE:
        return "ampere"
    if gpu.vendor == "amd" and (gpu.architecture or "").startswith("gfx11"):
        return "rdna3"
    if gpu.vendor == "qualcomm":
        return "adreno"
    return None


def target_for(gpu: Gpu, backend: Backend) -> str | None:
    """The compiler's name for the GPU. For Vulkan, None means a portable build."""
    if backend == "cuda":
        return cuda_target(gpu.architecture)
    if backend == "hip":
        return gpu.architecture
    if backend == "vulkan" and not gpu.software:
        return _vulkan_target(gpu)
    return None


def vulkan_obstacle(gpu: Gpu) -> str | None:
    version = gpu.vulkan_version
    if version and tuple(map(int, version.split("."))) < _VULKAN_BASELINE:
        return f"{gpu.name} has Vulkan {version}, and IREE needs 1.3"
    return None


def with_backend(
    gpu: Gpu, backend: Backend | None, *, target: str | None = None, allow_software: bool = False
) -> Gpu:
    """The GPU with this back end and a target for it, or with the reason that it has none."""

    def refused(reason: str) -> Gpu:
        return replace(gpu, backend=None, target=None, reason=reason)

    if gpu.software:
        if not allow_software:
            return refused("software Vulkan runs only on request: use --driver vulkan")
        backend = "vulkan"
    if backend is None:
        return refused(
            f"no back end is known for '{gpu.name}'. Set gpu_backend and gpu_target to choose one"
        )
    obstacle = vulkan_obstacle(gpu)
    if backend == "vulkan" and obstacle:
        return refused(obstacle)
    target = target or target_for(gpu, backend)
    if target is None and backend in ("cuda", "hip"):
        return refused(f"no {backend} target is known for '{gpu.name}'. Set gpu_target")
    return replace(gpu, backend=backend, target=target, reason=None)
