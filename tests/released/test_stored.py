"""What the first release stored still opens. Its files are never regenerated."""

import json
import platform
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ireebench_async import api
from ireebench_async.device.inventory import load_inventory
from ireebench_async.record.history import open_history
from ireebench_async.record.request import read_request
from ireebench_async.suite.suite import load_suite
from tests.helpers import SIMULATED, lines_of
from tests.released.golden import STORED

RECORDED_IN = "/tmp/bench"


@pytest.fixture
def old(tmp_path):
    """A copy, with the paths in its requests following it."""
    folder = shutil.copytree(STORED, tmp_path / "old")
    for path in [*folder.glob("*/run.json"), folder / "workbench/kernel.json"]:
        path.write_text(path.read_text().replace(RECORDED_IN, str(folder)))
    return folder


def history_from(dump):
    with closing(sqlite3.connect("old.db")) as database:
        database.executescript(dump.read_text())
    return "--history=old.db"


def test_a_devices_file_and_a_suite(old):
    assert load_inventory(old / "devices.toml").devices[0].name == "phone"
    assert load_suite([str(old / "suite.toml")]).entries[0].model.name == "add"


def test_a_run_and_its_history(old, cli):
    assert read_request(old / "run").settings.launches == 2
    (result,) = api.read_results(old / "run")
    assert len(result.launches) == 2
    assert result.recipe.fingerprint == result.fingerprint
    shown = cli("tail", old / "run", "--level=debug").stdout.splitlines()
    assert len(shown) >= len(lines_of(old / "run/events.jsonl"))
    (series,) = cli("history", "show", "add", history_from(old / "history.sql"), "--json").json
    assert series["points"][0]["median_ns"] == result.latency_ns.median


def test_an_interrupted_run_resumes_without_measuring_its_finished_cases_again(old, cli):
    folder = old / "interrupted"
    finished = lines_of(folder / "results.jsonl")
    run = cli("run", "--resume", folder, folder=folder)
    assert [result["model"] for result in run.results] == ["ready0", "ready1", "ready2"]
    assert [result["finished"] for result in run.results[:2]] == [r["finished"] for r in finished]
    launched = [event["case"].partition("/")[0] for event in run.events("launched")]
    assert launched == ["ready0"] * 2 + ["ready1"] * 2 + ["ready2"] * 2


def test_a_night_and_what_was_accepted_and_expected(old, cli):
    history = history_from(old / "nights.sql")
    (series,) = cli("history", "show", "m", history, "--json").json
    assert [point["commit"] for point in series["points"]] == ["c1", "c2", "c3", "c4"]
    assert cli("history", "expect-failure", history, "--json").json == [
        {"device": "*", "case": "broken", "note": "known"}
    ]
    cli("report", old / "night", "--markdown=night.md", history)
    assert "1 confirmed slowdown" in Path("night.md").read_text()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it was extracted for x86-64")
def test_a_workbench(old, cli):
    # The assembly holds parts of IREE's own runtime, so it is made here and not stored.
    generic = "--compile-flag=--iree-llvmcpu-target-cpu=generic"
    cli("kernel", "extract", old / "add.mlir", "--out=new", "--driver=local-sync", generic)
    shutil.copy("new/add.s", old / "workbench")
    assert cli("kernel", "run", old / "workbench", *SIMULATED, "--json").json["outputs_match"]


async def test_a_queued_job(old):
    pytest.importorskip("fsspec")
    from ireebench_async.lab.job import read_job, read_plan
    from ireebench_async.lab.store import SharedStore
    from ireebench_async.record.journal import parse_event

    (folder,) = old.glob("store/jobs/*")
    store = SharedStore(str(old / "store"))
    job = await read_job(store, folder.name)
    assert [entry.model.name for entry in job.request.suite.entries] == ["ready0", "ready1"]
    plan = await read_plan(store, folder.name, "local")
    assert [case.key for (case,) in plan] == [f"ready{n}/iree/default/local-task/0" for n in (0, 1)]
    lines = b"".join(path.read_bytes() for path in folder.glob("local/log/*")).splitlines()
    assert [parse_event(line).time for line in lines] == [
        json.loads(line)["time"] for line in lines
    ]


def test_a_confirmed_slowdown_of_the_release_has_an_alert_and_its_points_stand(old, cli):
    history = history_from(old / "nights.sql")
    alerts = cli("history", "alerts", "--all", history, "--json").json
    assert [(alert["state"], alert["commit"], alert["last_good"]) for alert in alerts] == [
        ("open", "c4", "c3"),
        ("accepted", "c3", "c2"),
    ]
    with open_history(Path("old.db")) as opened:
        points = [point for series in opened.watched_series() for point in opened.points(series.id)]
    assert [point.standing for point in points] == [True] * 8
