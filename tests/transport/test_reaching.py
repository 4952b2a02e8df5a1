"""Finding and logging in to devices, the ways that adb and ssh users expect."""

import re
import shlex
import subprocess
from pathlib import Path

from ireebench_async.testbed.devices import free_port, wait_until
from tests.helpers import MATMUL, QUICK, SIMULATED, STAND_IN, modules


def states(cli, *arguments):
    devices = cli("devices", "--json", *arguments).json
    return {device["name"]: device["state"] for device in devices}


def test_the_adb_server_is_started_and_network_phones_are_connected(lab, cli, monkeypatch):
    lab.add_phone(attach=False)
    assert states(cli, *cli.devices) == {"phone1": "ready"}
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "1")
    monkeypatch.setenv("ADB_SERVER_SOCKET", f"tcp:127.0.0.1:{lab.adb_port}")
    assert states(cli, *cli.devices) == {"phone1": "ready"}


def test_android_serial_chooses_the_phone(lab, cli, monkeypatch):
    lab.add_phone()
    serial = lab.add_phone().entry["serial"]
    Path("devices.toml").write_text(
        f'[defaults.adb]\ntools = "{STAND_IN}"\n[devices.local]\ntransport = "local"\n'
    )
    monkeypatch.setenv("ANDROID_SERIAL", serial)
    (result,) = cli(*modules(), *SIMULATED, "--json").json
    assert result["device"] == serial


def test_absent_devices_say_what_to_do(lab, cli):
    Path("devices.toml").write_text(
        f'[devices.usb]\nserial = "GONE"\n[devices.box]\nhost = "127.0.0.1"\nport = {free_port()}\n'
    )
    state = states(cli)
    assert "Check the cable" in state["usb"]
    assert "Connection refused" in state["box"]


def test_an_unknown_host_key_is_refused_with_a_command_that_fixes_it(lab, cli, tmp_path):
    lab.add_host(known_hosts=str(tmp_path / "no hosts yet"))
    advice = states(cli, *cli.devices)["host1"]
    program, *arguments = shlex.split(re.search("`(.*)`", advice)[1])
    saying_yes = [program, "-oStrictHostKeyChecking=accept-new", *arguments]
    subprocess.run(saying_yes, check=True, capture_output=True)
    assert states(cli, *cli.devices) == {"host1": "ready"}


def test_an_alias_with_a_jump_host_and_a_key_in_the_agent(lab, cli, tmp_path, monkeypatch):
    jump = lab.add_host()
    inner = lab.add_host(sshd=f"AllowUsers lab@{jump.address}")
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text(
        f"Host gpu7\n HostName {inner.address}\n ProxyJump door\n"
        f"Host door\n HostName {jump.address}\n"
        f"Host *\n User lab\n UserKnownHostsFile {lab.root}/known_hosts\n"
    )
    Path("devices.toml").write_text('[devices.gpu7]\nhost = "gpu7"\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    socket = str(lab.root / "agent")
    monkeypatch.setenv("SSH_AUTH_SOCK", socket)
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(Path(socket).exists, "the agent")
            assert "refused the login" in states(cli)["gpu7"]
            subprocess.run(["ssh-add", "-q", lab.root / "id"], check=True)
            assert states(cli) == {"gpu7": "ready"}
        finally:
            agent.kill()


def test_logins_turned_away_by_max_startups_are_tried_again(lab, cli):
    host = lab.add_host(sshd="MaxStartups 2")
    table = "".join(f'{key} = "{value}"\n' for key, value in host.entry.items())
    Path("devices.toml").write_text("".join(f"[devices.h{n}]\n{table}" for n in range(6)))
    assert set(states(cli).values()) == {"ready"}
    assert "MaxStartups" in Path(f"{host.root}.log").read_text()


def test_start_up_files_do_not_reach_a_real_measurement(lab, cli):
    start_up = "echo welcome; export BENCHMARK_FILTER=none LC_ALL=de_DE; umask 777; cd /"
    (lab.add_host().root / ".bashrc").write_text(start_up)
    assert cli.sweep(MATMUL, *QUICK).result["verified"] is True
