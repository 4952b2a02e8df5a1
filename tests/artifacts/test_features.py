from ireebench_async.artifacts.features import missing_features, usable_features
from ireebench_async.core.hardware import Cpu

ARM = Cpu(arch="aarch64", features=("asimd", "asimdhp", "sve", "asimddp", "i8mm"))


def test_usable_features_have_llvms_names_in_a_fixed_order():
    assert usable_features(ARM) == ["i8mm", "dotprod", "fullfp16"]


def test_features_that_need_set_up_are_not_used_unasked():
    cpu = Cpu(arch="x86_64", features=("amx_tile", "xop", "sse4_2", "avx2"))
    assert usable_features(cpu) == ["avx2", "sse4.2"]


def test_an_unknown_architecture_has_no_usable_features():
    assert usable_features(Cpu(arch="mips", features=("avx2",))) == []


def test_a_feature_is_missing_when_the_kernel_does_not_list_it():
    assert missing_features(ARM, ["dotprod", "bf16", "sve", "sve2"]) == ["bf16", "sve2"]


def test_a_name_outside_the_table_counts_only_when_strict():
    assert missing_features(ARM, ["asimd", "v8.2a"]) == []
    assert missing_features(ARM, ["asimd", "v8.2a"], strict=True) == ["v8.2a"]


def test_a_cpu_that_lists_no_features_is_not_known_to_lack_any():
    assert missing_features(Cpu(arch="aarch64"), ["dotprod"], strict=True) == []
