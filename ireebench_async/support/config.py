"""Reading TOML files into structs, with errors that name the file, the key and the fix."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ireebench_async.core.errors import NewerFormat, UsageError, suggest
from ireebench_async.core.limits import MAX_KEY_PARTS, MAX_NUMBER

T = TypeVar("T", bound=msgspec.Struct)
Table = dict[str, Any]
_TYPE_WORDS = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "array": "a list",
    "object": "a table",
    "bool": "true or false",
}
# How msgspec names a type or a key in its errors.
_QUOTED_NAME = re.compile(r"`(?P<name>\w+)(?: \| null)?`")
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+')[ \t]*+"""
_DEEP_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}")
_CURLY_QUOTES = re.compile("[\u201c\u201d\u2018\u2019]")


def parse_toml(path: Path, text: str, keys: Collection[str], newest_format: int) -> Table:
    """The document, without its `format` key. `keys` are the others that it may have."""
    if deep := _DEEP_KEY.search(text):  # tomllib needs memory by the square of a key's parts
        line = text.count("\n", 0, deep.start()) + 1
        raise UsageError(f"{path}: line {line} has a key of over {MAX_KEY_PARTS} dotted parts.")
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hint = _toml_hint(text, str(error))
        raise UsageError(f"{path}: not valid TOML: {error}.{hint}") from None
    version = document.pop("format", 1)
    if not str(version).isdecimal() or not int(version):
        raise UsageError(f"{path}: format = {version!r} is no version. Write format = 1.")
    if int(version) > newest_format:
        raise NewerFormat(f"{path}: format =", int(version), newest_format)
    check_keys(document, keys, str(path))
    return document


def _toml_hint(text: str, error: str) -> str:
    place = re.search(r"\(at line (?P<number>\d+), column \d+\)$", error)
    if not place:
        return ""
    lines = text.split("\n")
    line = lines[int(place["number"]) - 1].strip()[:200]
    if _CURLY_QUOTES.search(line):
        return f" Use straight quotes in: {line}"
    if "\u00a0" in line:
        return f" Replace the non-breaking spaces in: {line}"
    if "\\" in line:
        return f" Put text with backslashes in 'single quotes': {line}"
    return f" Text needs quotes, and each key may appear once. The line is: {line}"


def check_keys(table: Mapping[str, object], keys: Collection[str], where: str) -> None:
    for key in table:
        if key not in keys:
            raise UsageError(f"{where}: unknown key '{key}'. {suggest(key, keys)}")


def table_at(value: object, where: str) -> Table:
    if not isinstance(value, dict):
        raise UsageError(f"{where}: expected a table of keys, and found {value!r:.80}.")
    return value


def _is_huge(value: object) -> bool:
    if isinstance(value, str):
        with suppress(ValueError):
            value = float(value)
    return isinstance(value, int | float) and not abs(value) <= MAX_NUMBER


def _forgive(value: Any, kind: inspect.Type, where: str) -> Any:
    """Accept what people plainly mean: another case, one item for a list, a number for text."""
    if isinstance(value, str) and "\0" in value:
        raise UsageError(f"{where}: holds a NUL character. Remove it.")
    if isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"{where}: {value} is not a usable number.")
    if isinstance(kind, inspect.IntType | inspect.FloatType) and _is_huge(value):
        raise UsageError(f"{where}: that number is too large.")
    match kind:
        case inspect.UnionType():
            return _forgive(value, kind.types[0], where)  # as in `int | None`
        case inspect.LiteralType() if isinstance(value, str):
            word = value.strip().lower()
            if word not in kind.values:
                advice = suggest(word, map(str, kind.values))
                raise UsageError(f"{where}: unknown value '{value}'. {advice}")
            return word
        case inspect.VarTupleType():
            items = value if isinstance(value, list | tuple) else [value]
            return [_forgive(item, kind.item_type, where) for item in items]
        case inspect.DictType() if isinstance(value, dict):
            return {key: _forgive(item, kind.value_type, where) for key, item in value.items()}
        case inspect.StrType() if type(value) is int:  # and not a bool
            return str(value)
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType() if isinstance(value, str):
            return value.strip()
    return value


@cache
def _field_types(struct: type) -> dict[str, inspect.Type]:
    info = inspect.type_info(struct)
    assert isinstance(info, inspect.StructType)
    return {field.name: field.type for field in info.fields}


def convert(table: Table, struct: type[T], where: str) -> T:
    """The table as a struct. Every complaint starts with `where`."""
    types = _field_types(struct)
    check_keys(table, types, where)
    values = {key: _forgive(value, types[key], f"{where}: {key}") for key, value in table.items()}
    try:
        return msgspec.convert(values, struct, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{where}: {_explain(error, table)}.") from None


def _explain(error: msgspec.ValidationError, table: Table) -> str:
    """Reword an error such as "Expected `int`, got `str` - at `$.ports[0]`"."""
    problem, _, path = str(error).partition(" - at `$.")
    problem = _QUOTED_NAME.sub(_in_plain_words, problem)
    key = re.split(r"\W", path)[0]
    if key:
        return f"{key} = {table[key]!r:.80}: {problem}"
    return problem.replace("Object missing required field", "add the key")


def _in_plain_words(quoted: re.Match[str]) -> str:
    name = quoted["name"]
    return _TYPE_WORDS.get(name, f"'{name}'")
