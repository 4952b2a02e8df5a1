"""Follows "Adding" in docs/architecture.md on a copy of the package: a file and a line for each."""

import shutil
from pathlib import Path

import pytest

from tests.helpers import QUICK, REPO

FOLDERS = {"format": "artifacts/formats", "runtime": "runtime", "metric": "metrics"}


@pytest.fixture(autouse=True)
def _with_the_toys(tmp_path, monkeypatch):
    package = shutil.copytree(REPO / "ireebench_async", tmp_path / "copy/ireebench_async")
    for seam, folder in FOLDERS.items():
        shutil.copy(REPO / f"tests/toys/toy_{seam}.py", package / folder / "toy.py")
        table = package / folder / "table.py"
        before, start, after = table.read_text().partition("_MODULES = (\n")
        table.write_text(f'{before}{start}    "toy",\n{after}')
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    Path("double.toy").write_text("2\n")
    Path("triple.toy").write_text("3\n")


@pytest.mark.quick
def test_a_toy_format_runs_on_iree_and_on_a_toy_runtime(cli):
    runtimes = ["--runtime=iree", "--runtime=toy", "--runtime=litert"]
    run = cli.sweep("double.toy", "--driver=local-sync", *runtimes, *QUICK)
    results = {result["runtime"]: result for result in run.results}
    assert results["iree"]["verification"] == "matches numpy"
    assert results["toy"]["latency_ns"]["median"] == 2000
    assert results["toy"]["metrics"]["calls_per_s"]["median"] == 500_000
    assert results["litert"]["error"] == "litert runs .tflite files, and this is .toy"

    assert cli("replay", run.folder, "double/toy/*", "--json").json[0]["status"] == "ok"
    (series,) = cli("history", "show", "double/toy/*", "--metric=calls_per_s", "--json").json
    assert [point["median"] for point in series["points"]] == [500_000]
    assert "toy" in cli("run", "--help").stdout


@pytest.mark.quick
def test_a_toy_metric_where_more_is_better_is_judged_the_right_way_round(cli):
    judging = ["--runtime=toy", "--metric=calls_per_s", "--cooldown=0"]
    worse = cli.sweep("ab", "double.toy", "triple.toy", *judging, status=3)
    assert "worse in throughput: B/A = 0.667" in worse.stderr
    better = cli.sweep("ab", "triple.toy", "double.toy", *judging)
    assert "1 better, 0 worse, 0 same in throughput" in better.stdout

    night = ["nightly", "double.toy", *judging, "--launches=2"]
    cli.sweep(*night)
    Path("double.toy").write_text("4\n")
    cli.sweep(*night, status=3)
