"""Reading TOML files into structs, with errors that name the file, the key and the fix."""

import math
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from ireebench_async.core.errors import UsageError, suggest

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


def parse_toml(path: Path, text: str, keys: Collection[str], newest_format: int) -> Table:
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(
            f"{path}: not valid TOML: {error}.{_toml_hint(text, str(error))}"
        ) from None
    version = document.pop("format", 1)
    if str(version) not in map(str, range(1, newest_format + 1)):
        raise UsageError(
            f"{path}: format = {version!r}, and this ireebench reads up to {newest_format}. Upgrade it."
        )
    check_keys(document, keys, str(path))
    return document


def _toml_hint(text: str, error: str) -> str:
    if not (found := re.search(r"line (\d+)", error)):
        return ""
    line = text.split("\n")[int(found[1]) - 1].strip()[:200]
    if re.search("[\u201c\u201d\u2018\u2019]", line):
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


def _forgive(value: Any, kind: inspect.Type, where: str) -> Any:
    """Accept what people plainly mean: another case, one item for a list, a number for text."""
    if isinstance(value, str) and "\0" in value:
        raise UsageError(f"{where}: holds a NUL character. Remove it.")
    if isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"{where}: {value} is not a usable number.")
    match kind:
        case inspect.UnionType():
            return _forgive(value, kind.types[0], where)
        case inspect.LiteralType() if isinstance(value, str):
            if (word := value.strip().lower()) not in kind.values:
                raise UsageError(
                    f"{where}: unknown value '{value}'. {suggest(word, map(str, kind.values))}"
                )
            return word
        case inspect.VarTupleType():
            items = value if isinstance(value, list | tuple) else [value]
            return [_forgive(item, kind.item_type, where) for item in items]
        case inspect.DictType() if isinstance(value, dict):
            return {key: _forgive(item, kind.value_type, where) for key, item in value.items()}
        case inspect.StrType() if type(value) is int:
            return str(value)
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType() if isinstance(value, str):
            return value.strip()
    return value


_FIELDS: dict[type, dict[str, inspect.Type]] = {}


def convert(table: Table, struct: type[T], where: str) -> T:
    if struct not in _FIELDS:
        info = inspect.type_info(struct)
        assert isinstance(info, inspect.StructType)
        _FIELDS[struct] = {field.name: field.type for field in info.fields}
    fields = _FIELDS[struct]
    check_keys(table, fields, where)
    values = {key: _forgive(value, fields[key], f"{where}: {key}") for key, value in table.items()}
    try:
        return msgspec.convert(values, struct, strict=False)
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at `$.")
        problem = re.sub(
            r"`(\w+)(?: \| null)?`", lambda m: _TYPE_WORDS.get(m[1], f"'{m[1]}'"), problem
        )
        if key := re.split(r"\W", at)[0]:
            raise UsageError(f"{where}: {key} = {table[key]!r:.80}: {problem}.") from None
        raise UsageError(
            f"{where}: {problem.replace('Object missing required field', 'add the key')}."
        ) from None
