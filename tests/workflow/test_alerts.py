"""The life of an alert, through the real command on a stand-in tool."""

import http.server
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import REPO, tools_with, web_server

# In /tmp on the host: `refuse` holds a module's latency, and `stall` a word of the tool's command.
MOODY = """for word; do case $word in --module=*) module=${word#*=};; esac; done
[ ! -e /tmp/refuse ] || ! grep -q "_0*$(cat /tmp/refuse)_" "$module" || exit 1
[ ! -e /tmp/stall ] || case $* in *"$(cat /tmp/stall)"*) touch /tmp/stalled; sleep 301;; esac"""
FLAGS = ["m.vmfb", "--launches=3", "--repetitions=25", "--cooldown=0"]


class Nights:
    def __init__(self, lab, cli):
        self.cli = cli
        self.host = lab.add_host(tools=tools_with(MOODY))
        self._commits = 0

    def start(self, latency_us, *flags, command="nightly"):
        self._commits += 1
        write_module(Path("m.vmfb"), latency_us=latency_us, hold_ms=1, salt=self._commits)
        own = ["--no-trace"] if command == "nightly" else []
        return self.cli.start(command, *FLAGS, *own, f"--commit=c{self._commits}", *flags)

    def __call__(self, latency_us, *flags, status=0, **options):
        return self.start(latency_us, *flags, **options).wait(status)

    def interrupted(self, latency_us, during, number=signal.SIGTERM):
        (self.host.root / "tmp/stall").write_text(during)
        run = self.start(latency_us)
        wait_until((self.host.root / "tmp/stalled").exists, "the tool to stall")
        run.process.send_signal(number)
        run.wait(None)
        (self.host.root / "tmp/stall").unlink()
        return run

    @property
    def alerts(self):
        listed = self.cli("history", "alerts", "--all", "--json").json
        return [(alert["state"], alert["commit"]) for alert in listed]


def verdict(run):
    return json.loads((run.folder / "nightly.json").read_text())


def outcomes(run):
    return [line["outcome"] for line in verdict(run)["suspects"] + verdict(run)["improvements"]]


@pytest.fixture
def night(lab, cli):
    nights = Nights(lab, cli)
    assert "Nothing got slower" not in nights(1000).stdout
    assert "Nothing got slower" in nights(1000).stdout
    return nights


@pytest.mark.parametrize(("plain", "status", "found"), [(1300, 3, ["confirmed"]), (400, 0, [])])
def test_plain_runs_leave_a_nights_baseline_alone(night, plain, status, found):
    for _ in range(3):
        night(plain, command="run")
    assert outcomes(night(max(plain, 1000), status=status)) == found


def test_a_failed_rerun_fails_each_night_until_the_slowdown_is_announced(night):
    (night.host.root / "tmp/refuse").write_text("1000")
    for _ in range(3):
        failed = night(1300, status=1)
    assert "1 suspect could not be checked" in failed.stdout
    assert 'failures="1"' in (failed.folder / "junit.xml").read_text()
    assert night.alerts == [("suspect", "c3")]
    (night.host.root / "tmp/refuse").unlink()
    night(1300, status=3)
    assert night.alerts == [("announced", "c3")]


@pytest.mark.parametrize("command", ["run", "nightly"])
def test_a_resumed_night_is_judged(night, cli, command):
    run = night.interrupted(1300, during="--module")
    assert f"run --resume {run.folder}" in run.stdout
    for _ in range(2):  # the second has nothing left to do, and the same verdict
        assert "1 confirmed slowdown" in cli(command, "--resume", run.folder, status=3).stdout
        assert outcomes(run) == ["confirmed"]
    assert [event["status"] for event in run.events("run_finished")] == [143, 3, 3]
    assert outcomes(night(1300)) == ["known"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_an_alert_stays_new_until_it_has_gone_out(night, number):
    night.interrupted(1300, during="--dispatch_statistics", number=number)
    assert night.alerts == [("confirmed", "c3")]
    posted = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204 if len(posted) > 1 else 500)
            self.end_headers()

    with web_server(None, Hook) as url:
        assert "its alerts stay new" in night(1300, f"--webhook={url}", status=3).stdout
        night(1300, f"--webhook={url}", status=3)
        night(1300, f"--webhook={url}")
    assert [post["headline"] for post in posted] == [
        "1 confirmed slowdown",
        "1 confirmed slowdown",
        "1 case measured; 1 still slower",
    ]
    assert [line["since"] for post in posted for line in post["confirmed"]] == ["c3", "c3"]
    assert night.alerts == [("open", "c3")]


def test_an_open_slowdown_is_named_until_its_fix_is(night, cli):
    night(3000, status=3)
    still = night(3000)
    assert verdict(still)["suspects"][0]["against_history"] == pytest.approx(3, rel=0.05)
    assert "No confirmed slowdown" not in (still.folder / "report.md").read_text()
    assert outcomes(night(2000)) == ["known", "improved"]
    fix = night(1000)
    assert "fixed at c6" in fix.stdout
    assert "step in the history" not in (fix.folder / "report.md").read_text()
    assert outcomes(night(1000)) == []
    changes = cli("history", "changes", "--json").json
    assert [(each["commit"], each["fixed_at"]) for each in changes] == [
        ("c3", "c6"),
        ("c6", None),
        ("c5", None),
    ]
    assert outcomes(night(1150, status=3)) == ["confirmed"]

    folders = sorted(Path().glob("run*"), key=lambda path: int(path.name[3:]))
    cli("history", "import", *folders, "--history=rebuilt.db")
    rebuilt = cli("history", "alerts", "--all", "--json", "--history=rebuilt.db").json
    assert [(each["state"], each["commit"]) for each in rebuilt] == [
        ("open", "c8"),
        ("fixed", "c3"),
    ]


def test_a_night_whose_history_cannot_be_written_does_not_say_that_all_is_well(night):
    with closing(sqlite3.connect("history.db")) as database, database:
        database.execute("ALTER TABLE points RENAME TO elsewhere")
    run = night(3000, status=1)
    assert "Nothing got slower" not in run.stdout
    assert (run.folder / "report.md").read_text().startswith("## history not written")


def test_a_night_without_the_last_good_build_fails_until_it_is_accepted(lab, cli, own_cache):
    night = Nights(lab, cli)
    night(1000)
    shutil.rmtree(own_cache)
    assert "no longer in the cache" in night(1300, status=1).stdout
    night(500, command="run")
    cli("history", "accept", "m")
    assert outcomes(night(1300)) == []


@pytest.mark.slow
def test_the_short_simulation():
    command = [sys.executable, REPO / "benchmarks/nights.py", "--nights=25", "--rate=0.06"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
