"""CPU features, in LLVM's names and in the kernel's."""

from collections.abc import Collection

from ireebench_async.core.hardware import Cpu


def _named_alike(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


# From LLVM's name to the kernel's. The order is that of the compiler's flag, and so is part of
# every module's cache key.
_X86 = {
    **_named_alike("ssse3 popcnt cx16 avx avx2 fma f16c bmi2 movbe gfni"),
    **_named_alike("avx512f avx512cd avx512vl avx512dq avx512bw avx512ifma avx512vbmi"),
    **_named_alike("sse4a fma4 xop"),
    "sse3": "pni",
    "sse4.1": "sse4_1",
    "sse4.2": "sse4_2",
    "bmi": "bmi1",
    "lzcnt": "abm",
    "avxvnni": "avx_vnni",
    "avx512vnni": "avx512_vnni",
    "avx512bf16": "avx512_bf16",
    "avx512fp16": "avx512_fp16",
    "avx512vbmi2": "avx512_vbmi2",
    "avx512bitalg": "avx512_bitalg",
    "avx512vpopcntdq": "avx512_vpopcntdq",
    "amx-tile": "amx_tile",
    "amx-int8": "amx_int8",
    "amx-bf16": "amx_bf16",
}
_AARCH64 = {
    **_named_alike("i8mm bf16 sve sve2 sme"),
    "dotprod": "asimddp",
    "fullfp16": "asimdhp",
    "fp16fml": "asimdfhm",
}
_KERNEL_NAMES = {
    "x86_64": _X86,
    "x86": _X86,
    "aarch64": _AARCH64,
    "arm": {"neon": "neon", "vfp4": "vfpv4"},
    "riscv64": _named_alike("m a f d c v zba zbb"),
}
# These need set-up by the program, or another lowering than the default one, so they are opt-in.
_NOT_BY_DEFAULT = ("amx", "sve", "sme", "fma4", "xop", "sse4a")


def usable_features(cpu: Cpu) -> list[str]:
    """Those to compile for, in LLVM's names."""
    names = _KERNEL_NAMES.get(cpu.arch, {})
    return [
        llvm
        for llvm, kernel in names.items()
        if kernel in cpu.features and not llvm.startswith(_NOT_BY_DEFAULT)
    ]


def missing_features(cpu: Cpu, needed: Collection[str], *, strict: bool = False) -> list[str]:
    """Those that the CPU is known to lack. `strict` also counts names that the table lacks."""
    if not cpu.features or not needed:
        return []
    names = _KERNEL_NAMES.get(cpu.arch, {})
    judged = [feature for feature in needed if strict or feature in names]
    return [feature for feature in judged if names.get(feature, feature) not in cpu.features]
