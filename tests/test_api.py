import argparse
import asyncio
import importlib
import re
import sqlite3
import threading
from pathlib import Path

import pytest

from ireebench_async import api
from ireebench_async.api import keywords
from ireebench_async.api.asking import flag_for
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import MATMUL, REPO, STAND_IN, assert_left_clean, elementwise
from tests.small_models import onnx_model


def module(name, latency_us):
    return write_module(Path(name), latency_us=latency_us, hold_ms=1)


@pytest.fixture
def on_a_phone(lab):
    lab.add_phone(tools=STAND_IN)
    return {"devices_file": lab.devices_file()}


async def test_run_read_and_replay():
    (result,) = await api.run([MATMUL], launches=1, out="run")
    assert result.verified
    assert api.read_results("run") == [result]
    (again,) = await api.replay("run", "matmul")
    assert again.fingerprint == result.fingerprint
    with pytest.raises(api.UsageError):
        await api.run(["missing.onnx"])


async def test_ab_and_bisect(on_a_phone):
    builds = [module("0.vmfb", 1000), module("1.vmfb", 1500), module("2.vmfb", 1500)]
    (comparison,) = await api.ab(*builds[:2], **on_a_phone)
    assert comparison.verdict == "slower"
    assert await api.bisect(builds, **on_a_phone) == ["1.vmfb"]
    builds[2].write_text("broken")
    with pytest.raises(api.IreebenchError, match="newest build is broken"):
        await api.bisect(builds, **on_a_phone)


async def test_nightly_keeps_the_history_off_the_loop_that_renews_leases(on_a_phone, monkeypatch):
    threads = set()
    connect = sqlite3.connect

    def noting_the_thread(*arguments, **options):
        threads.add(threading.current_thread())
        return connect(*arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", noting_the_thread)
    confirmed = []
    for latency_us in (1000, 1500):
        sources = [module("m.vmfb", latency_us)]
        verdict = await api.nightly(sources, history="h.db", launches=3, **on_a_phone)
        confirmed.append(len(verdict.confirmed))
    assert confirmed == [0, 1]
    assert verdict.status == 3
    assert threads
    assert threading.current_thread() not in threads
    (alert,) = api.read_alerts(history="h.db")
    assert alert == verdict.alerts[0]
    medians = [row["median"] for row in api.rows(api.read_history("m", history="h.db"))]
    assert medians == pytest.approx([1e6, 1.5e6], rel=0.03)


@pytest.mark.slow
def test_the_manuals_examples_run_and_only_they_print(capfd):
    onnx_model().rename("model.onnx")
    examples = re.findall(r"(?s)```python\n(.*?)```", (REPO / "docs/python.md").read_text())
    assert len(examples) == 2
    names = {}
    for example in examples:
        exec(example, names)
    assert sorted(names["frame"]["variant"]) == ["default", "optimized"]
    assert len(names["points"]) == 1
    assert not Path("history.db").exists()
    assert capfd.readouterr().err == ""


async def test_plain_forms_work_inside_a_running_loop_as_in_a_notebook(on_a_phone):
    quick = {"launches": 1, "cooldown": 0, "min_time": 1e-5, **on_a_phone}
    with pytest.warns(UserWarning, match="--case-budget does nothing"):
        results = api.run_sync(module("m.vmfb", 1000), case_budget="1m", **quick)
    assert (results.status, results.headline) == (0, "1 case measured")
    (row,) = api.rows(results)
    assert api.rows(results.folder) == [row]
    assert [event.result for event in api.events_sync(results.folder) if event.result] == results
    assert api.run_sync(rerun_failed=results.folder) == []
    assert api.run_sync(resume=results.folder) == results
    compared = api.ab_sync("m.vmfb", module("n.vmfb", 2000), margin={"latency": 5}, **quick)
    assert api.rows(compared)[0]["ratio_estimate"] == pytest.approx(2, rel=0.03)


async def test_cancelling_frees_the_device(lab, on_a_phone):
    started = asyncio.Event()

    def watch(event):
        if event.kind == "output":
            started.set()

    endless = write_module(Path("m.vmfb"), hold_ms=600_000)
    task = asyncio.create_task(api.run(endless, on_event=watch, **on_a_phone))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.to_thread(assert_left_clean, lab)


@pytest.mark.slow
def test_tune():
    (answer,) = api.tune_sync(
        elementwise("f"), budget=1, drivers="local-sync", min_time="2ms", cooldown=0
    )
    assert (answer.model, answer.verified) == ("f", True)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"variantz": "x"}, TypeError, "Did you mean 'variant'"),
        ({"json": True}, TypeError, "no keyword 'json'"),
        ({"launches": 0}, api.UsageError, "not a whole number from 1"),
        ({"launches": [2, 3]}, api.UsageError, "takes one value"),
        ({"trace": "no"}, api.UsageError, "True or False"),
        ({"metrics": ["laod"]}, api.UsageError, "Did you mean 'load'"),
    ],
)
def test_a_bad_keyword_is_refused_as_its_flag_would_be(options, error, words):
    with pytest.raises(error, match=words):
        api.run_sync(MATMUL, **options)


@pytest.mark.parametrize("command", ["run", "ab", "bisect", "compare", "nightly", "tune", "replay"])
def test_the_typed_keywords_are_all_the_commands_flags(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"ireebench_async.cli.{command}").add_arguments(parser)
    names = {*getattr(keywords, f"{command.title()}Options").__annotations__} - {"on_event"}
    if command == "run":
        names |= {"devices", "devices_file", "out", "launches", "verify", "commit"}
    flags = {flag for flag in parser._option_string_actions if flag.startswith("--")}
    flags -= {"--help", "--json", "--jsonl", "--verbose", "--dry-run"}
    if command == "replay":  # it takes these only to say that it goes by --device
        flags -= {"--all-devices", "--tag"}
    assert {flag_for(name, parser) for name in names} == flags


@pytest.mark.parametrize("read", [api.read_alerts, api.read_history])
def test_a_mistyped_history_does_not_pass_for_one_without_alerts(read):
    with pytest.warns(UserWarning, match=r"typo\.db does not exist"):
        assert read(history="typo.db") == []
    assert not Path("typo.db").exists()
