"""ab, bisect and replay, on the stand-in tool so that the truth is known."""

import subprocess
from collections import Counter
from pathlib import Path

import pytest

from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import QUICK, SIMULATED, STAND_IN, elementwise, lines_of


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
    run = cli.sweep("bisect", *paths, "--json", status=3)
    assert run.json["first_slow"] == ["5.vmfb"]
    assert resumed(cli, "bisect", run).json == run.json
    assert cli.sweep("bisect", *paths[:2], "--repetitions=25", "--json").json["first_slow"] == []


def commits_slow_from_the_fifth():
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
    return commits


def test_bisect_over_a_git_range_leaves_the_checkout_alone(lab, phone, cli):
    commits = commits_slow_from_the_fifth()
    Path("repo/build").write_text("work in progress")
    run = cli.sweep(
        "bisect", "--git=HEAD~5..HEAD", "--repo=repo", "--build=sh build", "--json", status=3
    )
    assert (run.json["first_slow"], run.json["skipped"]) == ([commits[4]], [commits[2]])
    assert Path("repo/build").read_text() == "work in progress"


def resumed(cli, command, run, *flags, status=3):
    return cli(command, "--resume", run.folder, "--json", *flags, folder=run.folder, status=status)


def test_a_resumed_ab_keeps_whole_pairs_and_measures_the_others_again(lab, phone, cli):
    for side, latency in {"a": 1000, "b": 1500}.items():
        for number in range(3):
            module(f"{side}/m{number}.vmfb", latency)
        tables = (f'[[models]]\nsource = "m{number}.vmfb"\n' for number in range(3))
        Path(f"{side}/suite.toml").write_text("".join(tables))
    run = cli.sweep("ab", "a/suite.toml", "b/suite.toml", "--launches=4", status=3)
    results = run.results
    # As if it had died between the two results of its last pair.
    journal = run.folder / "events.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    last = max(at for at, line in enumerate(lines) if '"case_finished"' in line)
    journal.write_text("".join(lines[:last]))
    (run.folder / "results.jsonl").unlink()
    before = len(run.events("launched"))
    changed, kept, cut = (result["model"] for result in results[::2])
    module(f"b/{changed}.vmfb", 600)

    again = resumed(cli, "ab", run, "--markdown=comment.md")
    launched = Counter(event["case"][:2] for event in again.events("launched")[before:])
    assert launched == {changed: 8, cut: 8}
    verdicts = sorted((each["case"][:2], each["verdict"]) for each in again.json)
    assert verdicts == sorted([(kept, "slower"), (cut, "slower"), (changed, "faster")])
    assert len(again.results) == 6
    assert "2 slower" in Path("comment.md").read_text()

    assert "brings its own" in resumed(cli, "ab", run, "--b-variant=mmt4d", status=2).stderr
    assert "--margin" in resumed(cli, "ab", run, "--margin=9", status=2).stderr
    assert "ireebench ab --resume" in cli.resume(run, status=2).stderr


def test_a_killed_bisection_builds_and_measures_nothing_twice(lab, phone, cli):
    commits = commits_slow_from_the_fifth()
    build = f"--build=sh build && git rev-parse HEAD >> {Path('built').absolute()}"
    run = cli.start("bisect", "--git=HEAD~5..HEAD", "--repo=repo", build)
    wait_until((run.folder / "step2/run.json").exists, "the second step", 120)
    run.process.kill()
    run.process.wait()
    first_step = lines_of(run.folder / "step1/results.jsonl")
    assert "git rev-parse" not in (run.folder / "run.json").read_text()

    assert resumed(cli, "bisect", run).json["first_slow"] == [commits[4]]
    assert lines_of(run.folder / "step1/results.jsonl") == first_step
    assert not list(run.folder.glob("step*-*"))
    assert max(Counter(Path("built").read_text().split()).values()) == 1


def test_replay_runs_the_stored_bytes_on_the_stored_cores(lab, phone, cli):
    run = cli.sweep(module("m.vmfb", 1000), *SIMULATED, "--cores=little")
    module("m.vmfb", 5000)
    (again,) = cli("replay", run.folder, run.result["case"], "--json").json
    assert again["fingerprint"] == run.result["fingerprint"]
    assert again["latency_ns"]["median"] < 2e6
    assert (phone.root / "data/taskset.log").read_text().split() == ["f", "f"]
    assert "Did you mean" in cli("replay", run.folder, run.result["case"][:-1], status=2).stderr
