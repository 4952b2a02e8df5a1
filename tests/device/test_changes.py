"""The undo record, and the judgement of a pin."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.device.clocks import pin_problems
from ireebench_async.device.lease import encode
from ireebench_async.device.nvidia_clocks import nvidia_clock
from ireebench_async.device.undo import Undo, current_value, valid_undos
from ireebench_async.hardware.clock_plan import Pin, Write
from tests.device.stand_ins import local_session

POLICY = "/sys/devices/system/cpu/cpufreq/policy0"
GOVERNOR = f"{POLICY}/scaling_governor"


@pytest.mark.parametrize(
    "undo",
    [
        Undo("file", GOVERNOR, "sched_pixel"),
        Undo("file", "/sys/class/devfreq/soc:qcom,gpu/min_freq", "300"),
        Undo("nvidia", "GPU-0a-1b"),
        Undo("forward", "20000"),
        Undo("screen"),
        Undo("tunable", f"{POLICY}/interactive/target_loads", "80 1400000:90"),
        Undo("owner", f"{POLICY}/sched_pixel/down_rate_limit_us", "1000:1000"),
    ],
)
def test_an_undo_record_can_name_clock_controls_cards_and_ports(undo):
    assert valid_undos([encode(undo)]) == [undo]


@pytest.mark.parametrize(
    "undo",
    [
        Undo("file", "/etc/passwd", "x"),
        Undo("file", "/sys/class/../../etc/governor", "x"),
        Undo("file", GOVERNOR, "x; id"),
        Undo("nvidia", "0; id"),
        Undo("forward", "http"),
        Undo("screen", "anything"),
        Undo("unknown"),
        Undo("tunable", f"{POLICY}/sched_pixel/x", "$(id)"),
        Undo("owner", GOVERNOR, "2000:2000"),
    ],
)
def test_an_undo_record_can_name_nothing_else(undo):
    assert valid_undos([encode(undo), "not a record"]) == []


@given(st.sampled_from(" \n;&|<>$`'\"\\*()"), st.integers(0, len(GOVERNOR)))
def test_nothing_that_a_shell_acts_on_is_valid(character, position):
    assert not Undo("file", GOVERNOR[:position] + character + GOVERNOR[position:], "x").is_valid
    assert not Undo("file", GOVERNOR, f"x{character}").is_valid


def test_a_list_of_choices_gives_the_one_in_brackets():
    assert current_value("coarse_demand [always_on]\n") == "always_on"
    assert current_value("schedutil\n") == "schedutil"


def recorded():
    record = Path("lease/undo")
    return valid_undos(record.read_text().split()) if record.exists() else []


async def test_a_controls_oldest_value_is_the_one_recorded(monkeypatch):
    async with local_session(monkeypatch) as session:
        await session.changes.record([Undo("forward", "1", "oldest")])
        await session.changes.record([Undo("forward", "1", "newer"), Undo("forward", "2")])
        assert recorded() == [Undo("forward", "1", "oldest"), Undo("forward", "2")]
    assert recorded() == []


async def test_what_cannot_be_undone_stays_for_the_next_holder(monkeypatch):
    events = []
    failing = "#!/bin/sh\nexit 1"
    programs = {"nvidia-smi": failing, "sudo": failing}
    async with local_session(monkeypatch, programs=programs, events=events) as session:
        await session.changes.record([Undo("nvidia", "0"), Undo("forward", "2")])
    assert recorded() == [Undo("nvidia", "0")]
    assert events[-1].text.startswith("could not restore 0. The next run tries again")


def test_a_pin_fails_on_a_write_that_did_not_take_unless_it_is_optional():
    writes = (Write("governor", "performance"), Write("max", "1000"))
    pin = Pin(POLICY, writes, 1000, optional=("governor",))
    assert pin_problems(pin, {"max": "1000"}, trust_clock=True) == []
    assert pin_problems(pin, {"max": "900"}, trust_clock=True) == [
        "max reads '900' after writing '1000'"
    ]


def test_a_pin_fails_on_a_low_clock_only_where_the_clock_is_true():
    pin = Pin(POLICY, (), 1000)
    read_back = {f"{POLICY}/cpuinfo_cur_freq": "949"}
    assert pin_problems(pin, read_back, trust_clock=True) == ["it runs at 949 kHz and not 1000"]
    assert pin_problems(pin, read_back, trust_clock=False) == []


def test_a_sustainable_nvidia_clock_is_the_step_nearest_to_its_share():
    assert nvidia_clock([1000, 1410, 2000], "sustainable") == 1410
    assert nvidia_clock([1000, 1410, 2000], "top") == 2000
