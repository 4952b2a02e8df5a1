"""`ireebench lab`, with a real server, and workers in processes of their own."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from ireebench_async.artifacts.toolchain import compiler_folder
from ireebench_async.cli import lab as lab_command
from ireebench_async.cli.main import Parser
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.phone import write
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import (
    QUICK,
    SIMULATED,
    STAND_IN,
    Served,
    elementwise,
    modules,
    tools_with,
    wait_for_tool,
    webhook,
)
from tests.small_models import onnx_model
from tests.torch_models import write_multiplying_transformer
from tests.traces import trace_bytes

# For the start of a tool: it waits while its phone's gate is closed.
GATED = "while [ -e /data/closed ]; do sleep 0.1; done"
# True in a launch of the second of `modules()`.
IS_M1 = 'for a; do case $a in --module=*) m=${a#*=};; esac; done && grep -q _00_000001 "$m"'


def close_gate(*phones):
    for phone in phones:
        (phone.root / "data/closed").touch()


def open_gate(*phones):
    for phone in phones:
        (phone.root / "data/closed").unlink()


def submit(cli, server, *arguments):
    """Starts a command that follows the job to its end."""
    return cli.start("lab", "submit", server.flag, "--wait", *arguments)


def submit_and_leave(cli, server, *arguments):
    """Returns the job's id."""
    return cli("lab", "submit", server.flag, *arguments).stdout.strip()


def collect(cli, server, job, status=0):
    return cli("lab", "wait", job, server.flag, "--out=run", folder=Path("run"), status=status)


def status_of(cli, server):
    return cli("lab", "status", server.flag, "--json").json


def column(rows, field):
    return [row[field] for row in rows]


def assert_each_once(run, count):
    assert column(run.results, "status") == ["ok"] * count
    assert len(set(column(run.results, "case"))) == count
    assert len(run.events("case_finished")) == count


def test_two_submissions_survive_a_killed_worker(cli, server, workstation):
    tools = tools_with(GATED)
    doomed, doomed_phones = workstation("a1", "a2", tools=tools, pool="p")
    _, other_phones = workstation("b1", "b2", tools=tools, pool="p")
    close_gate(*doomed_phones, *other_phones)
    runs = [submit(cli, server, *modules(10, prefix=prefix), *SIMULATED) for prefix in ("x", "y")]
    for phone in doomed_phones:
        wait_for_tool(phone)
    doomed.process.kill()
    open_gate(*other_phones)
    for run in runs:
        assert_each_once(run.wait(), 10)
        assert set(column(run.results, "device")) <= {"b1", "b2"}


def test_a_paused_workers_late_answer_is_not_recorded(cli, server, workstation):
    tools = tools_with(GATED)
    paused, (phone,) = workstation("a", tools=tools, pool="p")
    close_gate(phone)
    run = submit(cli, server, *modules(2), *SIMULATED)
    wait_for_tool(phone)
    paused.process.send_signal(signal.SIGSTOP)
    open_gate(phone)
    workstation("b", tools=tools, pool="p")
    run.wait()
    paused.process.send_signal(signal.SIGCONT)

    job = json.loads((run.folder / "run.json").read_text())["id"]
    again = collect(cli, server, job)
    assert_each_once(again, 2)
    assert again.results == run.results
    assert column(run.results, "device") == ["b", "b"]


def test_a_person_overtakes_the_nightly_and_a_server_restart_loses_nothing(
    cli, server, workstation
):
    _, (phone,) = workstation("a", tools=tools_with(GATED))
    close_gate(phone)
    night_modules = modules(12, prefix="night", hold_ms=700)
    night = submit(cli, server, *night_modules, *SIMULATED, "--priority=nightly")
    wait_for_tool(phone)
    person = submit(cli, server, *modules(3, hold_ms=700), *SIMULATED)
    wait_until(lambda: "queued" in person.stderr, "the submission")
    status = status_of(cli, server)
    assert "held by" in status["devices"][0]["state"]
    assert sorted(column(status["jobs"], "priority")) == ["nightly", "person"]

    open_gate(phone)
    persons_last_start = max(column(person.wait().results, "started"))
    server.kill()
    server.start()
    assert_each_once(night.wait(), 12)
    # Served in the order of arrival, the nightly would be at its sixth case or later by then.
    assert sum(result["started"] < persons_last_start for result in night.results) <= 4


