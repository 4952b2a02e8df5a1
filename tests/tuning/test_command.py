"""`tune` from the command line. Most of it runs on the rigged compiler."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ireebench_async.artifacts.targets import OPTIMIZED
from tests.helpers import MATMUL, QUICK, elementwise, lines_of, modules, phone_with
from tests.small_graphs import onnx_graph, weights
from tests.tuning import rigged

LAVAPIPE = "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json"


@pytest.fixture
def net():
    rigged.use_locally(rigged.tools())
    return rigged.model()


def trials(run):
    """By their words."""
    found = {}
    for event in run.events("tried"):
        choices = event["trial"]["candidate"]
        words = [word for each in choices for word in each.get("flags", each.get("run_flags"))]
        found[" ".join(sorted(words))] = event["trial"]
    return found


def raced(run):
    """The results of candidates, without those of the builds that they had to beat."""
    results = (
        row for path in run.folder.glob("sweeps/race*/results.jsonl") for row in lines_of(path)
    )
    return [row for row in results if row["variant"].startswith("try")]


def is_claiming():
    """As a shell's condition, for a run in the folder `run`."""
    return f"[ -e {Path.cwd()}/run/sweeps/claim ]"


def test_the_winner_keeps_what_helps_and_the_saved_suite_runs_its_very_bytes(cli, net):
    flags = rigged.flags("--shave", "--same", "--slow", "--no-such", recipe=["--halve", "--idle"])
    run = cli.sweep("tune", net, *flags, "--save=out/tuned.toml", "--json")
    (answer,) = run.json
    assert (answer["device"], answer["model"], answer["verified"]) == ("local", "net", True)
    assert sorted(answer["flags"]) == ["--halve", "--shave"]
    assert answer["ratio"]["estimate"] == pytest.approx(0.4, rel=0.02)
    assert answer["ratio"]["low"] < answer["ratio"]["estimate"] < answer["ratio"]["high"]
    worth = {each["choice"]: each["slowdown"] for each in answer["worth"]}
    assert worth == pytest.approx({"--halve": 2, "--shave": 1.25}, rel=0.03)
    assert f"{1 / answer['ratio']['estimate']:.2f}x faster" in run.stderr

    assert "--no-such" not in Path("compiles").read_text()
    assert any("lacks" in note and "--no-such" in note for note in answer["notes"])
    assert {trial["outcome"] for words, trial in trials(run).items() if "--same" in words} == {
        "same"
    }
    measured = [row["fingerprint"] for row in raced(run)]
    assert len(measured) == len(set(measured)) > 3

    (claimed,) = [result for result in run.results if result["variant"] == "tuned"]
    again = cli.sweep("out/tuned.toml", "--iree-build=build", *QUICK).result
    assert (again["variant"], again["fingerprint"]) == ("tuned", claimed["fingerprint"])
    plain = cli.sweep("out/tuned.toml", "--iree-build=build", "--variant=default", *QUICK).result
    assert plain["latency_ns"]["median"] == pytest.approx(1e6, rel=0.05)

    subprocess.run(answer["compile_command"], shell=True, check=True)
    module = claimed["recipe"]["bundles"]["module"]["files"]["module.vmfb"]
    cached = Path(os.environ["IREEBENCH_CACHE"], "blobs", module)
    assert Path("net.vmfb").read_bytes() == cached.read_bytes()


def test_a_candidate_that_fails_in_any_way_only_loses_and_can_be_seen_again(cli, net):
    bad = ["--wrong", "--segv", "--stall", "--run-flag=--crash", "--run-flag=--hang"]
    flags = rigged.flags(*bad, "--halve")
    limits = ["--timeout=4", "--compile-timeout=12"]
    run = cli.sweep("tune", net, *flags, *limits, "--json")
    (answer,) = run.json
    assert answer["flags"] == ["--halve"]
    failures = {each["choices"].replace("--halve", "").strip(): each for each in answer["failures"]}
    causes = [failures[words]["cause"] for words in bad]
    assert causes == ["wrong_output", "compile", "compile", "crash", "timeout"]
    assert len(answer["failures"]) == len(bad)
    for words in ("--wrong", "--segv", "--run-flag=--crash"):
        failure = failures[words]
        assert failure["command"] in run.stderr
        shown = cli(*shlex.split(failure["command"])[1:], *QUICK, "--json", status=1)
        assert [result["cause"] for result in shown.json] == [failure["cause"]]


