import json
import shutil
import signal
from pathlib import Path

from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import write
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import (
    QUICK,
    SIMULATED,
    STAND_IN,
    elementwise,
    modules,
    tools_with,
    wait_for_tool,
)
from tests.small_models import onnx_model
from tests.traces import trace_bytes

GATED = "while [ -e /data/closed ]; do sleep 0.1; done"
IS_M1 = 'for a; do case $a in --module=*) m=${a#*=};; esac; done && grep -q _00_000001 "$m"'


def submit(cli, server, *arguments):
    return cli.start("lab", "submit", server.flag, "--wait", *arguments)


def assert_each_once(run, count):
    assert [result["status"] for result in run.results] == ["ok"] * count
    assert (
        len({result["case"] for result in run.results}) == len(run.events("case_finished")) == count
    )


def test_two_submissions_survive_a_killed_worker(cli, server, workstation):
    tools = tools_with(GATED)
    (doomed, doomed_phones), (_, others) = (
        workstation(*names, tools=tools, pool="p") for names in (("a1", "a2"), ("b1", "b2"))
    )
    for phone in doomed_phones + others:
        (phone.root / "data/closed").touch()
    runs = [submit(cli, server, *modules(10, prefix=prefix), *SIMULATED) for prefix in ("x", "y")]
    for phone in doomed_phones:
        wait_for_tool(phone)
    doomed.process.kill()
    for phone in others:
        (phone.root / "data/closed").unlink()
    for run in runs:
        assert_each_once(run.wait(), 10)
        assert {result["device"] for result in run.results} <= {"b1", "b2"}


def test_a_paused_workers_late_answer_is_not_recorded(cli, server, workstation):
    tools = tools_with(GATED)
    paused, (phone,) = workstation("a", tools=tools, pool="p")
    (phone.root / "data/closed").touch()
    run = submit(cli, server, *modules(2), *SIMULATED)
    wait_for_tool(phone)
    paused.process.send_signal(signal.SIGSTOP)
    (phone.root / "data/closed").unlink()
    workstation("b", tools=tools, pool="p")
    run.wait()
    paused.process.send_signal(signal.SIGCONT)
    job = json.loads((run.folder / "run.json").read_text())["id"]
    again = cli("lab", "wait", job, server.flag, "--out=again", folder=Path("again"))
    assert_each_once(again, 2)
    assert again.results == run.results and {result["device"] for result in run.results} == {"b"}


def test_a_person_overtakes_the_nightly_and_a_server_restart_loses_nothing(
    cli, server, workstation
):
    _, (phone,) = workstation("a", tools=tools_with(GATED))
    (phone.root / "data/closed").touch()
    night = submit(
        cli, server, *modules(12, prefix="night", hold_ms=700), *SIMULATED, "--priority=nightly"
    )
    wait_for_tool(phone)
    person = submit(cli, server, *modules(3, hold_ms=700), *SIMULATED)
    wait_until(lambda: "queued" in person.stderr, "the submission")
    status = cli("lab", "status", server.flag, "--json").json
    assert "held by" in status["devices"][0]["state"] and sorted(
        job["priority"] for job in status["jobs"]
    ) == [
        "nightly",
        "person",
    ]
    (phone.root / "data/closed").unlink()
    last = max(result["started"] for result in person.wait().results)
    server.kill()
    server.start()
    assert_each_once(night.wait(), 12)
    # Served in the order of arrival, the nightly would be at its sixth case or later by then.
    assert sum(result["started"] < last for result in night.results) <= 4


def test_a_job_outlives_its_submitter_and_files_travel_through_the_store(cli, server, workstation):
    workstation("a")
    job = cli(
        "lab",
        "submit",
        server.flag,
        model := onnx_model(),
        *QUICK,
        "--trace",
        f"--store=file://{Path.cwd()}/store",
    ).stdout.strip()
    model.unlink()
    run = cli("lab", "wait", job, server.flag, "--out=run", folder=Path("run"))
    assert run.result["verified"] and b"_dispatch_0" in trace_bytes(
        run.folder / run.result["trace"]
    )


def test_cancelling_frees_the_device_and_an_unserved_device_fails_its_cases(
    cli, server, workstation
):
    worker, (phone,) = workstation("a", tools=tools_with(GATED))
    (phone.root / "data/closed").touch()
    job = cli("lab", "submit", server.flag, *modules(3), *SIMULATED).stdout.strip()
    wait_for_tool(phone)
    cli("lab", "cancel", job, server.flag)
    wait_until(lambda: not phone.processes(), "the launch to end")
    assert "canceled" in cli("lab", "wait", job, server.flag, status=1).stdout
    workstation("other", tools=STAND_IN)
    run = submit(cli, server, *modules(5), *SIMULATED, "--device=a", "--worker-wait=2")
    wait_for_tool(phone)
    worker.process.terminate()
    worker.wait(143)
    assert ["no worker has served it" in result["error"] for result in run.wait(1).results] == [
        True
    ] * 5


