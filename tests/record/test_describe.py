import pytest

from ireebench_async.core import events
from ireebench_async.core.result import Comparison, Interval, Launch, Ratio
from ireebench_async.record.describe import (
    describe,
    describe_comparison,
    describe_result,
    remarks,
    spread,
)
from tests.samples import profile, result

COOL = Launch(latency_ns=1500)
HOT = Launch(latency_ns=1500, throttled="hot")


def comparison(**fields):
    return Comparison(device="phone", case="m@B", baseline="m@A", **fields)


def loaded(*loads):
    return tuple(Launch(latency_ns=1, other_load=load) for load in loads)


@pytest.mark.parametrize("interval", [Interval(100, 95, 101), Interval(100, 99, 105)])
def test_the_spread_is_the_wider_side_of_the_interval(interval):
    assert spread(result(latency_ns=interval, confidence=0.95)) == "±5.0%"


def test_an_interval_without_a_confidence_has_no_spread():
    assert spread(result(100)) == ""


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, []),
        ({"verified": True}, ["verified"]),
        ({"verified": None}, ["not verified"]),
        ({"noisy": True, "confidence": 0.95}, ["noisy"]),
        ({"noisy": True, "confidence": 0.75}, ["few launches"]),
        ({"launches": loaded(0.1, 0.8, 0.9, None)}, ["other load"]),
        ({"launches": loaded(0.1, 0.1, 4.0)}, []),
        ({"pinned": True, "trace": "m.tracy"}, ["pinned", "traced"]),
        ({"gpu": "llvmpipe (software)"}, ["software GPU"]),
        ({"gpu": "H100"}, []),
        ({"launches": (HOT, COOL, HOT)}, ["2 throttled left out"]),
        ({"ceiling": {"compute": 0.2, "bandwidth": 0.61}}, ["61% of measured peak"]),
    ],
)
def test_remarks(fields, expected):
    assert remarks(result(100, **{"verified": False} | fields)) == expected


def test_a_result_counts_only_the_launches_that_were_not_throttled():
    timed = result(1500, confidence=0.95, verified=True, launches=(COOL, HOT, COOL))
    assert describe_result(timed) == "1.500 us ±1.0% (2 launches, verified, 1 throttled left out)"


def test_a_comparison_gives_its_ratio_or_why_it_has_none():
    slower = comparison(verdict="slower", ratio=Ratio(1.2, 1.1, 1.3), pairs=9)
    assert describe_comparison(slower) == "slower: B/A = 1.200 [1.100, 1.300] from 9 pairs"
    broken = comparison(verdict="inconclusive", ratio=None, error="B crashed")
    assert describe_comparison(broken) == "inconclusive: B crashed"


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (events.Note("warning", "mind", "m"), ("warning", "m", "mind")),
        (events.Output("stderr", "a\nb\n", "m"), ("debug", "m", "stderr| a\nstderr| b")),
        (events.Launched("m", COOL), ("debug", "m", "launch: 1.500 us")),
        (events.Launched("m", HOT), ("warning", "m", "launch: 1.500 us (left out: hot)")),
        (events.CaseStarted("m"), ("debug", "m", "started")),
        (
            events.CaseFinished(result(case="m", status="failed", error="crashed")),
            ("error", "m", "failed: crashed"),
        ),
        (
            events.CaseFinished(result(case="m", status="skipped", error="no GPU")),
            ("info", "m", "skipped: no GPU"),
        ),
        (
            events.Compared(comparison(verdict="inconclusive", ratio=None, error="cut")),
            ("info", "m@B", "inconclusive: cut"),
        ),
        (events.DeviceState("failed", "no space"), ("error", "", "failed: no space")),
        (events.DeviceState("lost"), ("warning", "", "lost")),
        (events.DeviceState("cooling"), ("info", "", "cooling")),
        (events.DeviceState("running"), ("debug", "", "running")),
        (events.Probed(profile()), ("debug", "", "is Phone (aarch64, Android 14)")),
        (events.Planned("phone", ("m", "n")), ("debug", "", "has 2 cases")),
        (events.RunStarted("run", ("a",)), ("info", "", "starting on 1 device")),
        (events.RunStarted("run", ("a", "b"), resumed=True), ("info", "", "resuming on 2 devices")),
        (events.RunFinished(3), ("debug", "", "finished with status 3")),
    ],
)
def test_each_event_has_a_level_a_case_and_a_text(event, expected):
    assert describe(event) == expected
