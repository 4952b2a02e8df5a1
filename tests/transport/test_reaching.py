"""Finding and logging in to devices, the ways that adb and ssh users expect."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ireebench_async.testbed.devices import free_port, wait_until
from ireebench_async.transport.adb import explain_state
from ireebench_async.transport.adb_server import parse_devices
from tests.helpers import SIMULATED, STAND_IN, data_files, modules


def states(cli, *arguments):
    return {each["name"]: each["state"] for each in cli("devices", "--json", *arguments).json}


@data_files("tools/adb-devices/*")
def test_real_device_listings(path):
    text = path.read_text()
    lines = [
        line
        for line in text.splitlines()
        if line.strip() and not re.match(r"\*|List|adb server", line)
    ]
    found = parse_devices(text)
    assert len(found) == len(lines)
    assert all(
        line.startswith(each.serial) and each.serial == each.serial.strip()
        for each, line in zip(found, lines, strict=True)
    )


def test_each_adb_state_comes_with_advice():
    listing = "* daemon started\nA (2)._tcp  device model:Pixel_8\nB\tunauthorized usb:1\nC no permissions; see x\n"
    assert [(d.serial, d.state, d.model) for d in parse_devices(listing)] == [
        ("A (2)._tcp", "device", "Pixel_8"),
        ("B", "unauthorized", None),
        ("C", "no permissions", None),
    ]
    assert "accept the USB debugging prompt" in explain_state(
        "device unauthorized.\nThis adb server's ..."
    )


def test_the_adb_server_is_started_and_network_phones_are_connected(lab, cli, monkeypatch):
    lab.add_phone(attach=False)
    assert states(cli, *cli.devices) == {"phone1": "ready"}
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", "1")
    monkeypatch.setenv("ADB_SERVER_SOCKET", f"tcp:127.0.0.1:{lab.adb_port}")
    assert states(cli, *cli.devices) == {"phone1": "ready"}


def test_android_serial_chooses_the_phone(lab, cli, monkeypatch):
    _, second = lab.add_phone(), lab.add_phone()
    Path("devices.toml").write_text(
        f'[defaults.adb]\ntools = "{STAND_IN}"\n[devices.local]\ntransport = "local"\n'
    )
    monkeypatch.setenv("ANDROID_SERIAL", second.entry["serial"])
    assert [each["device"] for each in cli(*modules(), *SIMULATED, "--json").json] == [
        second.entry["serial"]
    ]


def test_absent_devices_say_what_to_do(lab, cli):
    Path("devices.toml").write_text(
        f'[devices.usb]\nserial = "GONE"\n[devices.box]\nhost = "127.0.0.1"\nport = {free_port()}\n'
    )
    found = states(cli)
    assert "Check the cable" in found["usb"] and "Connection refused" in found["box"]


def test_an_unknown_host_key_is_refused_with_a_command_that_fixes_it(lab, cli, tmp_path):
    lab.add_host(known_hosts=str(tmp_path / "no hosts yet"))
    program, *arguments = shlex.split(re.search("`(.*)`", states(cli, *cli.devices)["host1"])[1])
    subprocess.run(
        [program, "-oStrictHostKeyChecking=accept-new", *arguments], check=True, capture_output=True
    )
    assert states(cli, *cli.devices) == {"host1": "ready"}


def test_an_alias_with_a_jump_host_and_a_key_in_the_agent(lab, cli, tmp_path, monkeypatch):
    jump = lab.add_host()
    inner = lab.add_host(sshd=f"AllowUsers lab@{jump.address}")
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/config").write_text(
        f"Host gpu7\n HostName {inner.address}\n ProxyJump door\nHost door\n HostName {jump.address}\n"
        f"Host *\n User lab\n UserKnownHostsFile {lab.root}/known_hosts\n"
    )
    Path("devices.toml").write_text('[devices.gpu7]\nhost = "gpu7"\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSH_AUTH_SOCK", socket := str(lab.root / "agent"))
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
    entry = host.entry
    table = "".join(f'{key} = "{value}"\n' for key, value in entry.items())
    Path("devices.toml").write_text("".join(f"[devices.h{n}]\n{table}" for n in range(6)))
    assert set(states(cli).values()) == {"ready"}
    assert "MaxStartups" in Path(f"{host.root}.log").read_text()


@pytest.mark.parametrize(
    "greeting", ["echo welcome; export BENCHMARK_FILTER=none LC_ALL=de_DE; umask 777; cd /"]
)
def test_start_up_files_do_not_reach_a_real_measurement(lab, cli, greeting):
    from tests.helpers import MATMUL, QUICK

    (lab.add_host().root / ".bashrc").write_text(greeting)
    assert cli.sweep(MATMUL, *QUICK).result["verified"] is True
