from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.device.inventory import load_inventory, parse_inventory
from tests.helpers import REPO

GOOD = """
[defaults.ssh]
user = "lab"
[devices.box]
transport = "SSH"
host = "box"
port = "2222"
tags = "a"
tools = "~/t"
env = { N = 1 }
"""


def parse(text):
    return parse_inventory(Path("/lab/d.toml"), text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_load_as_people_save_them(encoding):
    Path("devices.toml").write_bytes(GOOD.replace("\n", "\r\n").encode(encoding))
    (box,) = load_inventory(None).devices
    assert box == Device(
        name="box",
        transport="ssh",
        host="box",
        user="lab",
        port=2222,
        tags=("a",),
        tools=str(Path.home() / "t"),
        env={"N": "1"},
    )


def test_paths_are_relative_to_the_file():
    (phone,) = parse('[devices.p]\nserial = 123\ntools = "t"').devices
    assert phone.tools == "/lab/t"


def test_a_devices_env_adds_to_the_defaults():
    text = '[defaults.ssh]\nenv = {A = "0", B = "0"}\n[devices.h]\nhost = "h"\nenv = {B = "1"}'
    assert parse(text).devices[0].env == {"A": "0", "B": "1"}


def test_shorthands_are_spelt_out():
    (host,) = parse('[devices.h]\nhost = " me@box "\nrecover = "power cycle"').devices
    assert (host.transport, host.user, host.host) == ("ssh", "me", "box")
    assert host.recover == ("sh", "-c", "power cycle")


def test_an_unlisted_phone_gets_the_defaults_but_stays_where_it_was_found():
    inventory = parse('[defaults.adb]\nvia = "rack"\nmin_battery = 50')
    assert inventory.unlisted_phone("S1", None) == Device(
        name="S1", transport="adb", serial="S1", min_battery=50
    )
    assert inventory.unlisted_phone("S1", "desk").name == "desk:S1"


def test_the_shipped_file_and_its_examples_load():
    text = (REPO / "devices.toml").read_text()
    commented = text[text.index("# [devices.") :].splitlines()
    examples = "\n".join(line.removeprefix("# ") for line in commented)
    assert [device.name for device in parse(text + examples).devices] == ["local", "pixel8", "gpu7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[devices.p]\nseral = "1"', r"\[devices.p\]: unknown key 'seral'. Did you mean 'serial'"),
        ('[device.p]\nserial = "1"', "Did you mean 'devices'"),
        ('[devices.p]\ntransport = "abd"', "Did you mean 'adb'"),
        ('[devices.p]\ntransport = "adb"', "add the key 'serial'"),
        (
            '[devices.a]\nserial = "1"\n[devices.b]\nserial = "1"',
            r"duplicate serial '1', also in \[devices.a\]",
        ),
        (
            '[devices.a]\nserial = "1"\nvia = "rak"\n[devices.rack]\nhost = "h"',
            "Did you mean 'rack'",
        ),
        ('[devices.h]\nhost = "h"\nport = "ssh"', "port = 'ssh': Expected a whole number"),
        ('[devices.h]\nhost = "h"\nenv = { "A B" = "1" }', "not a variable's name"),
        ("[devices.h]\nhost = \u201ch\u201d", "straight quotes"),
        ('[devices.h]\nhost = "h:22"', "holds a port"),
        ('[devices.p]\nserial = "1"\nport = 22', "'port' is for transport = \"ssh\""),
        ("format = 2", "Upgrade it"),
        ("".join(f'[devices.d{n}]\nserial = "{n}"\n' for n in range(2001)), "the limit is 2,000"),
    ],
    ids=range(13),
)
def test_mistakes_name_the_file_the_key_and_the_fix(text, message):
    with pytest.raises(UsageError, match=f"^d.toml: .*{message}"):
        parse_inventory(Path("d.toml"), text)


KEYS = ["transport", "serial", "host", "port", "tags", "env", "tools", "recover", "via", "gateway"]
TEXTS = ['"adb"', '"ssh"', '""', '"\\u0000"']
OTHER_VALUES = ["1", "-1", "nan", "true", "[]", "[[1]]", "{}", "{a=[]}", "1979-05-27"]


@given(st.dictionaries(st.sampled_from(KEYS), st.sampled_from(TEXTS + OTHER_VALUES)))
def test_any_table_loads_or_is_a_usage_error(table):
    lines = [f"{key} = {value}" for key, value in table.items()]
    try:
        assert parse("\n".join(["[devices.d]", *lines])).devices
    except UsageError as error:
        assert "[devices.d]" in str(error)
