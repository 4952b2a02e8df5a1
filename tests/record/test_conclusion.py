from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.events import Planned, Problem
from ireebench_async.core.settings import Settings
from ireebench_async.record.conclusion import ALL_CLEAR, Findings, conclude
from ireebench_async.record.request import Request
from ireebench_async.record.state import RunState
from ireebench_async.suite.suite import Suite
from tests import samples
from tests.helpers import SIMULATED, STAND_IN, modules

ENDINGS = [("ok", None), ("failed", "compile"), ("skipped", "budget"), ("skipped", "busy"), None]


@given(st.lists(st.sampled_from(ENDINGS), max_size=4), st.booleans(), st.integers(0, 2))
def test_all_is_well_only_when_all_was_done(endings, has_problem, slowdowns):
    state = RunState()
    state.apply(Planned("phone", tuple(map(str, range(len(endings))))))
    for number, ending in enumerate(endings):
        if ending:
            state.add(samples.result(case=str(number), status=ending[0], cause=ending[1]))
    if has_problem:
        state.apply(Problem("history not written", "locked"))
    devices = (Device(name="phone", transport="adb"),)
    request = Request(
        command="nightly", settings=Settings(), suite=Suite(entries=()), devices=devices
    )
    conclusion = conclude(request, state, Findings(["latency_ns"] * slowdowns, is_clear=True))

    statuses = {ending[0] if ending else "failed" for ending in endings}
    was_done = "ok" in statuses and "failed" not in statuses and not has_problem
    assert conclusion.status == (3 if slowdowns else int(not was_done))
    assert (ALL_CLEAR in conclusion.headline) == (was_done and statuses == {"ok"} and not slowdowns)


@pytest.mark.parametrize("command", ["run", "ab", "nightly"])
def test_no_case_at_all_is_wrong_usage(cli, command):
    Path("m.mlir").touch()
    Path("devices.toml").write_text('[devices.pixel8]\ntransport = "local"\n')
    Path("s.toml").write_text('devices = ["pixle*"]\nmodels = ["m.mlir"]\n')
    assert "Did you mean 'pixel8'?" in cli(command, "s.toml", status=2).stderr


def test_a_model_that_runs_nowhere_is_named_unless_its_devices_were_not_chosen(lab, cli):
    lab.add_host(tools=STAND_IN)
    lab.add_host(tools=STAND_IN, tags=["big"])
    modules(2)
    suite = 'models = ["m0.vmfb", {source = "m1.vmfb", tags = ["TAG"]}]'
    Path("s.toml").write_text(suite.replace("TAG", "big"))
    cli.sweep("s.toml", *SIMULATED, "--device=host1")
    Path("s.toml").write_text(suite.replace("TAG", "bug"))
    assert "m1 would run nowhere" in cli("s.toml", *cli.devices, "--dry-run").stderr
    run = cli.sweep("s.toml", *SIMULATED, status=1)
    assert "m1 ran nowhere: no device has the tag 'bug'. Did you mean 'big'?" in run.stdout
