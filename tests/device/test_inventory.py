from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import UsageError
from ireebench_async.device.inventory import load_inventory, parse_inventory
from tests.helpers import REPO

GOOD = '[defaults.ssh]\nuser = "lab"\n[devices.box]\ntransport = "SSH"\nhost = "box"\nport = "2222"\ntags = "a"\ntools = "~/t"\nenv = { N = 1 }\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding):
    Path("devices.toml").write_bytes(GOOD.replace("\n", "\r\n").encode(encoding))
    (box,) = load_inventory(None).devices
    assert (box.transport, box.user, box.port, box.tags, box.env) == (
        "ssh",
        "lab",
        2222,
        ("a",),
        {"N": "1"},
    )
    assert box.tools == str(Path.home() / "t")


def test_paths_are_relative_to_the_file():
    assert (
        parse_inventory(Path("/lab/d.toml"), '[devices.p]\nserial = 123\ntools = "t"')
        .devices[0]
        .tools
        == "/lab/t"
    )


def test_the_shipped_file_and_its_examples_load():
    text = (REPO / "devices.toml").read_text()
    examples = "\n".join(
        line.removeprefix("# ") for line in text[text.index("# [devices.") :].splitlines()
    )
    assert [device.name for device in parse_inventory(Path("d"), text + examples).devices] == [
        "local",
        "pixel8",
        "gpu7",
    ]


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
        ("format = 2", "Upgrade it"),
        ("".join(f'[devices.d{n}]\nserial = "{n}"\n' for n in range(2001)), "the limit is 2,000"),
    ],
    ids=range(11),
)
def test_mistakes_name_the_file_the_key_and_the_fix(text, message):
    with pytest.raises(UsageError, match=f"^d.toml: .*{message}"):
        parse_inventory(Path("d.toml"), text)


@given(
    st.dictionaries(
        st.sampled_from(
            [
                "transport",
                "serial",
                "host",
                "port",
                "tags",
                "env",
                "tools",
                "recover",
                "via",
                "gateway",
            ]
        ),
        st.sampled_from(
            [
                '"adb"',
                '"ssh"',
                '""',
                "1",
                "-1",
                "nan",
                "true",
                "[]",
                "[[1]]",
                "{}",
                "{a=[]}",
                "1979-05-27",
                '"\\u0000"',
            ]
        ),
    )
)
def test_any_table_loads_or_is_a_usage_error(table):
    try:
        assert parse_inventory(
            Path("d"), "[devices.d]\n" + "\n".join(f"{k} = {v}" for k, v in table.items())
        ).devices
    except UsageError as error:
        assert "[devices.d]" in str(error)