def test_groups_that_a_step_hands_back_each_end_once(cli, server, workstation, monkeypatch):
    workstation("a", tools=STAND_IN)
    # The first step is given every group, and has time for only one.
    monkeypatch.setattr("ireebench_async.lab.client._GUESSED_PACE", 1e-9)
    monkeypatch.setattr("ireebench_async.lab.client._LONGEST_STEP_SECONDS", 1e-6)
    parser = Parser()
    lab_command.add_arguments(parser)
    words = ["submit", server.flag, "--store=store", *map(str, modules(3)), *SIMULATED]
    assert lab_command.main(parser.parse_args(words)) == 0
    (job,) = Path("store/jobs").iterdir()
    assert_each_once(collect(cli, server, job.name), 3)
    assert len(list(job.glob("a/log/*"))) > 2  # the plan's entry, and one for each step


def test_a_worker_exports_a_folder_of_a_transformers_model(cli, server, workstation):
    Path("tiny").mkdir()
    write_multiplying_transformer(Path("tiny/config.json"), 2)
    workstation("a")
    result = submit(cli, server, "tiny", *QUICK).wait().result
    assert (result["model"], result["verification"]) == ("tiny", "matches PyTorch")


def test_a_job_outlives_its_submitter_and_files_travel_through_the_store(cli, server, workstation):
    workstation("a")
    model = onnx_model()
    store = f"--store=file://{Path.cwd()}/store"
    job = submit_and_leave(cli, server, model, *QUICK, "--trace", store)
    model.unlink()
    run = collect(cli, server, job)
    assert run.result["verified"]
    assert b"_dispatch_0" in trace_bytes(run.folder / run.result["trace"])


def test_cancelling_frees_the_device_and_an_unserved_device_fails_its_cases(
    cli, server, workstation
):
    worker, (phone,) = workstation("a", tools=tools_with(GATED))
    close_gate(phone)
    job = submit_and_leave(cli, server, *modules(3), *SIMULATED)
    wait_for_tool(phone)
    cli("lab", "cancel", job, server.flag)
    wait_until(lambda: not phone.processes(), "the launch to end")
    assert "canceled" in cli("lab", "wait", job, server.flag, status=1).stdout

    workstation("other", tools=STAND_IN)
    run = submit(cli, server, *modules(5), *SIMULATED, "--device=a", "--worker-wait=2")
    wait_for_tool(phone)
    worker.process.terminate()
    worker.wait(143)
    run.wait(1)
    assert len(run.results) == 5
    for result in run.results:
        assert "no worker has served it" in result["error"]


def test_a_scheduled_nightly_confirms_a_slowdown(cli, server, workstation):
    _, (phone,) = workstation("a", tools=tools_with(GATED))

    def reports(name):
        return sorted(Path("store").glob(f"reports/*/{name}"))

    def run_night(number, latency_us):
        module = write_module(Path("m.vmfb"), latency_us=latency_us)
        cli("lab", "schedule", server.flag, module, "--launches=3", "--store=store", "--now")
        wait_until(lambda: len(reports("junit.xml")) == number, "the night's reports", 120)

    run_night(1, latency_us=1000)
    run_night(2, latency_us=1500)
    headlines = [path.read_text().splitlines()[0] for path in reports("report.md")]
    assert headlines == ["## 1 case measured; 1 not compared", "## 1 confirmed slowdown"]

    # The dashboard runs beside the keeper, and its jobs go through the queue as the nights did.
    keepers_cache = ["env", f"IREEBENCH_CACHE={Path('cache-a').absolute()}"]
    served = Served(cli.spawn("serve", "--port=0", server.flag, prefix=keepers_cache))
    jobs = [served.start(action, alert=1) for action in ("confirm", "rerun")]
    wait_until(lambda: column(served.get("lab")["devices"], "name") == ["a"], "the worker's device")
    texts = [served.ended(job)["findings"][0]["text"] for job in jobs]
    assert re.match(r"slower: \+[45]\d.* latency: 1\.[45]\d+ ms now", " ".join(texts)), texts
    assert len(list(Path("store").glob("jobs/*/job.json"))) >= 7

    close_gate(phone)
    job = served.start("rerun", alert=1)
    wait_for_tool(phone)
    served.http.post(f"/api/jobs/{job}/cancel", json={}).raise_for_status()
    assert served.ended(job)["state"] == "cancelled"
    wait_until(lambda: not status_of(cli, server)["jobs"], "the job to leave the queue")
    wait_until(lambda: not phone.processes(), "the launch to end")

    assert column(status_of(cli, server)["schedules"], "name") == ["nightly"]
    cli("lab", "schedule", server.flag, "--delete")
    assert "Temporal says" in cli("lab", "cancel", "nothing", server.flag, status=2).stderr


