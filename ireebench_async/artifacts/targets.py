"""Compile targets and variants, and the flags that they stand for."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ireebench_async.artifacts.features import usable_features
from ireebench_async.core.case import Target, Variant
from ireebench_async.core.errors import Unsupported, UsageError, suggest
from ireebench_async.core.hardware import Cpu

_LOCAL = "--iree-hal-target-device=local"
_BACKEND = "--iree-hal-local-target-device-backends="
TRIPLE_FLAG = "--iree-llvmcpu-target-triple="
CPU_FLAG = "--iree-llvmcpu-target-cpu="
FEATURES_FLAG = "--iree-llvmcpu-target-cpu-features="
_LOWER_PRECISION = re.compile("demote-f32|demote-contraction-inputs|numeric-precision-reduction")
_TURNED_OFF = ("=false", "=0", "=none")
_RISCV_ABI = "--iree-llvmcpu-target-abi=lp64d"
_ANDROID_TRIPLE = "aarch64-none-linux-android29"
_TRIPLES = {
    "x86_64": "x86_64-unknown-linux-gnu",
    "x86": "i686-unknown-linux-gnu",
    "aarch64": "aarch64-unknown-linux-gnu",
    "arm": "armv7-unknown-linux-gnueabi",
    "riscv64": "riscv64",
}
# What each level adds to the one before it, in the kernel's names.
_X86_LEVELS = {
    "x86-64-v3": {"avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe"},
    "x86-64-v4": {"avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw"},
}
_GPU_TARGET_FLAGS = {
    "cuda": "--iree-cuda-target=",
    "hip": "--iree-rocm-target=",
    "vulkan": "--iree-vulkan-target=",
}


def _features_flag(features: Iterable[str]) -> str:
    return FEATURES_FLAG + ",".join(f"+{feature}" for feature in features)


def _llvm_target(
    name: str, triple: str, cpu: str, features: Sequence[str] = (), *, family: str = "cpu"
) -> Target:
    flags = [_LOCAL, f"{_BACKEND}llvm-cpu", TRIPLE_FLAG + triple, CPU_FLAG + cpu]
    if triple == "riscv64":
        flags.append(_RISCV_ABI)
    if features:
        flags.append(_features_flag(features))
    return Target(name, family, tuple(flags))


def _llvm_cpu(cpu: Cpu) -> str:
    if cpu.arch == "riscv64":
        return "generic-rv64"
    if cpu.arch != "x86_64":
        return "generic"
    # A level brings the tuning for chips that have its features.
    highest = "x86-64"
    for level, features in _X86_LEVELS.items():
        if not features.issubset(cpu.features):
            break
        highest = level
    return highest


@lru_cache  # each case of each device asks
def cpu_target(cpu: Cpu, *, android: bool = False) -> Target:
    """For exactly the features that it reports: a named CPU may imply some that a VM hides."""
    if cpu.arch not in _TRIPLES:
        raise Unsupported(f"IREE has no CPU target for {cpu.arch}")
    triple = _TRIPLES[cpu.arch]
    if android and cpu.arch == "aarch64":
        triple = _ANDROID_TRIPLE
    return _llvm_target(cpu.arch, triple, _llvm_cpu(cpu), usable_features(cpu))


def _gpu_family(backend: str, target: str) -> str:
    if target.startswith(("valhall", "mali")):
        return "mali"
    if target == "adreno":
        return "adreno"
    return backend


def gpu_target(backend: str, target: str | None) -> Target:
    """`target` is the compiler's name for the architecture, such as sm_80 or valhall4."""
    flags = [f"--iree-hal-target-device={backend}"]
    if backend == "metal":
        flags.append("--iree-metal-compile-to-metallib=false")
    elif target:
        flags.append(_GPU_TARGET_FLAGS[backend] + target)
    if not target:
        return Target(backend, backend, tuple(flags))
    return Target(f"{backend}:{target}", _gpu_family(backend, target), tuple(flags))


