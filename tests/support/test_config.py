from contextlib import suppress
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Struct

from ireebench_async.core.errors import UsageError
from ireebench_async.support.config import convert, parse_toml, table_at


class Entry(Struct):
    name: str
    kind: Literal["adb", "ssh"] = "adb"
    port: int | None = None
    ratio: float = 1.0
    tags: tuple[str, ...] = ()
    env: dict[str, str] | None = None


def parse(text):
    return parse_toml(Path("f.toml"), text, keys=["models"], newest_format=2)


def test_a_known_format_is_taken_out_of_the_document():
    assert parse("format = 2\nmodels = 1") == {"models": 1}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("format = ''", "is no version. Write format = 1."),
        ("format = 3", "format = 3, and this ireebench reads up to 2. Upgrade it."),
        ("modles = 1", "unknown key 'modles'. Did you mean 'models'?"),
        ("\nmodels = \u201ca\u201d", "Use straight quotes in: models = \u201ca\u201d"),
        ("models\u00a0= 1", "Replace the non-breaking spaces in: models\u00a0= 1"),
        ('models = "C:\\models"', "in 'single quotes': models = \"C:\\models\""),
        ("models = bert", "each key may appear once. The line is: models = bert"),
        ("models = [", "(at end of document)."),
    ],
)
def test_a_bad_file_is_named_with_the_fix(text, advice):
    with pytest.raises(UsageError) as raised:
        parse(text)
    assert str(raised.value).startswith("f.toml: ")
    assert str(raised.value).endswith(advice)


def test_what_people_plainly_mean_is_accepted():
    table = {"name": 8, "kind": " SSH ", "port": " 22 ", "tags": "fast", "env": {"N": 4}}
    expected = Entry(name="8", kind="ssh", port=22, tags=("fast",), env={"N": "4"})
    assert convert(table, Entry, "here") == expected


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [
        ("kind", "shh", "kind: unknown value 'shh'. Did you mean 'ssh'?"),
        ("port", "many", "port = 'many': Expected a whole number, got text in quotes."),
        ("name", True, "name = True: Expected text in quotes, got true or false."),
        ("tags", [[]], "tags = [[]]: Expected text in quotes, got a list."),
        ("name", "a\0", "name: holds a NUL character. Remove it."),
        ("ratio", float("inf"), "ratio: inf is not a usable number."),
    ],
)
def test_a_bad_value_is_named_in_plain_words(key, value, complaint):
    with pytest.raises(UsageError) as raised:
        convert({"name": "n", key: value}, Entry, "here")
    assert str(raised.value) == f"here: {complaint}"


def test_a_missing_key_is_asked_for():
    with pytest.raises(UsageError, match=r"^here: add the key 'name'\.$"):
        convert({}, Entry, "here")


def test_only_a_table_is_a_table():
    assert table_at({"a": 1}, "here") == {"a": 1}
    with pytest.raises(UsageError, match=r"expected a table of keys, and found \[1\]"):
        table_at([1], "here")


SCALARS = st.booleans() | st.integers() | st.floats() | st.text("1a. \0", max_size=5)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.just("k"), SCALARS)


@given(st.dictionaries(st.sampled_from(Entry.__struct_fields__), VALUES))
def test_any_table_gives_a_struct_or_a_usage_error(table):
    with suppress(UsageError):
        assert isinstance(convert({"name": "n"} | table, Entry, "here").name, str)