def test_a_night_renews_its_schedules_files_and_tells_when_they_have_gone(
    cli, server, workstation, monkeypatch
):
    trigger = ["temporal", "schedule", "trigger", "--schedule-id=nightly"]
    trigger.append(server.flag.replace("--server", "--address"))
    with webhook() as (url, posted):
        monkeypatch.setenv("IREEBENCH_WEBHOOK", url)
        workstation("a", tools=STAND_IN)
        cli("lab", "schedule", server.flag, *modules(), *SIMULATED, "--store=store")
        (template,) = Path("store").glob("jobs/*/job.json")
        files = [template, *Path("store").glob("blobs/*")]
        for file in files:
            os.utime(file, (0, 0))
        subprocess.run(trigger, check=True)
        wait_until(lambda: posted, "the first night", 120)
        assert all(file.stat().st_mtime for file in files)

        template.unlink()
        subprocess.run([*trigger, "--overlap-policy=BufferOne"], check=True)
        wait_until(lambda: posted[1:], "the second night", 120)
    assert [body["status"] for body in posted] == [0, 1]
    assert posted[1]["text"].startswith("The night did not run: the store ")
    cli("lab", "schedule", server.flag, "--delete")


def test_a_budget_ends_a_job_that_nobody_follows_and_a_resume_finishes_it(cli, server, workstation):
    _, (phone,) = workstation("a", tools=tools_with(f"if {IS_M1}; then {GATED}; fi"))
    close_gate(phone)
    job = submit_and_leave(cli, server, *modules(2), *SIMULATED, "--budget=10")
    wait_until(lambda: not status_of(cli, server)["jobs"], "the budget to end")
    run = collect(cli, server, job, status=None)
    causes = {result["model"]: result["cause"] for result in run.results}
    assert causes["m1"] == "budget"
    assert "lab submit --resume run" in run.stdout
    assert "ireebench lab submit" in cli("run", "--resume=run", status=2).stderr

    kept = [result for result in run.results if result["status"] == "ok"]
    # The server may hand out m1 first, and then nothing is measured.
    assert run.process.returncode == (0 if kept else 1)
    open_gate(phone)
    for _ in range(2):  # the second resume has nothing left to do
        cli("lab", "submit", server.flag, "--resume=run")
        assert column(run.results, "status") == ["ok", "ok"]
        assert run.results[: len(kept)] == kept
        journalled = column(run.events("case_finished"), "result")
        assert column(journalled, "status").count("ok") == 2


def test_a_dry_run_measures_nothing_and_failures_can_be_queued_again(cli, server, workstation):
    tools = tools_with(f"if {IS_M1} && [ ! -e /data/mended ]; then exit 1; fi")
    _, (phone,) = workstation("a", tools=tools)
    flags = [server.flag, "--dry-run", "--cores=big", "--cores=60", "--json"]
    plan = cli("lab", "submit", *modules(2), *flags).json
    assert column(plan, "device") == ["a"] * 4
    assert [bool(row["skip"]) for row in plan] == [False, True, False, True]
    assert not list(phone.root.rglob("*.vmfb"))

    unshared = cli("lab", "submit", server.flag, *modules(), "--store=memory://mine", status=2)
    assert "at-a cannot read the job" in unshared.stderr
    assert "the same --store" in unshared.stderr

    first = submit(cli, server, *modules(2), *SIMULATED).wait(1)
    (phone.root / "data/mended").touch()
    again = submit(cli, server, "--rerun-failed", first.folder).wait()
    assert again.result["model"] == "m1"
    assert again.result["status"] == "ok"


def test_the_submitters_own_compiler_travels_to_the_worker(cli, server, workstation, tmp_path):
    workstation("a")
    write(Path("build/lib/libIREECompiler.so.1"), "mine")
    compiler = (
        "#!/bin/sh\n"
        f'cat "${{LD_LIBRARY_PATH%%:*}}"/* >{tmp_path}/used\n'
        f'exec {compiler_folder()}/iree-compile "$@"\n'
    )
    write(Path("build/tools/iree-compile"), compiler, 0o755)
    job = submit_and_leave(cli, server, elementwise("f"), "--iree-build=build", *QUICK)
    shutil.rmtree("build")
    assert collect(cli, server, job).result["verified"]
    assert Path("used").read_text() == "mine"


def test_a_missing_model_is_refused_before_the_server_is_asked(cli):
    refused = cli("lab", "submit", "--server=127.0.0.1:1", "missing.onnx", status=2)
    assert "does not exist" in refused.stderr
