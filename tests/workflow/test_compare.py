"""`compare`, and `ab` as a pull request's gate."""

import csv
import io
import json
import shlex
from pathlib import Path

import pytest

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Launch
from ireebench_async.core.settings import Settings
from ireebench_async.record.contrast import measured_of
from ireebench_async.testbed.stand_in import write_module
from ireebench_async.views.comment import comment
from ireebench_async.views.contrast import lines
from ireebench_async.workflow.compare import Comparing
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.sides import RunSide
from tests.helpers import QUICK, STAND_IN, elementwise, tools_with
from tests.samples import result
from tests.small_models import onnx_model

STEADY = ["--launches=6", "--repetitions=25", "--cooldown=0", "--no-verify"]


def timed(model, median, launches=9, variant="default", **fields):
    case = f"{model}/iree/{variant}/local-task/big"
    return result(
        median, model=model, case=case, launches=(Launch(latency_ns=1),) * launches, **fields
    )


def comparing(before, after, **settings):
    return Comparing(
        RunSide("a", measured_of(before)), RunSide("b", measured_of(after)), Settings(**settings)
    )


def verdicts(before, after):
    return [
        (row.case.partition("/")[0], row.verdict) for row in comparing(before, after).contrast.cases
    ]


def test_every_kind_of_case_comes_in_its_order():
    broken = {"status": "failed", "error": "crashed"}
    before = [
        timed(name, 100) for name in ("same", "slow", "slower", "fast", "gone", "broke", "once")
    ]
    before += [timed("mended", None, **broken)]
    after = [timed("same", 100), timed("slow", 150), timed("slower", 200), timed("fast", 50)]
    after += [
        timed("broke", None, **broken),
        timed("mended", 9),
        timed("new", 9),
        timed("once", 900, 1),
    ]
    assert verdicts(before, after) == [
        *[("broke", "failed"), ("slower", "slower"), ("slow", "slower"), ("once", "inconclusive")],
        *[
            ("fast", "faster"),
            ("mended", "fixed"),
            ("new", "new"),
            ("gone", "gone"),
            ("same", "same"),
        ],
    ]
    both = comparing(before, after)
    assert both.contrast.geomean == pytest.approx((1.5 * 2 * 0.5 * 9) ** (1 / 5))
    assert both.status == 1
    tones = {line.cells[0]: line.tone for line in lines(both.contrast)[0]}
    assert (tones["once"], tones["slow"], tones["fast"]) == ("", "worse", "better")


def test_an_unpaired_slowdown_is_not_confirmed_and_says_so():
    both = comparing([timed("m", 100)], [timed("m", 200)])
    assert both.status == 0
    assert "weaker evidence" in comment(both.contrast)


@pytest.mark.parametrize("metrics", [("p99_ns", "latency_ns"), ("latency_ns", "p99_ns")])
def test_a_metric_that_no_case_has_fails_wherever_it_is_named(metrics):
    assert comparing([timed("m", 100)], [timed("m", 100)], metrics=metrics).status == 1


async def test_a_new_failure_outlasts_the_confirmation_of_its_timing():
    missed = timed("m", 200, fingerprint="f", status="failed", error="over its limit")
    steady = timed("steady", 100)
    both = comparing([timed("m", 100, fingerprint="f"), steady], [missed, steady])
    await both.confirm(None, None, FrontEnd())
    assert (both.contrast.cases[0].verdict, both.status) == ("failed", 1)


def test_two_devices_or_two_variants_can_be_compared_but_two_models_cannot():
    assert verdicts([timed("m", 100)], [timed("m", 200, device="other")]) == [("m", "slower")]
    assert verdicts([timed("m", 100)], [timed("m", 50, variant="o3")]) == [("m", "faster")]
    with pytest.raises(UsageError, match="no case on any device is in both"):
        comparing([timed("m", 100)], [timed("n", 100)])


def test_a_comment_on_many_pairs_folds_those_that_are_the_same():
    before = [timed(f"m{number}", 100) for number in range(2000)]
    text = comment(comparing(before, [timed("m0", 200), *before[1:]]).contrast)
    in_sight, _, folded = text.partition("<details>")
    assert text.startswith("## 0 faster, 1 slower, 1,999 same\n")
    assert in_sight.count("| phone |") == 1
    assert "1,999 that are the same" in folded
    assert len(text) < 65_000


def build(steady_us, other_us):
    write_module(Path("steady.vmfb"), latency_us=steady_us, hold_ms=1)
    write_module(Path("other.vmfb"), latency_us=other_us, hold_ms=1)
    return ["steady.vmfb", "other.vmfb"]


