"""Compile targets and variants, and the flags that they stand for."""

from collections.abc import Iterable

from ireebench_async.artifacts.features import usable_features
from ireebench_async.core.case import Target, Variant
from ireebench_async.core.errors import Unsupported, UsageError, suggest
from ireebench_async.core.hardware import Cpu

_LOCAL = "--iree-hal-target-device=local"
_BACKEND = "--iree-hal-local-target-device-backends="
_TRIPLE, CPU_FLAG, FEATURES_FLAG = (
    f"--iree-llvmcpu-target-{part}=" for part in ("triple", "cpu", "cpu-features")
)
_TRIPLES = {
    "x86_64": "x86_64-unknown-linux-gnu",
    "x86": "i686-unknown-linux-gnu",
    "aarch64": "aarch64-unknown-linux-gnu",
    "arm": "armv7-unknown-linux-gnueabi",
    "riscv64": "riscv64",
}
_GPU_TARGET_FLAGS = {
    "cuda": "--iree-cuda-target=",
    "hip": "--iree-rocm-target=",
    "vulkan": "--iree-vulkan-target=",
}


def _llvm(
    name: str, family: str, triple: str, cpu: str, features: Iterable[str], *more: str
) -> Target:
    listed = ",".join(f"+{feature}" for feature in features)
    flags = (_LOCAL, f"{_BACKEND}llvm-cpu", _TRIPLE + triple, CPU_FLAG + cpu, *more)
    return Target(name, family, (*flags, FEATURES_FLAG + listed) if listed else flags)


def cpu_target(cpu: Cpu, *, android: bool = False) -> Target:
    """For exactly the features that the device reports: a named CPU may imply some that a VM hides."""
    if cpu.arch not in _TRIPLES:
        raise Unsupported(f"IREE has no CPU target for {cpu.arch}")
    triple = (
        "aarch64-none-linux-android29" if android and cpu.arch == "aarch64" else _TRIPLES[cpu.arch]
    )
    model = {"x86_64": "x86-64", "riscv64": "generic-rv64"}.get(cpu.arch, "generic")
    # A level brings the tuning for chips that have its features.
    for level, needs in (
        ("v3", "avx2 fma f16c bmi1 bmi2 abm movbe"),
        ("v4", "avx512f avx512cd avx512vl avx512dq avx512bw"),
    ):
        if cpu.arch != "x86_64" or not set(needs.split()) <= set(cpu.features):
            break
        model = f"x86-64-{level}"
    abi = ["--iree-llvmcpu-target-abi=lp64d"] if cpu.arch == "riscv64" else []
    return _llvm(cpu.arch, "cpu", triple, model, usable_features(cpu), *abi)


def gpu_target(backend: str, target: str | None) -> Target:
    flags = [f"--iree-hal-target-device={backend}"]
    if backend == "metal":
        flags.append("--iree-metal-compile-to-metallib=false")
    elif target:
        flags.append(_GPU_TARGET_FLAGS[backend] + target)
    family = (
        "mali"
        if (target or "").startswith(("valhall", "mali"))
        else "adreno"
        if target == "adreno"
        else backend
    )
    return Target(f"{backend}:{target}" if target else backend, family, tuple(flags))


TARGETS = {
    "android-arm64": _llvm("android-arm64", "cpu", "aarch64-none-linux-android29", "generic", ()),
    "mali": gpu_target("vulkan", "valhall4"),
    "adreno": gpu_target("vulkan", "adreno"),
    "vulkan": gpu_target("vulkan", None),
    "cuda": gpu_target("cuda", "sm_80"),
    "hip": gpu_target("hip", "gfx942"),
    "metal": gpu_target("metal", None),
    "vmvx": Target("vmvx", "vmvx", (_LOCAL, f"{_BACKEND}vmvx")),
    "riscv64": _llvm(
        "riscv64",
        "cpu",
        "riscv64",
        "generic-rv64",
        ("m", "a", "f", "d", "zvl512b", "v"),
        "--iree-llvmcpu-target-abi=lp64d",
    ),
    "wasm": _llvm("wasm", "wasm", "wasm32-unknown-emscripten", "generic", ["simd128"]),
}
FAMILIES = sorted({target.family for target in TARGETS.values()})


def named_target(name: str, native: Cpu) -> Target:
    """One of `TARGETS`, `native`, or a back end with its architecture, as in `cuda:sm_89`."""
    backend, _, architecture = name.partition(":")
    if architecture and backend in _GPU_TARGET_FLAGS:
        target = gpu_target(backend, architecture)
    elif name == "native":
        target = cpu_target(native)
    elif name in TARGETS:
        target = TARGETS[name]
    else:
        raise UsageError(f"--target {name}: no such target. {suggest(name, ['native', *TARGETS])}")
    return Target(name, target.family, target.flags)


_PADFUSE = ("--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops",)
_MMT4D = (*_PADFUSE, "--iree-opt-data-tiling")
DEFAULT_VARIANT = Variant("default")
VARIANTS = (
    DEFAULT_VARIANT,
    Variant("padfuse", _PADFUSE, ("cpu", "mali", "adreno")),
    Variant("mmt4d", _MMT4D, ("cpu",), ("dotprod",)),
    Variant(
        "im2col_mmt4d", (*_MMT4D, "--iree-global-opt-use-im2col-for-convs"), ("cpu",), ("dotprod",)
    ),
    Variant("fp16", (*_PADFUSE, "--iree-input-demote-f32-to-f16"), ("mali",)),
)


def variant_fits(variant: Variant, target: Target) -> bool:
    return not variant.targets or target.family in variant.targets


def compile_flags(target: Target, variant: Variant, extra: Iterable[str]) -> tuple[str, ...]:
    """The target's flags, then the variant's, then the user's. Each replaces those of its name before it."""
    flags = list(target.flags)
    if target.name == "android-arm64" and variant.arm_features:
        flags.append(FEATURES_FLAG + ",".join(f"+{feature}" for feature in variant.arm_features))
    for layer in (variant.flags, tuple(extra)):
        names = {flag.partition("=")[0] + "=" for flag in layer}
        if _TRIPLE in names:
            names.add(CPU_FLAG)
        if CPU_FLAG in names:  # the detected features would override the CPU that was asked for
            names.add(FEATURES_FLAG)
        flags = [flag for flag in flags if flag.partition("=")[0] + "=" not in names] + list(layer)
    return tuple(flags)
