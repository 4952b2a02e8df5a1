"""Whatever breaks, the sweep ends by itself, keeps what finished, and names what is missing."""

import signal
from collections import Counter
from pathlib import Path

import pytest

from ireebench_async.testbed.install import sh
from tests.helpers import SIMULATED, STAND_IN, assert_left_clean, modules, tools_with, wait_for_tool

FIRST_LAUNCH_HANGS = "[ -e ../../once ] || { touch ../../once; sleep 301; }"


def keys(run):
    return Counter((result["pool"] or result["device"], result["case"]) for result in run.results)


@pytest.mark.parametrize("fault", ["reboot", "cut"])
def test_an_interrupted_launch_is_repeated_when_the_device_returns(lab, cli, fault):
    tools = tools_with(FIRST_LAUNCH_HANGS)
    machines = [lab.add_phone(tools=tools), lab.add_host(tools=tools)]
    run = cli.start(*modules(2), *SIMULATED)
    for machine in machines:
        wait_for_tool(machine, "sleep 301")
        if fault == "reboot":
            machine.reboot()
        else:
            machine.set_link(up=False)
    run.until("device_state", 2, state="lost")
    for machine in machines:
        machine.set_link(up=True)
    assert [(r["status"], len(r["launches"])) for r in run.wait().results] == [("ok", 1)] * 4
    assert_left_clean(lab)


def test_a_restarted_adb_server_and_a_dropped_ssh_connection(lab, cli):
    tools = tools_with(FIRST_LAUNCH_HANGS)
    phone, host = lab.add_phone(tools=tools), lab.add_host(tools=tools)
    run = cli.start(*modules(), *SIMULATED)
    for machine in (phone, host):
        wait_for_tool(machine, "sleep 301")
    lab.adb("kill-server")
    sh(
        "kill",
        "-KILL",
        *Path(f"/proc/{host.init_pid}/task/{host.init_pid}/children").read_text().split(),
    )
    for pid in host.processes():  # sshd's unprivileged child holds the connection too
        parent = Path(f"/proc/{pid}/stat").read_text().split()[3]
        if Path(f"/proc/{parent}/comm").read_text() == "sshd\n" and int(parent) != host.init_pid:
            sh("kill", "-KILL", parent)
            break
    assert [result["status"] for result in run.wait().results] == ["ok", "ok"]
    assert len(run.events("device_state", state="lost")) == 2


def test_a_dead_device_costs_only_its_cases_and_a_resume_finishes_them(lab, cli):
    second_launch_hangs = "echo >>../../n; [ $(wc -l <../../n) != 2 ] || sleep 301"
    dying = lab.add_phone(tools=tools_with(second_launch_hangs))
    lab.add_host(tools=STAND_IN)
    run = cli.start(*modules(3), *SIMULATED, "--reconnect=1")
    wait_for_tool(dying, "sleep 301")
    dying.kill()
    assert Counter((r["device"], r["status"]) for r in run.wait(1).results) == {
        ("host1", "ok"): 3,
        ("phone1", "ok"): 1,
        ("phone1", "failed"): 2,
    }
    assert all(
        result["case"] in run.stdout.partition("Failed")[2]
        for result in run.results
        if result["error"]
    )
    dying.start()
    dying.wait_until_up()
    assert len(cli("run", "--rerun-failed", run.folder, "--json").json) == 2
    assert [result["status"] for result in cli.resume(run).results] == ["ok"] * 6
    assert len(run.events("launched")) == 6


def test_a_case_that_takes_its_device_down_twice_is_set_aside(lab, cli):
    lab.add_phone(
        tools=tools_with(
            """for flag; do
            case $flag in --module=*) grep -q 00007777 "${flag#*=}" && kill -KILL 0;; esac
            done"""
        )
    )
    run = cli.sweep(*modules(prefix="killer", latency_us=7777), *modules(2), *SIMULATED, status=1)
    assert sorted((r["model"], (r["error"] or "ok")[:9]) for r in run.results) == [
        ("killer0", "set aside"),
        ("m0", "ok"),
        ("m1", "ok"),
    ]


MISBEHAVIOUR = {
    "hang": ("setsid sleep 302 & sleep 303", "timed out after"),
    "crash": ("kill -SEGV $$", "killed by SIGSEGV"),
    "oom": ("kill -KILL $$", "out-of-memory"),
    "silent": ("exit 0", "reported no timing"),
    "bytes": ("printf 'bad \\377\\033[2J byte' >&2; exit 1", "status 1: bad \ufffd byte"),
    "nan": (
        """echo '{"name": "BM_f", "real_time": NaN, "time_unit": "ns"}'; exit""",
        "not a number",
    ),
}


def test_misbehaving_tools_fail_their_case_with_its_cause(lab, cli):
    cases = "\n".join(
        f"*--function={name}*) {script};;" for name, (script, _) in MISBEHAVIOUR.items()
    )
    tools = tools_with(f"case $* in\n{cases}\nesac")
    lab.add_phone(tools=tools)
    lab.add_host(tools=tools)
    (module,) = modules()
    Path("s.toml").write_text(
        "".join(
            f'[[models]]\nname = "{n}"\nsource = "{module}"\nrun_flags = "--function={n}"\n'
            for n in [*MISBEHAVIOUR, "fine"]
        )
    )
    run = cli.sweep("s.toml", *SIMULATED, "--timeout=4", status=1)
    assert len(run.results) == 14
    for result in run.results:
        if result["model"] == "fine":
            assert result["status"] == "ok"
        else:
            _, complaint = MISBEHAVIOUR[result["model"]]
            assert complaint in result["error"]
    assert_left_clean(lab)