def test_a_nights_alert_its_next_command_and_all_else_that_takes_runs(lab, cli):
    lab.add_phone(tools=STAND_IN)
    lab.add_host(tools=STAND_IN)
    night = ["nightly", *STEADY, "--no-trace"]
    runs = [cli.sweep(*night, *build(1000, 1000), "--commit=abc123def")]
    runs.append(cli.sweep(*build(1000, 1000), *STEADY))
    runs.append(cli.sweep(*night, *build(1000, 1500), "--commit=bad", status=3))
    (alert,) = json.loads((runs[2].folder / "nightly.json").read_text())["alerts"]
    assert alert["cause"].startswith("model: sha256 ")
    assert sorted(case["device"] for case in alert["cases"]) == ["host1", "phone1"]
    assert "Cause: model" in "".join((runs[2].folder / "report.md").read_text().splitlines()[:6])

    (confirmed,) = cli(*shlex.split(alert["next_command"])[1:], "--json", status=3).json["cases"]
    assert confirmed["metrics"]["latency_ns"]["evidence"] == "paired"
    assert confirmed["ratio"]["estimate"] == pytest.approx(1.5, rel=0.03)

    by_commit = cli("compare", "abc123", "bad", "--json").json
    by_folder = cli("compare", runs[0].folder, runs[2].folder, "--json").json
    assert by_commit["cases"] == by_folder["cases"]
    assert by_folder["geomean"] == pytest.approx(1.5**0.5, rel=0.02)
    assert "Did you mean 'bad'" in cli("compare", "abc123", "bda", status=2).stderr

    folders = [run.folder for run in runs]
    assert cli("bisect", *folders, "--json", status=3).json["first_slow"] == [str(folders[2])]
    rows = list(csv.DictReader(io.StringIO(cli("export", *folders, folders[0]).stdout)))
    assert [row["commit"] for row in rows] == ["abc123def"] * 4 + [""] * 4 + ["bad"] * 4
    assert cli("tail", folders[2]).stdout.endswith("status 3: 1 confirmed slowdown, in 2 cases.\n")
    cli(*shlex.split(alert["accept_command"])[1:])
    assert cli("history", "alerts", "--json").json == []


def test_a_suspect_whose_bytes_have_gone_is_not_confirmed(lab, cli, own_cache):
    lab.add_phone(tools=STAND_IN)
    runs = [cli.sweep(*build(1000, other_us), *STEADY) for other_us in (1000, 1500)]
    module = runs[0].results[0]["recipe"]["bundles"]["module"]
    (own_cache / "blobs" / module["files"]["module.vmfb"]).unlink()
    run = cli("compare", runs[0].folder, runs[1].folder, "--confirm", status=1)
    assert "no longer in the cache" in run.stdout


def test_the_gate_spares_the_same_bytes_and_names_a_shared_runtime(lab, cli):
    lab.add_phone(tools=STAND_IN)
    host = lab.add_host(tools=STAND_IN)
    slow_runtime = tools_with(""" "$real" "$@" | sed 's/"ns"/"us"/'; exit""")
    sides = [build(1000, 1000)[0], f"--b-tools=host*={slow_runtime}", "--cooldown=0"]
    run = cli.sweep("ab", *sides, "--markdown=c.md", "--json", status=3)
    by_device = {each["device"]: each for each in run.json}
    assert (by_device["phone1"]["verdict"], by_device["phone1"]["pairs"]) == ("same", 0)
    assert {event["device"] for event in run.events("launched")} == {host.name}
    text = Path("c.md").read_text()
    assert text == (run.folder / "report.md").read_text()
    assert text.startswith("## 0 faster, 1 slower, 1 same\n")
    assert text.index("| host1 |") < text.index("| phone1 |")
    assert "Both sides ran on the same runtime on phone1," in text
    assert (
        "none of the chosen devices" in cli.sweep("ab", sides[0], "--a-tools=x=.", status=2).stderr
    )


def test_a_model_against_itself_is_measured_and_a_flag_fails_what_is_all_inconclusive(lab, cli):
    lab.add_phone(tools=STAND_IN)
    module = build(1000, 1000)[0]
    run = cli.sweep("ab", module, *QUICK, "--fail-inconclusive", status=1)
    assert len(run.events("launched")) == 2
    assert "Every measured pair is inconclusive" in (run.folder / "report.md").read_text()
    Path("copy.vmfb").write_bytes(Path(module).read_bytes())
    assert not cli.sweep("ab", module, "copy.vmfb", *QUICK, "--fail-inconclusive").events(
        "launched"
    )


def test_each_side_has_its_own_runtime_flags_and_dispatches(cli):
    run = cli.sweep("ab", onnx_model(), "--b-runtime=onnxruntime", "--threads=1", *QUICK, "--json")
    (pair,) = run.json
    assert ("/iree/" in pair["baseline"], "/onnxruntime/" in pair["case"]) == (True, True)

    sides = [elementwise("f"), elementwise("g", size=4096), "--a-run-flag=--task_worker_spin_us=1"]
    run = cli.sweep("ab", *sides, *QUICK, "--dispatches")
    assert "removed --function=f --task_worker_spin_us=1" in run.stdout
    rows = [line.split() for line in run.stdout.splitlines() if line.startswith("  elementwise_")]
    assert [(row[0], "new" in row, "gone" in row) for row in rows] == [
        ("elementwise_4096_f32", True, False),
        ("elementwise_64_f32", False, True),
    ]
