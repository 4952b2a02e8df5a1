"""`devices --init`, with the search for phones replaced by a list."""

import tomllib
from pathlib import Path

import pytest
from msgspec.structs import replace

from ireebench_async.core.device import Device
from ireebench_async.workflow import init_devices
from ireebench_async.workflow.inspect_devices import Inspection
from tests.samples import PHONE_CPU, profile

FILE = Path("lab.toml")
PIXEL = profile(model="Pixel 8")


@pytest.fixture(autouse=True)
def attached(monkeypatch):
    """Profiles by serial. A phone that does not answer has None."""
    phones = {}

    async def unlisted_phones(inventory, warn):
        listed = {device.serial for device in inventory.devices}
        serials = [serial for serial in phones if serial not in listed]
        return [Device(name=serial, transport="adb", serial=serial) for serial in serials]

    async def inspect_devices(devices, *_, **__):
        return [Inspection(device, "its state", phones[device.serial]) for device in devices]

    monkeypatch.setattr(init_devices, "unlisted_phones", unlisted_phones)
    monkeypatch.setattr(init_devices, "inspect_devices", inspect_devices)
    return phones


async def extend(hosts=(), gateways=(), *, pool=False, emit=print):
    return await init_devices.extend_devices_file(FILE, [*hosts], [*gateways], emit, pool=pool)


def listed():
    return tomllib.loads(FILE.read_text())["devices"]


async def test_ssh_machines_are_named_after_their_hosts_and_added_once():
    hosts = ["me@gpu.example:2222", "gpu.other.example", "192.0.2.1", "both.example"]
    gateways = ["rack.example", "both.example"]
    await extend(hosts, gateways)
    assert listed() == {
        "local": {"transport": "local"},
        "gpu": {"transport": "ssh", "host": "gpu.example", "user": "me", "port": 2222},
        "gpu-2": {"transport": "ssh", "host": "gpu.other.example"},
        "host-192-0-2-1": {"transport": "ssh", "host": "192.0.2.1"},
        "both": {"transport": "ssh", "host": "both.example", "discover": True},
        "rack": {"transport": "ssh", "host": "rack.example", "gateway": True},
    }
    assert await extend(hosts, gateways) == "lab.toml already lists everything that was found."


async def test_what_the_author_wrote_stays_with_its_line_endings(attached):
    written = b'[devices.mine]  # ours\r\ntransport = "local"\r\n# the end\r\n'
    FILE.write_bytes(written)
    attached["A"] = PIXEL
    assert await extend() == "Wrote lab.toml with 1 new device: pixel-8."
    added = b'\r\n[devices.pixel-8]\r\ntransport = "adb"\r\nserial = "A"\r\n'
    assert FILE.read_bytes() == written + added


async def test_only_phones_of_one_model_and_cpu_share_a_pool(attached):
    other_chip = replace(PIXEL, cpu=replace(PHONE_CPU, name="other"))
    attached.update(A=PIXEL, B=PIXEL, C=other_chip, D=other_chip, E=profile(model="Alone"))
    await extend(pool=True)
    pools = [device.get("pool") for device in listed().values() if "serial" in device]
    assert pools == ["pixel-8", "pixel-8", "pixel-8-2", "pixel-8-2", None]


async def test_a_new_twin_joins_the_pool_that_is_there(attached):
    FILE.write_text('[devices.old]\ntransport = "adb"\nserial = "A"\npool = "ours"\n')
    attached.update(A=PIXEL, B=PIXEL)
    await extend(pool=True)
    assert listed()["pixel-8"]["pool"] == "ours"


async def test_a_phone_that_does_not_answer_is_left_out_with_a_warning(attached):
    attached["A"] = None
    notes = []
    await extend(emit=notes.append)
    assert list(listed()) == ["local"]
    assert [(note.level, note.text) for note in notes] == [("warning", "A is left out: its state")]