def test_a_stack_limit_is_raised_until_the_candidate_compiles(cli, net):
    (answer,) = cli.sweep("tune", net, *rigged.flags("--deep"), "--json").json
    assert answer["flags"] == ["--deep", "--iree-llvmcpu-stack-allocation-limit=1048576"]
    assert answer["run_flags"] == ["--task_worker_stack_size=2097152"]
    assert answer["worth"][0]["is_needed"]


def test_a_winner_by_luck_is_not_claimed(cli):
    """Its flag reads a fast module in each race, and the true one in the claim."""
    (fast,) = modules(latency_us=100, hold_ms=0)
    lucky = f'case $* in *--fluke*) {is_claiming()} || set -- "$@" --module={fast};; esac'
    rigged.use_locally(rigged.tools(lucky))
    flags = rigged.flags("--run-flag=--fluke")
    run = cli("tune", rigged.model(), *flags, "--out=run", "--json", folder=Path("run"))
    assert trials(run)["--fluke"]["ratio"] < 0.2
    (answer,) = run.json
    assert (answer["status"], answer["run_flags"]) == ("default", [])
    assert answer["ratio"] == {"estimate": 1, "low": 1, "high": 1}
    assert "Nothing was shown to be faster than the default" in run.stderr
    assert "--fluke" not in Path("run/tuned.toml").read_text()


def test_a_winner_that_crashes_in_the_claim_gives_way_to_the_next_best(cli):
    late = f"{rigged.module_takes(400)} && {is_claiming()} && kill -SEGV $$"
    rigged.use_locally(rigged.tools(late))
    flags = rigged.flags("--halve", "--shave")
    (answer,) = cli("tune", rigged.model(), *flags, "--out=run", "--json").json
    assert answer["flags"] == ["--halve"]
    assert [each["cause"] for each in answer["failures"]] == ["crash"]


def test_lower_precision_is_tried_only_when_allowed_and_its_error_is_told(cli, net):
    coarse = "--iree-global-opt-demote-contraction-inputs-type=bf16"
    flags = rigged.flags(coarse)
    (strict,) = cli.sweep("tune", net, *flags, "--json").json
    assert strict["flags"] == []
    assert "demote" not in Path("compiles").read_text()
    run = cli.sweep("tune", net, *flags, "--allow-precision", "--json")
    (answer,) = run.json
    assert answer["flags"] == [coarse]
    assert 0.003 < answer["output_error"] < 0.01
    assert re.search(r"LOWER PRECISION, with errors up to 0\.00\d", run.stderr)
    assert cli.sweep(run.folder / "tuned.toml", "--iree-build=build", *QUICK).result["verified"]


def test_ctrl_c_keeps_the_best_so_far_and_a_resume_goes_on(cli, net):
    flags = rigged.flags("--slow", "--stall", "--shave", recipe=["--halve"])
    run = cli.start("tune", net, *flags, "--save=best.toml", "--json")
    run.until("tried", count=3).process.send_signal(signal.SIGINT)
    (answer,) = run.wait(130).json
    assert "--halve" in answer["flags"]
    assert (answer["status"], answer["ratio"]) == ("unconfirmed", None)
    assert "NOT CONFIRMED" in run.stderr
    assert f"ireebench tune --resume {run.folder}" in run.stderr
    assert "--halve" in Path("best.toml").read_text()
    assert "not been confirmed" in Path("best.toml").read_text()

    assert "ireebench tune --resume" in cli("run", "--resume", run.folder, status=2).stderr
    before = list(trials(run))
    Path("compiles.go-on").touch()
    resumed = cli("tune", "--resume", run.folder, "--json", folder=run.folder)
    assert sorted(resumed.json[0]["flags"]) == ["--halve", "--shave"]
    assert len(resumed.events("tried")) == len(trials(resumed)) > len(before)
    assert "not been confirmed" not in Path("best.toml").read_text()

    sweeps = set(run.folder.glob("sweeps/*"))
    assert cli("tune", "--resume", run.folder, "--json").json == resumed.json
    assert set(run.folder.glob("sweeps/*")) == sweeps


