"""Nothing that was measured is overwritten by something less."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ireebench_async.record.history import RunRecord, open_history
from ireebench_async.support.files import write_atomically
from ireebench_async.testbed.devices import wait_until
from tests import samples
from tests.helpers import SIMULATED, lines_of, modules, tools_with, web_server


@pytest.fixture
def local(lab):
    """This machine, with a copy of the stand-in tool."""
    with open("devices.toml", "a") as devices:
        devices.write(f'tools = "{tools_with("")}"\n')


def points(cli, *flags):
    return sum(
        len(series["points"]) for series in cli("history", "show", "*", "--json", *flags).json
    )


def test_a_resume_without_its_tools_keeps_what_was_measured(local, cli):
    run = cli.sweep(*modules(2), *SIMULATED)
    measured = run.results
    shutil.rmtree("tools")
    assert cli.resume(run).results == measured
    assert points(cli) == 2


def test_a_changed_case_that_now_fails_keeps_its_number_and_fails_the_resume(local, cli):
    run = cli.sweep(*modules(), *SIMULATED)
    measured = run.results
    Path("m0.vmfb").write_text("broken")
    again = cli.resume(run, status=1)
    assert again.results == measured
    assert "keeps its earlier number" in again.stdout
    assert points(cli) == 1


def without_a_result(journal):
    lines = journal.read_text().splitlines(keepends=True)
    lost = next(line for line in lines if '"case_finished"' in line)
    journal.write_text("".join(lines).replace(lost, lost[:40] + "\0" * 40 + "\n"))


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_text(""), without_a_result, Path.unlink]
)
def test_whole_results_win_over_a_damaged_journal(local, cli, damage):
    run = cli.sweep(*modules(3), *SIMULATED)
    measured = sorted(run.results, key=lambda result: result["case"])
    damage(run.folder / "events.jsonl")
    assert len(cli("export", run.folder).stdout.splitlines()) == 4
    cli("history", "import", run.folder)
    assert points(cli) == 3
    assert sorted(cli.resume(run).results, key=lambda result: result["case"]) == measured


def test_an_import_goes_on_past_a_run_that_cannot_be_read(local, cli):
    for name in "abc":
        cli(*modules(), *SIMULATED, f"--out=runs/{name}")
    os.truncate("runs/b/run.json", 100)
    imported = cli("history", "import", "runs", "--history=new.db", status=2)
    assert "runs/b/run.json: damaged" in imported.stderr
    assert points(cli, "--history=new.db") == 2


def test_the_history_never_replaces_a_number_by_a_failure_or_by_nothing():
    with open_history(Path("h.db")) as history:
        for results in ([samples.result(1000)], [samples.result(status="failed")], []):
            history.add(RunRecord("run", 1, "run", None, "", results, {}))
        (series,) = history.watched_series()
        assert [point.median for point in history.points(series.id)] == [1000]


def in_a_shell(line, **env):
    command = line.replace("ireebench", f"{sys.executable} -m ireebench_async")
    done = subprocess.run(
        ["sh", "-c", command], capture_output=True, text=True, env=os.environ | env
    )
    assert "Traceback" not in done.stderr
    assert "Exception ignored" not in done.stderr
    return done.returncode


def test_an_output_that_is_a_stream_is_added_to(local, cli):
    run = cli.sweep(*modules(), *SIMULATED).folder
    Path("log").write_text("before\n")
    assert in_a_shell(f"ireebench report {run} --markdown /dev/stdout >>log") == 0
    assert in_a_shell(f"ireebench export {run} -o /dev/fd/3 3>>log") == 0
    lines = Path("log").read_text().splitlines()
    assert lines[:2] == ["before", "## 1 case measured"]
    assert "m0/iree" in lines[-1]


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("--jsonl >/dev/full", 1),
        ("--json >/dev/full", 1),
        ("--json >&-", 1),
        (">&-", 0),
        ("2>&-", 0),
        (">/dev/full 2>/dev/full <&-", 0),
    ],
)
def test_a_dead_stream_costs_no_measurement(local, ending, status, unbuffered):
    line = f"ireebench {modules()[0]} {' '.join(SIMULATED)} --out=run {ending}"
    assert in_a_shell(line, PYTHONUNBUFFERED=unbuffered) == status
    assert [result["status"] for result in lines_of(Path("run/results.jsonl"))] == ["ok"]
    assert "1 ok" in Path("run/summary.txt").read_text()


def test_a_closed_terminal_loses_neither_the_summary_nor_the_history(local, cli):
    ours, theirs = os.openpty()
    flags = [*modules(3, hold_ms=300), *SIMULATED, "--out=run"]
    command = [sys.executable, "-m", "ireebench_async", *flags]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    os.read(ours, 1)
    os.close(ours)
    assert process.wait(120) == 0
    assert "3 ok" in Path("run/summary.txt").read_text()
    assert points(cli) == 3


def test_a_replaced_file_keeps_its_mode_and_its_owner():
    path = Path("devices.toml")
    path.chmod(0o600)
    if os.geteuid() == 0:
        os.chown(path, 1234, 1234)
    before = path.stat()
    write_atomically(path, "new")
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )


def test_a_locked_history_says_so_and_ctrl_c_still_writes_the_summary(local, cli):
    cli("history", "changes")
    with closing(sqlite3.connect("history.db")) as database:
        database.execute("BEGIN EXCLUSIVE")
        run = cli.start(*modules(), *SIMULATED)
        wait_until(lambda: "waiting for the history" in run.stderr, "the warning")
        run.process.send_signal(signal.SIGINT)
        assert "not in the history" in run.wait(130).stdout
    assert "1 ok" in (run.folder / "summary.txt").read_text()
    cli.resume(run)
    assert points(cli) == 1


def test_a_corrupt_history_fails_the_run_and_its_advice_works(local, cli):
    Path("history.db").write_bytes(b"SQLite format 3\0" + bytes(range(256)) * 40)
    run = cli(*modules(), *SIMULATED, "--out=runs/my run", status=1)
    assert "history not written" in run.stdout
    assert "--resume 'runs/my run'" in run.stdout
    assert in_a_shell("; ".join(run.stdout.split("`")[1::2])) == 0
    assert points(cli) == 1


SECRETS = ("s3cret-token", "hunter2", "admin:pw", "sig=SIGNED", "hooks/T0K3N")


def test_a_run_folder_is_safe_to_share_and_still_resumes(lab, cli):
    env = {"API_TOKEN": "s3cret-token", "OTHER": "hunter2", "OMP_NUM_THREADS": "2"}
    tools = tools_with('echo "token $API_TOKEN" >&2; [ "$OTHER" = hunter2 ] || exit 9')
    recover = ["sh", "-c", "echo admin:pw; false"]
    host = lab.add_host(tools=tools, env=env, recover=recover)
    modules()
    host.kill()
    with web_server(Path.cwd()) as url:
        sources = [f"{url}/m0.vmfb?sig=SIGNED", f"{url}/gone.vmfb?sig=SIGNED"]
        flags = [*SIMULATED, "--reconnect=0.1", f"--webhook={url}/hooks/T0K3N"]
        run = cli.sweep("nightly", *sources, *flags, status=1)
        host.start()
        host.wait_until_up()
        cli.resume(run, status=1)
    assert sorted(result["status"] for result in run.results) == ["failed", "ok"]
    for path in filter(Path.is_file, run.folder.rglob("*")):
        if path.stat().st_mode & 0o077:
            assert not [secret for secret in SECRETS if secret in path.read_text()], path
    (device,) = json.loads((run.folder / "run.json").read_text())["devices"]
    assert device["env"].keys() == env.keys()
    assert device["env"]["OMP_NUM_THREADS"] == "2"

    (run.folder / ".private.json").unlink()
    assert "its secrets are in" in cli("run", "--resume", run.folder, status=2).stderr
    cli("report", run.folder)
    cli("replay", run.folder, "m0", *cli.devices)
