import json
import random
import sqlite3
from pathlib import Path

from ireebench_async.core.result import Interval
from ireebench_async.record import trends
from ireebench_async.record.history import RunRecord, open_history
from tests import samples
from tests.helpers import SIMULATED, STAND_IN, data, modules


def old_file(commit, latencies):
    benchmarks = [
        {
            "info": {"name": name, "device_info": {"model": "Pixel-6"}},
            "metrics": {"real_time": {"median": median, "unit": "ns"}},
        }
        for name, median in latencies.items()
    ]
    Path(f"{commit}.json").write_text(json.dumps({"commit": commit, "benchmarks": benchmarks}))
    return f"{commit}.json"


def test_changes_are_ranked_reported_once_and_can_be_accepted(cli):
    rng = random.Random(1)
    odd = "x'; DROP TABLE points; --"
    calm = {f"calm{n}": 1 for n in range(200)}
    levels = [calm | {odd: 1, "small": 1}] * 10
    levels += [calm | {odd: 1, "small": 0.85}] * 10
    levels += [calm | {odd: 2, "small": 0.85}] * 10
    files = [
        old_file(f"c{at}", {name: level * rng.gauss(1e6, 2e4) for name, level in night.items()})
        for at, night in enumerate(levels)
    ]
    for _ in range(2):
        cli("history", "import", *files)
        found = cli("history", "changes", "--json").json
        assert [(c["device"], c["case"], c["commit"], round(c["ratio"], 1)) for c in found] == [
            ("Pixel-6", odd, "c20", 2.0),
            ("Pixel-6", "small", "c10", round(found[1]["ratio"], 1)),
        ]
    cli("history", "accept", odd)
    assert [change["case"] for change in cli("history", "changes", "--json").json] == ["small"]


def test_real_old_result_files_import(cli):
    assert (
        cli("history", "import", *sorted(data("legacy/results").iterdir()), "--json").json["runs"]
        == 2
    )
    assert len(cli("history", "show", "PoseNet*", "--json").json[0]["points"]) == 2


def test_concurrent_writers_lose_nothing(cli):
    writers = [
        cli.spawn("history", "import", *(old_file(f"w{w}-{n}", {"case": 5}) for n in range(20)))
        for w in range(4)
    ]
    for writer in writers:
        writer.wait()
    assert len(cli("history", "show", "case", "--json").json[0]["points"]) == 80


def test_series_keep_conditions_apart_mark_a_new_os_and_rebuild_from_folders(lab, cli):
    phone = lab.add_phone(tools=STAND_IN)
    run = [*modules(), *SIMULATED, *cli.devices]
    cli(*run)
    cli(*run, "--pin-cpu-freq")
    with (phone.root / "system/build.prop").open("a") as properties:
        properties.write("ro.build.fingerprint=new\n")
    cli(*run)
    shown = cli("history", "show", "m0", "--json").json
    assert sorted([point["note"] for point in series["points"]] for series in shown) == [
        [None],
        [None, "os: Android 14 -> new"],
    ]
    cli("history", "import", "runs", "--history=rebuilt.db")
    assert cli("history", "show", "m0", "--json", "--history=rebuilt.db").json == shown


def test_foreign_newer_and_damaged_files_are_refused_untouched(cli):
    cli("history", "changes", "--history=newer.db")
    for name, statement in (
        ("newer.db", "PRAGMA user_version = 99"),
        ("foreign.db", "CREATE TABLE mine (x)"),
    ):
        database = sqlite3.connect(name)
        database.execute(statement)
        database.close()
    Path("text.db").write_text("my notes " * 50)
    for name, complaint in (
        ("newer.db", "Upgrade"),
        ("foreign.db", "another program"),
        ("text.db", "not a database"),
    ):
        before = Path(name).read_bytes()
        assert complaint in cli("history", "changes", f"--history={name}", status=2).stderr
        assert Path(name).read_bytes() == before


def test_each_metric_has_a_series_of_its_own_with_its_own_steps():
    with open_history(Path("h.db")) as history:
        for night in range(12):
            peak = 2e6 if night >= 6 else 1e6
            metrics = {"peak_memory_bytes": Interval(peak, peak, peak)}
            results = [samples.result(1000, metrics=metrics)]
            history.add(RunRecord(f"n{night}", night + 1, "nightly", f"c{night}", "", results, {}))
        assert trends.changes(history) == []
        (change,) = trends.changes(history, metric="peak_memory_bytes")
    assert (change.commit, round(change.ratio, 2)) == ("c6", 2.0)
