import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import Unsupported
from ireebench_async.core.text import cpu_list, cpu_mask, parse_cpu_list
from ireebench_async.hardware.cpu import CPU_ROOT, read_cpu
from ireebench_async.hardware.sysfs import parse_files
from ireebench_async.suite.placement import choose_cpus
from ireebench_async.testbed.phone import plain_phone
from tests.helpers import data, data_files

# Read from each dump's core types and clocks, where its source states no layout that can be used.
LAYOUTS = {
    "dimensity-9000": "7 4-6 0-3",
    "dimensity-9300": "4-7 0-3",
    "exynos-2400": "9 4-8 0-3",
    "exynos-9820": "6-7 4-5 0-3",
    "graviton2": "0-15",
    "graviton3": "0",
    "intel-hybrid-6p-8e": "0-11 12-19",
    "jetson-agx-orin": "0-11",
    "jetson-nano": "0-3",
    "jetson-tx2-mode1": "0,3-5",
    "nvidia-dgx-gb10": "5-9,15-19 0-4,10-14",
    "raspberry-pi-1": "0",
    "raspberry-pi-4": "0-3",
    "raspberry-pi-5": "0-3",
    "rk3588": "4-7 0-3",
    "snapdragon-8-gen1": "7 4-6 0-3",
    "snapdragon-8-gen2": "7 3-4 5-6 0-2",
    "snapdragon-8-gen3": "7 2-6 0-1",
    "snapdragon-855": "4-7 0-3",
    "snapdragon-865": "4-7 0-3",
    "starfive-jh7110": "0-3",
    "tensor-g1": "6-7 4-5 0-3",
    "tensor-g2": "6-7 4-5 0-3",
    "zenfone-2": "0-3",  # two modules of equal cores
    # Not enough evidence: a cluster without a clock or a type, or two types that nothing orders.
    "huawei-p8-lite": "",
    "meizu-pro-6": "",
    "snapdragon-8-elite": "",
    "jetson-tx2-mode0": "",
}


def cpu_of(dump):
    arch = "x86_64" if "GenuineIntel" in dump["files"]["/proc/cpuinfo"] else "aarch64"
    files = {name: text.strip() for name, text in dump["files"].items()}
    return read_cpu(files, arch, is_phone=dump["platform"] == "android")


def stated_layout(dump, online):
    clusters = dump["expected"]["clusters_fastest_first"]
    online_parts = [set(cluster["cpus"]) & set(online) for cluster in clusters]
    return " ".join(cpu_list(cpus) for cpus in online_parts if cpus)


@data_files("devices/*.json")
def test_every_real_dump_is_right_or_unknown(path):
    dump = json.loads(path.read_text())
    cpu = cpu_of(dump)
    expected = LAYOUTS.get(path.stem)
    if expected is None:
        expected = stated_layout(dump, cpu.online)
    assert " ".join(cpu_list(cluster.cpus) for cluster in cpu.clusters) == expected


def test_smt_siblings_are_used_last_and_the_favoured_core_first():
    cpu = cpu_of(json.loads(data("devices/intel-hybrid-6p-8e.json").read_text()))
    assert sorted(choose_cpus(cpu, "big", None)[0]) == [0, 2, 4, 6, 8, 10]
    assert choose_cpus(cpu, "big", 1)[0] == (8,)


PHONE = {name: text.strip() for name, text in plain_phone().files.items()}


@pytest.mark.parametrize(
    ("cores", "threads", "mask"),
    [
        ("big", None, "c0"),
        ("big", 1, "80"),
        ("mid", None, "30"),
        ("little", None, "f"),
        ("little", 1, "8"),
        ("all", None, "ff"),
        ("all", 3, "e0"),
        ("fastest", None, "80"),
        ("1-2", 1, "6"),
    ],
)
def test_each_choice_of_cores_has_its_mask(cores, threads, mask):
    cpus, _threads = choose_cpus(read_cpu(PHONE, "x86_64", is_phone=True), cores, threads)
    assert cpu_mask(cpus) == mask


def test_offline_cores_are_never_chosen():
    cpu = read_cpu(PHONE | {f"{CPU_ROOT}/online": "0-3,6"}, "x86_64", is_phone=True)
    assert choose_cpus(cpu, "big", None) == ((6,), 1)
    with pytest.raises(Unsupported, match="CPU 7 is offline"):
        choose_cpus(cpu, "6-7", None)


def test_a_colon_may_be_in_a_folder_or_a_value():
    path = "/sys/class/devfreq/soc:qcom,gpu/governor"
    assert parse_files(f"{path}:a: b\n") == {path: "a: b"}


@given(st.sets(st.integers(0, 300)))
def test_cpu_lists_round_trip(cpus):
    assert set(parse_cpu_list(cpu_list(cpus))) == cpus


GARBAGE = st.text("0123456789 -x", max_size=4)


@given(st.dictionaries(st.sampled_from(sorted(PHONE)), GARBAGE, max_size=12))
def test_clusters_always_partition_the_online_cores(damage):
    cpu = read_cpu(PHONE | damage, "aarch64", is_phone=True)
    in_clusters = sorted(number for cluster in cpu.clusters for number in cluster.cpus)
    assert in_clusters in ([], list(cpu.online))