def test_a_flood_is_stopped_and_stays_out_of_the_journal(lab, cli):
    lab.add_phone(tools=tools_with("cat /dev/zero"))
    run = cli.sweep(*modules(), *SIMULATED, status=1)
    assert "printed more than" in run.result["error"]
    assert (run.folder / "events.jsonl").stat().st_size < 100_000


def test_a_full_controller_disk_stops_cleanly_and_resumes(lab, cli):
    lab.add_phone(tools=STAND_IN)
    disk = lab.root / "disk"
    disk.mkdir()
    sh("mount", "-t", "tmpfs", "-o", "size=64k", "none", disk)
    run = cli(
        *modules(12), *SIMULATED, *cli.devices, "--out", disk / "run", folder=disk / "run", status=1
    )
    assert "No space left" in run.stdout
    assert len(run.results) < 12
    assert_left_clean(lab)
    sh("mount", "-o", "remount,size=9m", disk)
    assert list(keys(cli.resume(run)).values()) == [1] * 12
    sh("umount", disk)


@pytest.mark.parametrize(("name", "status"), [("SIGKILL", -9), ("SIGINT", 130), ("SIGTERM", 143)])
def test_resume_repeats_nothing_but_what_changed(lab, cli, name, status):
    phone = lab.add_phone(
        tools=tools_with("echo >>../../n; [ $(wc -l <../../n) != 3 ] || sleep 301")
    )
    run = cli.start(*modules(4), *SIMULATED)
    wait_for_tool(phone, "sleep 301")
    assert "still writing" in cli("run", "--resume", run.folder, status=2).stderr
    run.process.send_signal(getattr(signal, name))
    kept, changed = run.wait(status).results
    assert (
        name == "SIGKILL" or "2 planned cases not run" in (run.folder / "summary.txt").read_text()
    )
    assert_left_clean(lab)
    for file in ("events.jsonl", "results.jsonl"):
        with (run.folder / file).open("a") as journal:
            journal.write('{"event": "case_fin')
    modules(prefix="new", latency_us=5000)[0].replace(f"{changed['model']}.vmfb")
    results = {result["case"]: result for result in cli.resume(run).results}
    assert list(keys(run).values()) == [1] * 4
    assert len(run.events("launched")) == 5
    assert results[kept["case"]] == kept
    assert results[changed["case"]]["latency_ns"]["median"] > 4e6


def test_twins_share_a_list_and_take_over_a_dead_twins_case(lab, cli):
    tools = tools_with(
        "[ ! -e /data/hang ] || sleep 301; until [ -e /data/go ]; do sleep 0.1; done"
    )
    twins = [lab.add_phone(tools=tools, pool="p") for _ in range(3)]
    (twins[0].root / "data/hang").touch()
    run = cli.start(*modules(8), *SIMULATED, "--reconnect=1")
    for twin in twins:
        wait_for_tool(twin)
    for twin in twins:
        (twin.root / "data/go").touch()
    run.until("case_finished", 7)
    twins[0].kill()
    assert list(keys(run.wait(1)).values()) == [1] * 8
    assert {(result["device"], result["status"]) for result in run.results} == {
        ("phone2", "ok"),
        ("phone3", "ok"),
    }


def test_a_pool_starts_with_what_took_longest(lab, cli, own_cache):
    lab.add_phone(tools=STAND_IN, pool="p")
    models = [*modules(2), *modules(prefix="long", hold_ms=2500)]
    cli.sweep(*models, *SIMULATED)
    assert cli.sweep(*models, *SIMULATED).results[0]["model"] == "long0"


def test_the_recovery_command_is_tried_and_a_dying_device_is_quarantined(lab, cli, tmp_path):
    phone = lab.add_phone(
        tools=tools_with("[ ! -e /data/hang ] || sleep 301"),
        recover=f'echo "$IREEBENCH_DEVICE" >>{tmp_path}/recovered',
    )
    (phone.root / "data/hang").touch()
    for _ in range(3):
        run = cli.start(*modules(), *SIMULATED, "--reconnect=0.3")
        wait_for_tool(phone, "sleep 301")
        phone.kill()
        run.wait(1)
        phone.start()
        phone.wait_until_up()
    assert Path("recovered").read_text().split() == ["phone1"] * 3
    (phone.root / "data/hang").unlink()
    assert "quarantined" in cli.sweep(*modules(), *SIMULATED, status=1).result["error"]
    assert "quarantined" in cli("devices", *cli.devices).stdout
    assert "lifted" in cli("doctor", *cli.devices).stdout
    cli.sweep(*modules(), *SIMULATED)


def test_a_recovery_command_brings_a_device_back(lab, cli):
    phone = lab.add_phone(tools=STAND_IN, attach=False)
    phone.entry["recover"] = ["ip", "link", "set", f"dev{phone.number}", "master", "br0"]
    phone.set_link(up=False)
    assert cli.sweep(*modules(), *SIMULATED).result["status"] == "ok"


def test_a_budget_ends_the_sweep(lab, cli):
    lab.add_phone(tools=STAND_IN)
    run = cli.sweep(*modules(2, hold_ms=200_000), *SIMULATED, "--budget=2", status=1)
    assert "Nothing was measured; 2 cases not run." in run.stdout
    assert [(result["status"], result["cause"]) for result in run.results] == [
        ("skipped", "budget")
    ] * 2
    assert_left_clean(lab)
