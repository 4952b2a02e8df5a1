from pathlib import Path
from types import SimpleNamespace

import pytest

from ireebench_async.core.errors import DeviceError, UsageError
from ireebench_async.device.inventory import load_inventory, parse_inventory
from ireebench_async.device.selection import Choice, choose_devices
from ireebench_async.transport.connections import Connections

LAB = """
[devices.pixel8]
serial = "S8"
pool = "pixels"
tags = ["phone"]
[devices."box[1]"]
host = "box"
[devices.rack]
host = "rack"
gateway = true
"""


class AdbServer:
    def __init__(self, serials):
        self._serials = serials

    async def attached(self):
        if self._serials is None:
            raise DeviceError("it is down")
        return [SimpleNamespace(serial=serial) for serial in self._serials]


@pytest.fixture(autouse=True)
def attached(monkeypatch):
    """The serials on each adb server, by workstation. None is a server that is down."""
    serials = {None: ["S8", "S9"], "rack": ["R1"], "box[1]": ["B1"]}
    monkeypatch.setattr(Connections, "adb_server", lambda _, via: AdbServer(serials[via]))
    return serials


async def chosen(text=LAB, warn=pytest.fail, **choice):
    inventory = parse_inventory(Path("d.toml"), text)
    return [device.name for device in await choose_devices(inventory, Choice(**choice), warn)]


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ({}, ["pixel8", "box[1]"]),
        ({"everything": True}, ["pixel8", "box[1]", "S9", "rack:R1"]),
        ({"patterns": ("pix*",)}, ["pixel8"]),
        ({"patterns": ("S8",)}, ["pixel8"]),
        ({"patterns": ("pixels",)}, ["pixel8"]),
        ({"patterns": ("box[1]",), "tags": ("phone",)}, ["pixel8", "box[1]"]),
        ({"patterns": ("R1",)}, ["rack:R1"]),
        ({"patterns": ("local",)}, ["local"]),
    ],
)
async def test_devices_are_chosen_by_name_serial_pool_or_tag(choice, names):
    assert await chosen(**choice) == names


async def test_an_empty_file_does_not_mean_this_machine():
    with pytest.raises(UsageError, match="lists no device"):
        await chosen("")
    assert await chosen("", patterns=("local",)) == ["local"]


@pytest.mark.parametrize(("serial", "name"), [("S8", "pixel8"), ("S9", "S9")])
async def test_android_serial_chooses_when_nothing_else_does(serial, name, monkeypatch):
    monkeypatch.setenv("ANDROID_SERIAL", serial)
    assert await chosen() == [name]
    assert await chosen(patterns=("box*",)) == ["box[1]"]


async def test_a_workstation_can_be_closed_to_discovery():
    assert "rack:R1" not in await chosen(LAB + "discover = false", everything=True)


async def test_a_server_that_is_down_costs_only_its_own_phones(attached):
    attached["rack"] = None
    warnings = []
    assert await chosen(warn=warnings.append, everything=True) == ["pixel8", "box[1]", "S9"]
    assert warnings == ["not looking for phones on rack: it is down"]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"patterns": ("pixle8",)}, "none attached. Did you mean 'pixel8'"),
        ({"patterns": ("rack",)}, "marks it as a gateway"),
        ({"tags": ("phoen",)}, "no device in d.toml has it. Did you mean 'phone'"),
    ],
)
async def test_a_choice_of_nothing_is_refused(choice, message):
    with pytest.raises(UsageError, match=message):
        await chosen(**choice)


@pytest.mark.parametrize("choice", [Choice(patterns=("pixel8",)), Choice(tags=("phone",))])
async def test_without_a_devices_file_the_refusal_says_so(choice, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    with pytest.raises(UsageError, match=r"this folder has no devices\.toml"):
        await choose_devices(load_inventory(None), choice, print)
