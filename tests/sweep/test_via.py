"""Phones that only another workstation's adb server knows."""

import tomllib
from pathlib import Path

from ireebench_async.testbed.install import sh
from tests.helpers import (
    MATMUL,
    QUICK,
    SIMULATED,
    STAND_IN,
    modules,
    phone_with,
    tools_with,
    wait_for_tool,
)
from tests.traces import trace_bytes


def adb_on(lab, host, *arguments):
    login = [
        "ssh",
        "-i",
        lab.root / "id",
        f"-oUserKnownHostsFile={lab.root}/known_hosts",
        f"lab@{host.address}",
    ]
    return sh(*login, "ADB_MDNS=0 adb", *arguments, "2>/dev/null")


def test_a_phone_behind_a_gateway_is_discovered_benchmarked_and_traced(lab, cli):
    gateway, phone = lab.add_host(gateway=True), lab.add_phone(attach=False)
    adb_on(lab, gateway, "connect", serial := phone.entry["serial"])
    Path("devices.toml").write_text(lab.devices_file().read_text().partition("[devices.phone1]")[0])
    (result,) = cli(
        MATMUL, *QUICK, "--all-devices", "--trace", "--pin-cpu-freq", "--out=run", "--json"
    ).json
    assert (result["device"], result["verified"], result["pinned"]) == (
        f"host1:{serial}",
        True,
        True,
    )
    assert b"matmul_dispatch_0" in trace_bytes(Path("run", result["trace"]))
    assert (
        serial not in lab.adb("devices") and adb_on(lab, gateway, "forward", "--list").strip() == ""
    )


def test_thirty_phones_share_one_connection(lab, cli):
    gateway = lab.add_host(gateway=True, sshd="MaxSessions 2")
    for _ in range(30):
        lab.add_phone(attach=False, via="host1", tools=STAND_IN)
    assert [
        result["status"] for result in cli.sweep(*modules(hold_ms=500), *SIMULATED).results
    ] == ["ok"] * 30
    assert Path(f"{gateway.root}.log").read_text().count("Accepted publickey") == 1


def test_losing_a_workstation_costs_only_its_phones(lab, cli):
    gateway = lab.add_host(gateway=True)
    behind = lab.add_phone(attach=False, via="host1", tools=tools_with("sleep 301"))
    lab.add_phone(tools=STAND_IN)
    run = cli.start(*modules(), *SIMULATED, "--reconnect=1")
    wait_for_tool(behind, "sleep 301")
    gateway.kill()
    errors = {result["device"]: result["error"] for result in run.wait(1).results}
    assert errors["phone2"] is None and "workstation host1" in errors["phone1"]


def test_init_names_and_pools_phones_and_keeps_comments(lab, cli):
    (
        lab.add_phone(),
        lab.add_phone(),
        lab.add_phone(phone_with(properties={"ro.product.model": "Pixel 8 Pro"})),
    )
    rack, far = (
        lab.add_host(),
        lab.add_phone(phone_with(properties={"ro.product.model": "Far"}), attach=False),
    )
    adb_on(lab, rack, "connect", far.entry["serial"])
    mine = f'# my lab\n[defaults.ssh]\nidentity_file = "{lab.root}/id"  # shared\nknown_hosts = "{lab.root}/known_hosts"\n# the end\n'
    Path("devices.toml").write_text(mine)
    command = ["devices", "--init", "--pool-twins", "--gateway", f"lab@{rack.address}", "--json"]
    assert [each["state"] for each in cli(*command).json] == ["ready"] * 4
    text = Path("devices.toml").read_text()
    devices = tomllib.loads(text)["devices"]
    assert text.startswith(mine) and devices[devices["far"]["via"]]["gateway"]
    assert [devices[name].get("pool") for name in ("lab-phone", "lab-phone-2", "pixel-8-pro")] == [
        "lab-phone",
        "lab-phone",
        None,
    ]
    assert "already lists" in cli(*command).stderr and Path("devices.toml").read_text() == text
