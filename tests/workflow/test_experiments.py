"""ab, bisect and replay, on the stand-in tool so that the truth is known."""

import subprocess
from pathlib import Path

import pytest

from ireebench_async.testbed.stand_in import write_module
from tests.helpers import QUICK, SIMULATED, STAND_IN, elementwise


@pytest.fixture
def phone(lab):
    return lab.add_phone(tools=STAND_IN)


def module(name, latency_us):
    return write_module(Path(name), latency_us=latency_us, hold_ms=1)


@pytest.mark.parametrize(("latency", "verdict", "status"), [(1200, "slower", 3), (1000, "same", 0)])
def test_ab_on_each_device(lab, phone, cli, latency, verdict, status):
    lab.add_host(tools=STAND_IN)
    run = cli.sweep(
        "ab",
        module("a/m.vmfb", 1000),
        module("b/m.vmfb", latency),
        "--repetitions=25",
        "--json",
        status=status,
    )
    assert sorted((each["device"], each["verdict"]) for each in run.json) == [
        ("host1", verdict),
        ("phone1", verdict),
    ]
    assert all(
        each["ratio"]["estimate"] == pytest.approx(latency / 1000, rel=0.02) for each in run.json
    )
    order = "".join(event["case"][-1] for event in run.events("launched", device="phone1"))
    assert {order[at : at + 2] for at in range(0, len(order), 2)} <= {"AB", "BA"}


def test_ab_is_inconclusive_without_enough_pairs_or_with_a_broken_side(lab, phone, cli):
    (found,) = cli.sweep(
        "ab", module("a.vmfb", 1000), module("b.vmfb", 2000), "--launches=1", "--json"
    ).json
    assert found["verdict"] == "inconclusive"
    Path("b.vmfb").write_text("broken")
    (found,) = cli.sweep("ab", "a.vmfb", "b.vmfb", "--json", status=1).json
    assert found["verdict"] == "inconclusive"
    assert "whole .vmfb" in found["error"]


@pytest.mark.parametrize(
    ("command", "cases"), [("ab", ["a@A", "b@B"]), ("nightly", ["a", "b"]), ("bisect", ["b"])]
)
def test_a_dry_run_prints_the_plan_and_leaves_nothing(phone, cli, command, cases):
    run = cli.sweep(command, module("a.vmfb", 1000), module("b.vmfb", 1000), "--dry-run", "--json")
    assert [row["case"].replace("/iree/default/local-task/big", "") for row in run.json] == cases
    assert not run.folder.exists()
    assert not list(phone.root.rglob("*.vmfb"))


def test_ab_of_two_variants_across_a_suite(cli):
    Path("s.toml").write_text(f'models = ["{elementwise("f")}", "{elementwise("g")}"]')
    run = cli.sweep("ab", "s.toml", "--b-variant=mmt4d", *QUICK, "--json")
    assert sorted(
        (each["baseline"].split("/")[::2][:2], each["case"].split("/")[2]) for each in run.json
    ) == [
        (["f", "default"], "mmt4d"),
        (["g", "default"], "mmt4d"),
    ]
    assert '"comparisons": 2' in (run.folder / "run.json").read_text()


def test_bisect_over_modules(lab, phone, cli):
    paths = [module(f"{n}.vmfb", 1200 if n >= 5 else 1000) for n in range(8)]
    paths[3].write_text("broken")
    assert cli.sweep("bisect", *paths, "--json", status=3).json["first_slow"] == ["5.vmfb"]
    assert cli.sweep("bisect", *paths[:2], "--repetitions=25", "--json").json["first_slow"] == []


def test_bisect_over_a_git_range_leaves_the_checkout_alone(lab, phone, cli):
    def git(*arguments):
        return subprocess.check_output(
            [
                "git",
                "-c",
                "user.name=t",
                "-c",
                "user.email=t@example.com",
                "-C",
                "repo",
                *arguments,
            ],
            text=True,
        )

    commits = []
    for number in range(6):
        module("repo/m.bin", 1200 if number >= 4 else 1000)
        Path("repo/build").write_text(
            "exit 1" if number == 2 else f'cp m.bin "$IREEBENCH_OUT/m.vmfb" # {number}'
        )
        git("init", "-q")
        git("add", ".")
        git("commit", "-qm", "change")
        commits.append(git("rev-parse", "HEAD").strip())
    Path("repo/build").write_text("work in progress")
    run = cli.sweep(
        "bisect", "--git=HEAD~5..HEAD", "--repo=repo", "--build=sh build", "--json", status=3
    )
    assert (run.json["first_slow"], run.json["skipped"]) == ([commits[4]], [commits[2]])
    assert Path("repo/build").read_text() == "work in progress"


def test_replay_runs_the_stored_bytes_on_the_stored_cores(lab, phone, cli):
    run = cli.sweep(module("m.vmfb", 1000), *SIMULATED, "--cores=little")
    module("m.vmfb", 5000)
    (again,) = cli("replay", run.folder, run.result["case"], "--json").json
    assert again["fingerprint"] == run.result["fingerprint"]
    assert again["latency_ns"]["median"] < 2e6
    assert (phone.root / "data/taskset.log").read_text().split() == ["f", "f"]
    assert "Did you mean" in cli("replay", run.folder, run.result["case"][:-1], status=2).stderr
