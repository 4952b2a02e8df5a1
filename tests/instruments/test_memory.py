import sys

import pytest

from ireebench_async.device.launch import launch
from ireebench_async.instruments import memory
from tests.device.stand_ins import host_profile, local_session


def peak_in(section):
    return memory.peak_bytes(memory.INSTRUMENT.read(section, placement=None))


def test_bsd_time_counts_in_bytes():
    assert peak_in("  0.01 real\n  1638400  maximum resident set size\n") == 1638400


def test_a_like_line_from_the_tool_is_not_taken_for_the_meters():
    assert peak_in("Max RSS (KiB): 1\nMax RSS (KiB): 2\n") == 2048


def test_no_report_is_no_peak():
    assert peak_in("time: not found") is None


@pytest.mark.parametrize(
    ("meter", "program"), [("gnu", "/usr/bin/time"), ("perl", "perl"), ("toybox", "toybox")]
)
async def test_each_meter_sees_a_known_allocation(meter, program, monkeypatch, request):
    request.getfixturevalue("needs")(program)
    monkeypatch.setitem(memory._WORDY_TIMES, "toybox", "toybox time -v")  # no /system/bin here
    argv = [sys.executable, "-S", "-c", "b'x' * 50_000_000"]
    async with local_session(monkeypatch, host_profile(memory_meter=meter)) as session:
        observed = await launch(session, "case", argv, (), {})
    assert 50e6 < memory.peak_bytes(observed.observation) < 80e6