def test_a_resume_that_is_cut_short_loses_nothing_of_the_searches_that_it_did_not_reach(cli, net):
    flags = rigged.flags("--shave", "--stall", recipe=["--halve"])
    run = cli.sweep("tune", net, rigged.model("other", 4), *flags, "--budget=1ms", "--json")
    resumed = cli.spawn("tune", "--resume", run.folder, "--budget=5m", "--json", folder=run.folder)
    compiles = len(run.events("standing", stage="compiling"))
    resumed.until("standing", count=compiles + 2, stage="compiling").process.terminate()
    first, second = resumed.wait(143).json
    assert "--halve" in first["flags"]
    assert second == run.json[1]


def test_a_resume_forgets_what_it_knew_of_a_model_that_has_changed(cli, net):
    run = cli.sweep("tune", net, *rigged.flags("--halve"), "--json")
    Path(net).write_text(Path(net).read_text().replace("standin_0_1000_0_0", "standin_0_700_0_0"))
    (answer,) = cli("tune", "--resume", run.folder, "--json").json
    assert (run.json[0]["status"], answer["status"]) == ("faster", "default")


def test_a_budget_that_is_too_short_still_tries_a_recipe_and_can_be_added_to(cli, net):
    flags = rigged.flags("--same", "--idle", "--slow", recipe=["--halve"])
    run = cli.sweep("tune", net, *flags, "--budget=1ms", "--json")
    assert run.json[0]["flags"] == ["--halve"]
    assert "To search further" in run.stderr
    assert len(list(run.folder.glob("sweeps/race*"))) == 2
    further = cli("tune", "--resume", run.folder, "--budget=5m", "--json")
    assert "To search further" not in further.stderr


def test_a_model_whose_default_fails_fails_the_run_and_the_others_are_tuned(cli, net):
    Path("broken.mlir").write_text("func.func @main(%a: tensor<2xf32>) { nonsense }")
    run = cli.sweep("tune", "broken.mlir", net, *rigged.flags("--halve"), "--json", status=1)
    assert [(each["model"], each["status"]) for each in run.json] == [
        ("broken", "failed"),
        ("net", "faster"),
    ]
    Path("kept.toml").write_text("earlier")
    cli.sweep("tune", "broken.mlir", *rigged.flags("--halve"), "--save=kept.toml", status=1)
    assert Path("kept.toml").read_text() == "earlier"


def test_twins_share_a_search_and_each_kind_gets_its_own_winner(lab, cli):
    usual = rigged.tools()
    other = rigged.tools("case $* in *--fluke*) kill -ILL $$;; esac", folder="other")
    twins = [lab.add_phone(tools=usual, pool="pixels").name for _ in range(2)]
    odd = lab.add_phone(phone_with(properties={"ro.product.model": "Odd"}), tools=other).name
    flags = rigged.flags("--halve --run-flag=--fluke", "--slow", "--idle")
    lab.add_phone(tools=usual).kill()
    run = cli.sweep("tune", rigged.model(), *flags, "--json", status=1)
    assert "1 device failed" in run.stderr
    assert {each["device"]: each["flags"] for each in run.json} == {
        twins[0]: ["--halve"],
        twins[1]: ["--halve"],
        odd: [],
    }
    by_twins = [row for row in raced(run) if row["device"] in twins]
    assert {row["device"] for row in by_twins} == set(twins)
    assert len({row["fingerprint"] for row in by_twins}) == len(by_twins)

    chosen = ["--device=pixels", f"--device={odd}", "--iree-build=build"]
    night = cli.sweep("nightly", run.folder / "tuned.toml", *chosen, *QUICK)
    flags_of = {
        each["pool"] or each["device"]: each["built_with"]["flags"] for each in night.results
    }
    assert {slot: "--halve" in own for slot, own in flags_of.items()} == {
        "pixels": True,
        odd: False,
    }


def test_a_twin_that_is_lost_leaves_its_candidates_to_the_other(lab, cli):
    phones = [lab.add_phone(tools=rigged.tools()) for _ in range(2)]
    flags = rigged.flags("--slow", "--idle", "--shave", "--halve")
    run = cli.start("tune", rigged.model(), *flags, "--reconnect=1", "--json")
    run.until("tried")
    phones[1].kill()
    answers = {each["device"]: each for each in run.wait(1).json}
    assert sorted(answers[phones[0].name]["flags"]) == ["--halve", "--shave"]
    assert answers[phones[0].name]["failures"] == []
    assert answers[phones[1].name]["status"] == "failed"


