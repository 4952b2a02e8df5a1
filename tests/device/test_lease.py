import signal
from pathlib import Path

from tests.helpers import (
    SIMULATED,
    STAND_IN,
    assert_left_clean,
    lower_limits,
    modules,
    tools_with,
    wait_for_tool,
)

UNTIL_GO = "while [ ! -e /tmp/go ] && [ ! -e /data/go ]; do sleep 0.1; done"


def test_another_user_with_another_workdir_sees_the_holder_and_waits_or_skips(lab, cli):
    host = lab.add_host(tools=tools_with(UNTIL_GO))
    first = cli.start(*modules(), *SIMULATED)
    wait_for_tool(host)
    host.entry |= {"user": "guest", "workdir": "/var/tmp/other", "tools": STAND_IN}
    assert "held by" in cli("devices", "--json", *cli.devices).json[0]["state"]
    skipped = cli.sweep(*modules(), *SIMULATED, "--skip-busy").result
    assert skipped["status"] == "skipped"
    assert "since" in skipped["error"]
    assert cli.sweep(*modules(), *SIMULATED, "--lease-wait=0", status=1).result["cause"] == "busy"
    second = cli.start(*modules(), *SIMULATED).until("device_state", state="waiting")
    (host.root / "tmp/go").touch()
    assert first.wait().result["finished"] <= second.wait().result["started"]


def test_two_entries_for_one_machine_never_measure_together(lab, cli):
    alone = 'mkdir /tmp/busy || exit 9; "$real" "$@"; rmdir /tmp/busy; exit'
    host = lab.add_host(tools=tools_with(alone))
    table = "".join(f'{key} = "{value}"\n' for key, value in host.entry.items())
    Path("devices.toml").write_text(f'[devices.a]\n{table}[devices.b]\nworkdir = "b"\n{table}')
    results = cli(*modules(3, hold_ms=300), *SIMULATED, "--lease-wait=0", "--json").json
    assert [result["status"] for result in results] == ["ok"] * 6


def test_a_paused_holder_loses_the_device_and_its_sample(lab, cli):
    phone = lab.add_phone(tools=tools_with(UNTIL_GO))
    paused = cli.start(*modules(), *SIMULATED, "--pin-cpu-freq")
    wait_for_tool(phone)
    paused.process.send_signal(signal.SIGSTOP)
    look_around = (
        "ps -A -o args >/data/local/tmp/others; "
        "cat /sys/devices/system/cpu/cpufreq/*/scaling_min_freq >/data/local/tmp/seen"
    )
    phone.entry["tools"] = tools_with(look_around, folder="second")
    successor = cli.sweep(*modules(prefix="other"), *SIMULATED)
    assert "cleaning up after a sweep" in successor.stderr
    assert "sleep 0.1" not in (phone.root / "data/local/tmp/others").read_text()
    assert set((phone.root / "data/local/tmp/seen").read_text().split()) == {"300000"}
    (phone.root / "data/go").touch()
    paused.process.send_signal(signal.SIGCONT)
    assert paused.wait().result["status"] == "ok"
    (launched,) = paused.events("launched")
    assert launched["time"] > successor.result["finished"]
    assert lower_limits(phone) == {"300000"}
    assert_left_clean(lab)


def test_a_sample_that_ends_after_a_takeover_is_refused(lab, cli):
    take_over = ": >ireebench.lease/hold.2; : >ireebench.lease/free.2"
    once = f"(cd /data/local/tmp; [ -e once ] || {{ touch once; {take_over}; }})"
    lab.add_phone(tools=tools_with(once))
    run = cli.sweep(*modules(), *SIMULATED)
    assert "took over its lease" in run.stderr
    assert len(run.events("case_started")) == 2
    assert len(run.result["launches"]) == 1


def test_a_reservation_has_a_note_and_an_expiry(lab, cli):
    lab.add_phone(tools=STAND_IN)
    cli("reserve", *cli.devices, "--device=phone1", "--note", "it's $(mine) \\n", "--for=1h")
    assert "it's $(mine) \\n" in cli.sweep(*modules(), *SIMULATED, "--skip-busy").result["error"]
    own_use = cli.sweep(*modules(), *SIMULATED, "--skip-busy", "--use-reservation")
    assert own_use.result["status"] == "ok"
    cli("reserve", *cli.devices, "--device=phone1", "--release")
    assert cli("devices", "--json", *cli.devices).json[0]["state"] == "ready"
    cli("reserve", *cli.devices, "--device=phone1", "--for=2s")
    assert cli.sweep(*modules(), *SIMULATED).result["status"] == "ok"
