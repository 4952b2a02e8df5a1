import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.artifacts.targets import (
    CPU_FLAG,
    DEFAULT_VARIANT,
    FEATURES_FLAG,
    TARGETS,
    VARIANTS,
    compile_flags,
    cpu_target,
    gpu_target,
    lowers_precision,
    named_target,
    variant_fits,
)
from ireebench_async.core.case import Variant
from ireebench_async.core.errors import Unsupported, UsageError
from ireebench_async.core.hardware import Cpu
from tests.samples import PHONE_CPU

LLVM = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")
TRIPLE_FLAG = "--iree-llvmcpu-target-triple="
PHONE = cpu_target(PHONE_CPU, android=True)
VARIANT = {variant.name: variant for variant in VARIANTS}
V3 = ("avx2", "fma", "f16c", "bmi1", "bmi2", "abm", "movbe")
V4 = ("avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw")


def test_a_phone_is_compiled_for_with_exactly_its_features():
    triple = f"{TRIPLE_FLAG}aarch64-none-linux-android29"
    assert PHONE.flags == (*LLVM, triple, f"{CPU_FLAG}generic", f"{FEATURES_FLAG}+dotprod")


def test_a_host_that_reports_no_features_gets_no_flag_for_them():
    triple = f"{TRIPLE_FLAG}aarch64-unknown-linux-gnu"
    assert cpu_target(Cpu(arch="aarch64")).flags == (*LLVM, triple, f"{CPU_FLAG}generic")


@pytest.mark.parametrize(
    ("features", "level"),
    [(V3[1:], "x86-64"), (V3, "x86-64-v3"), (V3 + V4, "x86-64-v4"), (V4, "x86-64")],
)
def test_an_x86_level_needs_its_own_features_and_those_below(features, level):
    assert CPU_FLAG + level in cpu_target(Cpu(arch="x86_64", features=features)).flags


def test_riscv_names_its_abi():
    assert cpu_target(Cpu(arch="riscv64", features=("d", "m"))).flags[-3:] == (
        f"{CPU_FLAG}generic-rv64",
        "--iree-llvmcpu-target-abi=lp64d",
        f"{FEATURES_FLAG}+m,+d",
    )


def test_an_architecture_that_iree_lacks_is_a_skip():
    with pytest.raises(Unsupported, match="no CPU target for mips"):
        cpu_target(Cpu(arch="mips"))


@pytest.mark.parametrize(
    ("backend", "architecture", "name", "family", "last_flag"),
    [
        ("cuda", "sm_90", "cuda:sm_90", "cuda", "--iree-cuda-target=sm_90"),
        ("hip", "gfx942", "hip:gfx942", "hip", "--iree-rocm-target=gfx942"),
        ("vulkan", "valhall4", "vulkan:valhall4", "mali", "--iree-vulkan-target=valhall4"),
        ("vulkan", "adreno", "vulkan:adreno", "adreno", "--iree-vulkan-target=adreno"),
        ("vulkan", None, "vulkan", "vulkan", "--iree-hal-target-device=vulkan"),
        ("metal", None, "metal", "metal", "--iree-metal-compile-to-metallib=false"),
    ],
)
def test_a_gpu_target_has_its_family_and_flag(backend, architecture, name, family, last_flag):
    target = gpu_target(backend, architecture)
    assert (target.name, target.family, target.flags[-1]) == (name, family, last_flag)


@pytest.mark.parametrize(
    ("name", "same_as"),
    [
        ("native", cpu_target(PHONE_CPU)),
        ("mali", gpu_target("vulkan", "valhall4")),
        ("cuda:sm_89", gpu_target("cuda", "sm_89")),
    ],
)
def test_a_named_target_keeps_the_name_that_was_typed(name, same_as):
    target = named_target(name, PHONE_CPU)
    assert (target.name, target.family, target.flags) == (name, same_as.family, same_as.flags)


def test_a_misspelt_target_gets_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'vulkan'"):
        named_target("vulcan", PHONE_CPU)


def test_a_variant_fits_its_families_or_all():
    fitting = [name for name, target in TARGETS.items() if variant_fits(VARIANT["fp16"], target)]
    assert fitting == ["mali"]
    assert all(variant_fits(DEFAULT_VARIANT, target) for target in TARGETS.values())


def test_the_users_flag_replaces_the_variants_and_may_be_repeated():
    variant = Variant("mine", ("--tiling", "--level=2"))
    flags = compile_flags(PHONE, variant, ["--tiling=false", "--spec=a", "--spec=b"])
    assert flags == (*PHONE.flags, "--level=2", "--tiling=false", "--spec=a", "--spec=b")


def test_a_named_cpu_drops_the_detected_features():
    flags = compile_flags(PHONE, DEFAULT_VARIANT, [f"{CPU_FLAG}cortex-a55"])
    assert flags == (*LLVM, f"{TRIPLE_FLAG}aarch64-none-linux-android29", f"{CPU_FLAG}cortex-a55")


def test_another_triple_drops_the_cpu_and_its_features():
    flags = compile_flags(PHONE, DEFAULT_VARIANT, [f"{TRIPLE_FLAG}riscv64"])
    assert flags == (*LLVM, f"{TRIPLE_FLAG}riscv64")


def test_a_variants_arm_features_are_only_for_no_phone_in_particular():
    old_phone = cpu_target(Cpu(arch="aarch64", features=("asimd",)), android=True)
    dotprod = f"{FEATURES_FLAG}+dotprod"
    assert dotprod in compile_flags(TARGETS["android-arm64"], VARIANT["mmt4d"], [])
    assert dotprod not in compile_flags(old_phone, VARIANT["mmt4d"], [])


@given(
    st.sampled_from(list(TARGETS.values())),
    st.sampled_from(VARIANTS),
    st.lists(st.sampled_from([*PHONE.flags, "--iree-opt-data-tiling=false", "--other"])),
)
def test_the_users_flags_come_last_and_have_no_namesake_before_them(target, variant, users):
    flags = compile_flags(target, variant, users)
    ours = flags[: len(flags) - len(users)]
    assert flags == (*ours, *users)
    our_names = {flag.partition("=")[0] for flag in ours}
    assert our_names.isdisjoint(flag.partition("=")[0] for flag in users)


@pytest.mark.parametrize(
    ("flag", "lowers"),
    [
        ("--iree-input-demote-f32-to-f16", True),
        ("--iree-input-demote-f32-to-f16=true", True),
        ("--iree-global-opt-demote-contraction-inputs-operations=matmul", True),
        ("--iree-preprocessing-pass-pipeline=builtin.module(iree-input-demote-f32-to-f16)", True),
        ("--iree-input-demote-f32-to-f16=false", False),
        ("--iree-input-demote-f32-to-f16=False", False),
        ("--iree-input-demote-f32-to-f16=0", False),
        ("--iree-global-opt-demote-contraction-inputs-operations=none", False),
    ],
)
def test_a_flag_that_is_turned_off_does_not_lower_the_precision(flag, lowers):
    assert lowers_precision([flag]) == lowers
