"""What the readers share: the user's choices, a file's typed contents, and a test as a table."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Protocol, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from ireebench_async.core.case import CPU_DRIVERS, GPU_DRIVERS
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.limits import MAX_NUMBER
from ireebench_async.core.suite_test import SuiteTest
from ireebench_async.runtime.iree.stated_flags import driver_for
from ireebench_async.suite.locations import locate
from ireebench_async.support.config import Table
from ireebench_async.support.files import read_text

T = TypeVar("T", bound=Struct)
Text = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
Texts = tuple[Text, ...]
Amount = Annotated[float, Meta(ge=0, le=MAX_NUMBER / 1e6)]
Factor = Annotated[float, Meta(gt=0, le=1e6)]
EXTERNAL_FILES = "test_suite_files"
_STATISTICS_FLAGS = "--iree-scheduling-dump-statistics-"  # we ask for those ourselves


class Choices(Struct, frozen=True, kw_only=True):
    """The options of IREE's plugins."""

    markers: str | None = None
    module_directory: Path | None = None
    external_file_directory: Path | None = None
    case_directory: Path | None = None
    backend: str | None = None
    sku: str | None = None
    chip: str | None = None


@dataclass(frozen=True)
class Stated:
    """One test. Its table has the keys of a model in a suite of ours."""

    name: str
    test: SuiteTest
    driver: str
    table: Table = field(default_factory=dict)  # empty for one that is skipped
    markers: Sequence[str] = ()  # where its format has none, its kind and its driver stand in
    base: Path | None = None  # of relative paths, if not its file's folder


def _unknown_keys(value: object, kind: inspect.Type, at: str) -> Iterator[str]:
    match kind:
        case inspect.VarTupleType() if isinstance(value, list):
            for item in value:
                yield from _unknown_keys(item, kind.item_type, at)
        case inspect.StructType() if isinstance(value, dict):
            types = {each.encode_name: each.type for each in kind.fields}
            for key, item in value.items():
                if key in types:
                    yield from _unknown_keys(item, types[key], f"{at}{key}: ")
                else:
                    yield f"{at}unknown key '{key}' is ignored. {suggest(key, types)}"


def _parse(path: Path) -> object:
    import pyjson5

    text = read_text(path)
    try:
        return pyjson5.decode(text)
    except pyjson5.Json5DecoderException as error:
        near = re.search(r"near (\d+)", str(error.message))
        line = text.count("\n", 0, int(near[1]) if near else 0) + 1
        shown = text.split("\n")[line - 1].strip()[:200]
        raise UsageError(f"{path}: not valid JSON, at or before line {line}: {shown}") from None


class File:
    def __init__(self, path: Path, choices: Choices, warn: Callable[[str], None]) -> None:
        self.path = path
        self.choices = choices
        self._warn = warn
        document = _parse(path)
        self.keys: Table = document if isinstance(document, dict) else {}

    def other(self, path: Path) -> "File":
        return File(path, self.choices, self._warn)

    def warn(self, text: str) -> None:
        self._warn(f"{self.path}: {text}".rstrip(". "))

    def where(self, key: str) -> str:
        return f"{self.path}: {key}"

    def error(self, key: str, problem: str) -> UsageError:
        return UsageError(f"{self.where(key)}: {problem}".rstrip())

    def read(self, shape: type[T]) -> T:
        for warning in _unknown_keys(self.keys, inspect.type_info(shape), ""):
            self.warn(warning)
        try:
            return msgspec.convert(self.keys, shape)
        except msgspec.ValidationError as error:
            problem, _, key = str(error).removesuffix("`").partition(" - at `$.")
            problem = problem.replace("Object missing required field", "add the key")
            raise UsageError(
                ": ".join(filter(None, [str(self.path), key, problem])) + "."
            ) from None

    def locate(self, key: str, location: str, base: Path) -> str:
        return locate(location, base, self.where(key))

    def spec(self, key: str, value: str | None, location: str | None, base: Path) -> str:
        """An input or an output, as IREE's tools take it."""
        if not value and not location:
            raise self.error(key, "each needs a value or a file.")
        file = location and f"@{self.locate(key, location, base)}"
        return "=".join(filter(None, [value, file]))

    @property
    def external_files(self) -> Path:
        beside = (folder / EXTERNAL_FILES for folder in self.path.parents)
        found = next(filter(Path.is_dir, beside), self.path.parent)
        return self.choices.external_file_directory or found

    def compile_flags(self, written: Iterable[str]) -> tuple[str, ...]:
        """The plugins compile in the folder of external files, so a flag may name one by itself."""
        folder = self.external_files
        flags = []
        for flag in written:
            name, equals, value = flag.partition("=")
            if value and os.path.isfile(folder / value):
                value = str(folder / value)
            if not flag.startswith(_STATISTICS_FLAGS):
                flags.append(name + equals + value)
        return tuple(flags)

    def driver(self, key: str, device: str | None, compile_flags: Sequence[str]) -> str:
        """From what `--device` is given. Which GPU it is, is for the plan to say."""
        if not device:
            return driver_for(compile_flags)
        name = device.partition("://")[0]
        known = (*CPU_DRIVERS, *GPU_DRIVERS)
        if name not in known:
            raise self.error(key, f"there is no driver '{name}'. {suggest(name, known)}")
        return name


def split_off(name: str, flags: Sequence[str]) -> tuple[str | None, list[str]]:
    """The last value of that flag, and the other flags."""
    values = [flag.removeprefix(f"{name}=") for flag in flags if flag.startswith(f"{name}=")]
    others = [flag for flag in flags if not flag.startswith(f"{name}=")]
    return next(reversed(values), None), others


class Reader(Protocol):
    name: str

    def claims(self, file: File) -> bool: ...

    def is_a_part(self, file: File) -> bool:
        """Other files name it. It is a test only where it is given without them."""
        return False

    def tests(self, file: File) -> Iterable[Stated]: ...