def test_a_terminal_shows_the_best_so_far(cli, net):
    ours, theirs = pty.openpty()
    argv = [
        sys.executable,
        "-m",
        "ireebench_async",
        "tune",
        net,
        *rigged.flags("--halve", "--idle"),
    ]
    env = os.environ | {"TERM": "xterm", "COLUMNS": "150"}
    with subprocess.Popen(argv, stderr=theirs, stdout=subprocess.DEVNULL, env=env) as process:
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError):
            while True:  # until the other end closes
                shown += screen.read(4096)
    assert process.returncode == 0
    assert re.search(rb"net local-task .*about [12]\.\d\dx faster +--halve", shown)


def test_the_real_compiler_tunes_a_dynamic_model_beside_its_peer(cli):
    text = "(float[n,16] x) => (float[n,16] y) { y = MatMul(x, w) }"
    model = onnx_graph(text, w=weights(16, 16))
    flags = ["--runtime=onnxruntime", "--dim=n=2,4", "--budget=1ms", "--min-time=2ms"]
    run = cli.sweep("tune", model, *flags, "--cooldown=0", "--json")
    assert [each["case"].rpartition("/")[2] for each in run.json] == ["n=2", "n=4"]
    for answer in run.json:
        assert answer["verified"]
        assert answer["tried"] >= 2
        (peer,) = answer["peers"]
        assert peer["runtime"] == "onnxruntime"
        assert 0 < peer["ratio"]["low"] <= peer["ratio"]["high"]
    assert "onnxruntime cpu" in run.stderr
    assert json.loads((run.folder / "tuned.json").read_text()) == run.json
    again = cli.sweep(run.folder / "tuned.toml", *QUICK).results
    shown = sorted((each["variant"], each["shape"], each["verified"]) for each in again)
    assert shown == [("tuned", "n=2", True), ("tuned", "n=4", True)]


def test_a_gpu_has_a_search_of_its_own(cli, needs):
    needs(LAVAPIPE)
    flags = ["--driver=vulkan", "--budget=1ms", "--min-time=2ms", "--cooldown=0", "--json"]
    run = cli.sweep("tune", elementwise("f"), *flags)
    (answer,) = run.json
    assert (answer["driver"], answer["verified"]) == ("vulkan", True)
    assert "--iree-opt-level=O3" in trials(run)
    assert cli.sweep(run.folder / "tuned.toml", *QUICK).result["driver"] == "vulkan"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a model"),
        (["ready.vmfb"], "is compiled already"),
        (["f.mlir", "--save=best.txt"], "ends in .toml"),
        (["f.mlir", "--save=devices.toml"], "would replace a file that this command reads"),
        (["f.mlir", "--save=f.mlir/best.toml"], "cannot write in"),
        (["f.mlir", "--space=none.toml"], "none.toml: cannot be read"),
        (["f.mlir", "--no-verify", "--allow-precision"], "needs the output check"),
    ],
)
def test_wrong_usage_is_refused_before_anything_runs(cli, arguments, message):
    elementwise("f")
    Path("ready.vmfb").touch()
    assert message in cli("tune", *arguments, status=2).stderr
    assert not Path("runs").exists()


def test_a_dry_run_lists_what_may_be_tried_and_leaves_out_what_the_user_fixed(cli):
    fixed = ["--compile-flag=--iree-opt-level=O1", "--driver=local-task"]
    (search,) = cli("tune", MATMUL, *fixed, "--dry-run", "--json").json
    everything = " ".join([*search["recipes"], *search["changes"]])
    assert "--iree-opt-data-tiling" in everything
    assert not re.search("opt-level|--driver|demote|cuda", everything)


def test_optimized_runs_and_leaves_out_what_a_users_compiler_lacks(cli):
    result = cli.sweep(MATMUL, "--variant=optimized", *QUICK).result
    assert result["verified"]
    assert set(OPTIMIZED.by_target[0].flags) <= set(result["built_with"]["flags"])
    assert set(OPTIMIZED.by_target[0].run_flags) <= set(result["recipe"]["args"])
    rigged.flags()
    old = cli.sweep(rigged.model(), "--variant=optimized", "--iree-build=build", *QUICK).result
    assert [flag for flag in old["built_with"]["flags"] if "target" not in flag] == [
        "--iree-llvmcpu-stack-allocation-limit=262144"
    ]
