"""Phones that only another workstation's adb server knows."""

import json
import os
import tomllib
from pathlib import Path

import pytest

from ireebench_async.testbed.install import sh
from tests.helpers import (
    MATMUL,
    QUICK,
    SIMULATED,
    STAND_IN,
    modules,
    only_the_program_logs_in,
    phone_with,
    tools_with,
    wait_for_tool,
)
from tests.traces import trace_bytes


def adb_on(lab, host, *arguments):
    login = ["-i", lab.root / "id", f"-oUserKnownHostsFile={lab.root}/known_hosts"]
    return sh("ssh", *login, f"lab@{host.address}", "ADB_MDNS=0 adb", *arguments, "2>/dev/null")


def phone_of_model(model):
    return phone_with(properties={"ro.product.model": model})


@pytest.mark.parametrize("by_program", [False, True])
def test_a_phone_behind_a_gateway_is_discovered_benchmarked_and_traced(
    lab, cli, monkeypatch, by_program
):
    if by_program:
        only_the_program_logs_in(monkeypatch)
    gateway = lab.add_host(gateway=True)
    Path("devices.toml").write_text(lab.devices_file().read_text())  # only the gateway is listed
    serial = lab.add_phone(attach=False).entry["serial"]
    adb_on(lab, gateway, "connect", serial)

    flags = ["--all-devices", "--trace", "--pin-cpu-freq", "--out=run", "--json"]
    (result,) = cli(MATMUL, *QUICK, *flags).json

    assert result["device"] == f"host1:{serial}"
    assert result["verified"] is True
    assert result["pinned"] is True
    assert b"matmul_dispatch_0" in trace_bytes(Path("run", result["trace"]))
    assert serial not in lab.adb("devices")
    assert adb_on(lab, gateway, "forward", "--list").strip() == ""


def test_thirty_phones_share_one_connection(lab, cli):
    gateway = lab.add_host(gateway=True, sshd="MaxSessions 2")
    for _ in range(30):
        lab.add_phone(attach=False, via="host1", tools=STAND_IN)
    run = cli.sweep(*modules(hold_ms=500), *SIMULATED)
    assert [result["status"] for result in run.results] == ["ok"] * 30
    assert Path(f"{gateway.root}.log").read_text().count("Accepted publickey") == 1


def test_losing_a_workstation_costs_only_its_phones(lab, cli):
    gateway = lab.add_host(gateway=True)
    behind = lab.add_phone(attach=False, via="host1", tools=tools_with("sleep 301"))
    lab.add_phone(tools=STAND_IN)
    run = cli.start(*modules(), *SIMULATED, "--reconnect=1")
    wait_for_tool(behind, "sleep 301")
    gateway.kill()
    errors = {result["device"]: result["error"] for result in run.wait(1).results}
    assert "workstation host1" in errors["phone1"]
    assert errors["phone2"] is None


def test_init_names_and_pools_phones_and_keeps_comments(lab, cli):
    lab.add_phone()
    lab.add_phone()
    lab.add_phone(phone_of_model("Pixel 8 Pro"))
    rack = lab.add_host()
    far = lab.add_phone(phone_of_model("Far"), attach=False)
    adb_on(lab, rack, "connect", far.entry["serial"])
    by_hand = (
        "# my lab\n"
        "[defaults.ssh]\n"
        f'identity_file = "{lab.root}/id"  # shared\n'
        f'known_hosts = "{lab.root}/known_hosts"\n'
        "# the end\n"
    )
    Path("devices.toml").write_text(by_hand)

    command = ["devices", "--init", "--pool-twins", "--gateway", f"lab@{rack.address}", "--json"]
    assert [device["state"] for device in cli(*command).json] == ["ready"] * 4

    text = Path("devices.toml").read_text()
    assert text.startswith(by_hand)
    devices = tomllib.loads(text)["devices"]
    workstation = devices["far"]["via"]
    assert devices[workstation]["gateway"]
    assert devices["lab-phone"]["pool"] == "lab-phone"
    assert devices["lab-phone-2"]["pool"] == "lab-phone"
    assert "pool" not in devices["pixel-8-pro"]

    assert "already lists" in cli(*command).stderr
    assert Path("devices.toml").read_text() == text


@pytest.mark.parametrize("has_adb", [True, False])
def test_a_file_goes_to_a_workstation_once_for_all_its_phones(lab, cli, has_adb):
    gateway = lab.add_host(gateway=True)
    adb_on(lab, gateway, "start-server")
    if not has_adb:
        gateway.entry["env"] = {"PATH": "/nowhere"}
    for _ in range(4):
        lab.add_phone(attach=False, via="host1", tools=STAND_IN)
    Path("large.irpa").write_bytes(os.urandom(4_000_000))

    def bytes_from_the_controller():
        (link,) = json.loads(sh("ip", "-json", "-stats", "link", "show", "br0"))
        return link["stats64"]["tx"]["bytes"]

    before = bytes_from_the_controller()
    run = cli.sweep(*modules(), *SIMULATED, "--parameters=large.irpa")
    assert [result["status"] for result in run.results] == ["ok"] * 4
    assert (bytes_from_the_controller() - before) // 4_000_000 == (1 if has_adb else 4)
    assert not list(gateway.root.glob(".cache/ireebench-relay/*"))