_RISCV_FEATURES = ("m", "a", "f", "d", "zvl512b", "v")
_WASM_TRIPLE = "wasm32-unknown-emscripten"
TARGETS = {
    "android-arm64": _llvm_target("android-arm64", _ANDROID_TRIPLE, "generic"),
    "mali": gpu_target("vulkan", "valhall4"),
    "adreno": gpu_target("vulkan", "adreno"),
    "vulkan": gpu_target("vulkan", None),
    "cuda": gpu_target("cuda", "sm_80"),
    "hip": gpu_target("hip", "gfx942"),
    "metal": gpu_target("metal", None),
    "vmvx": Target("vmvx", "vmvx", (_LOCAL, f"{_BACKEND}vmvx")),
    "riscv64": _llvm_target("riscv64", "riscv64", "generic-rv64", _RISCV_FEATURES),
    "wasm": _llvm_target("wasm", _WASM_TRIPLE, "generic", ["simd128"], family="wasm"),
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
_IM2COL_MMT4D = (*_MMT4D, "--iree-global-opt-use-im2col-for-convs")
DEFAULT_VARIANT = Variant("default")
_OPTIMIZED_FOR_CPUS = Variant(
    "cpu",
    flags=(
        "--iree-opt-data-tiling",
        # From O2 on, matmuls are generalized, and batched ones then miss the tiled kernels.
        "--iree-opt-generalize-matmul=false",
        "--iree-global-opt-use-im2col-for-convs",
        "--iree-preprocessing-pass-pipeline="
        "builtin.module(util.func(iree-preprocessing-convert-conv-to-channels-last))",
        "--iree-llvmcpu-stack-allocation-limit=262144",
    ),
    targets=("cpu",),
    run_flags=("--task_worker_stack_size=524288",),  # a worker's usual 128 KiB is below that limit
)
OPTIMIZED = Variant(
    "optimized",
    ("--iree-opt-level=O3",),
    targets=("cpu", "cuda", "hip", "metal", "vulkan", "mali", "adreno"),
    arm_features=("dotprod",),
    by_target=(_OPTIMIZED_FOR_CPUS,),
)
VARIANTS = (
    DEFAULT_VARIANT,
    Variant("padfuse", _PADFUSE, targets=("cpu", "mali", "adreno")),
    Variant("mmt4d", _MMT4D, targets=("cpu",), arm_features=("dotprod",)),
    Variant("im2col_mmt4d", _IM2COL_MMT4D, targets=("cpu",), arm_features=("dotprod",)),
    Variant("fp16", (*_PADFUSE, "--iree-input-demote-f32-to-f16"), targets=("mali",)),
    OPTIMIZED,
)


def lowers_precision(flags: Iterable[str]) -> bool:
    turned_on = (flag for flag in flags if not flag.lower().endswith(_TURNED_OFF))
    return any(map(_LOWER_PRECISION.search, turned_on))


def variant_fits(variant: Variant, target: Target) -> bool:
    return not variant.targets or target.family in variant.targets


def for_target(variant: Variant, target: Target | None) -> Variant:
    """With the flags that it has for that target alone."""
    parts = [
        variant,
        *(part for part in variant.by_target if target and variant_fits(part, target)),
    ]
    return replace(
        variant,
        flags=tuple(flag for part in parts for flag in part.flags),
        run_flags=tuple(flag for part in parts for flag in part.run_flags),
        by_target=(),
    )


def flag_name(flag: str) -> str:
    """With its `=`, as the constants above have it."""
    return flag.partition("=")[0] + "="


def is_known(flag: str, known: Collection[str] | None) -> bool:
    """`known` are a compiler's flags, without their hyphens, or None if it does not say."""
    return known is None or flag.lstrip("-").partition("=")[0] in known


def within(variant: Variant, known: Collection[str] | None) -> Variant:
    """Without the flags that a compiler lacks."""
    flags = tuple(flag for flag in variant.flags if is_known(flag, known))
    parts = tuple(within(part, known) for part in variant.by_target)
    return replace(variant, flags=flags, by_target=parts)


def _overridden(flags: Sequence[str], overrides: Sequence[str]) -> list[str]:
    replaced = {flag_name(flag) for flag in overrides}
    if TRIPLE_FLAG in replaced:  # the CPU's name belongs to the old triple
        replaced.add(CPU_FLAG)
    if CPU_FLAG in replaced:  # the detected features would override the CPU that was asked for
        replaced.add(FEATURES_FLAG)
    kept = [flag for flag in flags if flag_name(flag) not in replaced]
    return [*kept, *overrides]


def compile_flags(target: Target, variant: Variant, extra: Iterable[str]) -> tuple[str, ...]:
    """The target's flags, the variant's, then the user's. Each replaces earlier namesakes."""
    flags = list(target.flags)
    if target.name == "android-arm64" and variant.arm_features:
        flags.append(_features_flag(variant.arm_features))
    flags = _overridden(flags, for_target(variant, target).flags)
    flags = _overridden(flags, tuple(extra))
    return tuple(flags)
