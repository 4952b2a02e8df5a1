import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.hardware.clock_plan import cpu_pins, gpu_folders, gpu_pins
from ireebench_async.hardware.cpu import CPU_ROOT
from ireebench_async.hardware.sysfs import DEVFREQ, KGSL

POLICY = f"{CPU_ROOT}/cpufreq/policy0"


def under(folder, **texts):
    return {f"{folder}/{name}": str(text) for name, text in texts.items()}


def policy(**texts):
    usual = {
        "related_cpus": "0 1",
        "scaling_governor": "schedutil",
        "scaling_available_frequencies": "300000 1400000 2000000",
        "scaling_min_freq": 300000,
        "scaling_max_freq": 2000000,
    }
    return under(POLICY, **usual | texts)


def writes_of(pin):
    return [f"{posixpath.basename(path)}={value}" for path, value in pin.writes]


def test_the_governor_is_set_only_on_request_and_then_both_limits():
    assert len(cpu_pins(policy(), "top")[0].writes) == 2
    (pin,) = cpu_pins(policy(), "top", by_governor=True)
    assert (pin.cpus, pin.frequency) == ((0, 1), 2000000)
    assert writes_of(pin) == [
        "scaling_governor=performance",
        "scaling_max_freq=2000000",
        "scaling_min_freq=2000000",
    ]


def test_a_governor_that_is_not_offered_is_not_set():
    (pin,) = cpu_pins(policy(scaling_available_governors="walt powersave"), "top", by_governor=True)
    assert writes_of(pin) == ["scaling_max_freq=2000000", "scaling_min_freq=2000000"]


@pytest.mark.parametrize(
    ("steps", "frequency"),
    [("300000 1400000 2000000", 1400000), ("1900000 2000000", 1900000), ("", 2300000)],
)
def test_a_sustainable_clock_is_the_highest_step_within_its_share(steps, frequency):
    files = policy(scaling_available_frequencies=steps, cpuinfo_max_freq=3400000)
    assert cpu_pins(files, "sustainable")[0].frequency == frequency


def test_an_offline_domain_is_left_alone():
    assert cpu_pins(policy() | {f"{CPU_ROOT}/online": "2-3"}, "top") == []


@given(
    limits=st.lists(st.integers(1, 99), min_size=2, max_size=2).map(sorted),
    steps=st.sets(st.integers(1, 99), min_size=1),
    clock=st.sampled_from(["top", "sustainable"]),
)
def test_no_write_puts_the_minimum_above_the_maximum(limits, steps, clock):
    files = policy(
        scaling_min_freq=limits[0],
        scaling_max_freq=limits[1],
        scaling_available_frequencies=" ".join(map(str, steps)),
    )
    (pin,) = cpu_pins(files, clock)
    assert pin.frequency in steps
    for path, value in pin.writes:
        files[path] = value
        assert int(files[f"{POLICY}/scaling_min_freq"]) <= int(files[f"{POLICY}/scaling_max_freq"])


def test_an_adreno_is_held_at_a_power_level():
    files = under(KGSL, gpu_available_frequencies="900 600 300", max_pwrlevel=0, min_pwrlevel=2)
    files |= under(KGSL, force_clk_on=0)
    files |= under(f"{KGSL}/devfreq", available_frequencies="1000 900 600 300", max_freq=900)
    (pin,) = gpu_pins(files, "sustainable")
    assert writes_of(pin) == ["force_clk_on=1", "max_freq=600", "max_pwrlevel=1", "min_pwrlevel=1"]


def test_a_gpus_bus_is_not_the_gpu():
    files = under(f"{DEVFREQ}/soc:qcom,gpubw", governor="a")
    files |= under(f"{DEVFREQ}/fb000000.gpu", governor="a")
    assert gpu_folders(files) == [f"{DEVFREQ}/fb000000.gpu"]


@pytest.mark.parametrize(("clock", "level"), [("top", "high"), ("sustainable", "profile_standard")])
def test_an_amd_card_is_held_by_its_performance_level(clock, level):
    files = under("/sys/class/drm/card0/device", power_dpm_force_performance_level="auto")
    (pin,) = gpu_pins(files, clock)
    assert writes_of(pin) == [f"power_dpm_force_performance_level={level}"]