def test_a_scheduled_nightly_confirms_a_slowdown(cli, server, workstation):
    workstation("a", tools=STAND_IN)
    for night, latency in enumerate((1000, 1500), 1):
        cli(
            "lab",
            "schedule",
            server.flag,
            write_module(Path("m.vmfb"), latency_us=latency),
            "--launches=3",
            "--store=store",
            "--now",
        )
        wait_until(
            lambda night=night: len(list(Path("store").glob("reports/*/junit.xml"))) == night,
            "the night's reports",
            120,
        )
    assert [
        path.read_text().splitlines()[0]
        for path in sorted(Path("store").glob("reports/*/report.md"))
    ] == [
        "## No confirmed slowdown",
        "## 1 confirmed slowdown",
    ]
    assert [
        each["name"] for each in cli("lab", "status", server.flag, "--json").json["schedules"]
    ] == ["nightly"]
    cli("lab", "schedule", server.flag, "--delete")
    assert "Temporal says" in cli("lab", "cancel", "nothing", server.flag, status=2).stderr


def test_a_budget_ends_a_job_that_nobody_follows_and_a_resume_finishes_it(cli, server, workstation):
    _, (phone,) = workstation("a", tools=tools_with(f"if {IS_M1}; then {GATED}; fi"))
    (phone.root / "data/closed").touch()
    job = cli("lab", "submit", server.flag, *modules(2), *SIMULATED, "--budget=10").stdout.strip()
    wait_until(
        lambda: not cli("lab", "status", server.flag, "--json").json["jobs"], "the budget to end"
    )
    run = cli("lab", "wait", job, server.flag, "--out=run", folder=Path("run"))
    causes = {result["model"]: result["cause"] for result in run.results}
    assert causes["m1"] == "budget" and "lab submit --resume run" in run.stdout
    assert "ireebench lab submit" in cli("run", "--resume=run", status=2).stderr
    kept = [result for result in run.results if result["status"] == "ok"]
    (phone.root / "data/closed").unlink()
    for _ in range(2):
        cli("lab", "submit", server.flag, "--resume=run")
        assert [result["status"] for result in run.results] == ["ok"] * 2 and run.results[
            : len(kept)
        ] == kept
        assert sum(event["result"]["status"] == "ok" for event in run.events("case_finished")) == 2


def test_a_dry_run_measures_nothing_and_failures_can_be_queued_again(cli, server, workstation):
    _, (phone,) = workstation(
        "a", tools=tools_with(f"if {IS_M1} && [ ! -e /data/mended ]; then exit 1; fi")
    )
    plan = cli(
        "lab",
        "submit",
        server.flag,
        *modules(2),
        "--dry-run",
        "--cores=big",
        "--cores=60",
        "--json",
    ).json
    assert [(row["device"], bool(row["skip"])) for row in plan] == [("a", False), ("a", True)] * 2
    assert not list(phone.root.rglob("*.vmfb"))
    unshared = cli("lab", "submit", server.flag, *modules(), "--store=memory://mine", status=2)
    assert "at-a cannot read the job" in unshared.stderr and "the same --store" in unshared.stderr
    first = submit(cli, server, *modules(2), *SIMULATED).wait(1)
    (phone.root / "data/mended").touch()
    again = submit(cli, server, "--rerun-failed", first.folder).wait()
    assert (again.result["model"], again.result["status"]) == ("m1", "ok")


def test_the_submitters_own_compiler_travels_to_the_worker(cli, server, workstation, tmp_path):
    workstation("a")
    write(Path("build/lib/libIREECompiler.so.1"), "mine")
    script = f'#!/bin/sh\ncat "${{LD_LIBRARY_PATH%%:*}}"/* >{tmp_path}/used\nexec {compiler_folder()}/iree-compile "$@"\n'
    write(Path("build/tools/iree-compile"), script, 0o755)
    job = cli(
        "lab", "submit", server.flag, elementwise("f"), "--iree-build=build", *QUICK
    ).stdout.strip()
    shutil.rmtree("build")
    assert cli("lab", "wait", job, server.flag, "--out=run", folder=Path("run")).result["verified"]
    assert Path("used").read_text() == "mine"


def test_a_missing_model_is_refused_before_the_server_is_asked(cli):
    assert (
        "does not exist"
        in cli("lab", "submit", "--server=127.0.0.1:1", "missing.onnx", status=2).stderr
    )
