import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Cluster, Cpu
from ireebench_async.suite.placement import choose_cpus, default_cores, gpu_lane_cpus
from tests.samples import PHONE_CPU

# One prime core, three mid ones and four little ones.
PRIME_PHONE = replace(
    PHONE_CPU, clusters=(Cluster((7,)), Cluster((4, 5, 6)), Cluster((0, 1, 2, 3)))
)
TWO_CLUSTERS = replace(PHONE_CPU, clusters=(Cluster((6, 7)), Cluster((0, 1, 2, 3, 4, 5))))
# Two cores with two hardware threads each.
SERVER = Cpu(
    arch="x86_64", online=(0, 1, 2, 3), clusters=(Cluster((0, 1, 2, 3)),), smt_siblings=(2, 3)
)
UNKNOWN = Cpu(arch="x86_64", online=(0, 1, 2, 3))


@pytest.mark.parametrize(
    ("cores", "threads", "cpus"),
    [
        ("big", None, (6, 7)),
        ("big", 1, (7,)),
        ("mid", None, (4, 5)),
        ("little", 2, (2, 3)),
        ("fastest", None, (7,)),
        ("all", 3, (5, 6, 7)),
    ],
)
def test_a_name_gives_one_cpu_to_each_thread_with_the_fastest_last(cores, threads, cpus):
    assert choose_cpus(PHONE_CPU, cores, threads) == (cpus, len(cpus))


def test_a_list_keeps_all_its_cpus_however_few_the_threads():
    assert choose_cpus(PHONE_CPU, "0,6-7", 1) == ((0, 6, 7), 1)
    assert choose_cpus(SERVER, "0,2", None) == ((2, 0), 2)


def test_second_hardware_threads_are_used_only_when_asked_for():
    assert choose_cpus(SERVER, "all", None) == ((0, 1), 2)
    assert choose_cpus(SERVER, "all", 3) == ((3, 0, 1), 3)


@pytest.mark.parametrize(
    ("cpu", "cores", "threads", "reason"),
    [
        (UNKNOWN, "big", None, "its clusters are unknown, so there is no 'big'"),
        (SERVER, "little", None, "it has no little cores: it has 1 cluster"),
        (TWO_CLUSTERS, "mid", None, "it has no mid cores: it has 2 clusters"),
        (SERVER, "3-5", None, "CPU 4-5 is offline or absent: it has 0-3"),
        (PHONE_CPU, "big", 3, "3 threads do not fit on 'big', which is 2 CPUs"),
        (PHONE_CPU, "fastest", 2, "2 threads do not fit on 'fastest', which is 1 CPU"),
    ],
)
def test_what_a_device_does_not_have_is_unsupported(cpu, cores, threads, reason):
    with pytest.raises(Unsupported, match=reason):
        choose_cpus(cpu, cores, threads)


@pytest.mark.parametrize(
    ("cpu", "threads", "cores"),
    [
        (PRIME_PHONE, None, "big"),
        (PRIME_PHONE, 3, "mid"),
        (PRIME_PHONE, 4, "all"),
        (TWO_CLUSTERS, 3, "all"),
        (UNKNOWN, None, "all"),
    ],
)
def test_the_default_is_the_fastest_cluster_with_room_but_never_the_little_one(cpu, threads, cores):
    assert default_cores(cpu, threads) == cores


@given(st.sampled_from([PHONE_CPU, PRIME_PHONE, TWO_CLUSTERS, SERVER, UNKNOWN]), st.data())
def test_the_default_has_a_cpu_for_each_thread(cpu, data):
    threads = data.draw(st.integers(1, len(cpu.online)))
    cpus, _ = choose_cpus(cpu, default_cores(cpu, threads), threads)
    assert len(set(cpus) & set(cpu.online)) == threads


def test_one_gpu_is_fed_by_the_fastest_core_if_that_is_known():
    assert gpu_lane_cpus(PHONE_CPU, lane=0, lanes=1) == (7,)
    assert gpu_lane_cpus(UNKNOWN, lane=0, lanes=1) == ()


def test_several_gpus_share_out_the_physical_cores():
    assert [gpu_lane_cpus(SERVER, lane, lanes=3) for lane in range(3)] == [(1,), (0,), (1,)]
    assert [gpu_lane_cpus(UNKNOWN, lane, lanes=2) for lane in range(2)] == [(3,), (2,)]
