"""Every path and URL in a model, for whatever moves, uploads or weighs its files."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.inputs.specs import file_in, split_parameter
from ireebench_async.core.case import Model

Move = Callable[[str], str]
_SEPARATORS = r"\s=,@(){}'" + '"'  # around a path, inside a flag's value
_AROUND_A_PATH = re.compile(f"[{_SEPARATORS}]")
_PATH_IN_A_VALUE = re.compile(f"(?<![^{_SEPARATORS}])/[^{_SEPARATORS}]+")
_FLAGS_OF_FOLDERS = ("-from", "-search-path", "-bc-dir")


def files_read_for(flag: str) -> list[Path]:
    """Those that a compiler's flag names: as its value, or in one such as SCOPE=FILE or FILE@ENTRY.

    Those of dump flags are the compiler's outputs.
    """
    name, _, value = flag.partition("=")
    if not flag.startswith("-"):  # the value of the flag before it, or @FILE of further flags
        value = flag
    elif "dump" in name:
        return []
    words = dict.fromkeys([value, *_AROUND_A_PATH.split(value)])
    return [Path(word) for word in words if os.path.isfile(word)]


def files_searched_for(flag: str) -> list[Path]:
    """Those in a folder where a compiler's flag has it look."""
    name, _, value = flag.partition("=")
    if not name.endswith(_FLAGS_OF_FOLDERS) or not os.path.isdir(value):
        return []
    return sorted(filter(os.path.isfile, Path(value).glob("*")))


def _moved(heads_and_files: Iterable[tuple[str, str]], move: Move) -> tuple[str, ...]:
    return tuple(head + (file and move(file)) for head, file in heads_and_files)


def _moved_flag(flag: str, move: Move) -> str:
    """Those of dump flags are the compiler's outputs."""
    name, equals, value = flag.partition("=")
    if "dump" in name:
        return flag
    if os.path.isabs(value):  # whole first, since it may hold spaces
        moved = move(value)
        if moved != value:
            return name + equals + moved
    return name + equals + _PATH_IN_A_VALUE.sub(lambda path: move(path[0]), value)


def _with_moved_flags(model: Model, move: Move) -> Model:
    def moved(flags: Iterable[str]) -> tuple[str, ...]:
        return tuple(_moved_flag(flag, move) for flag in flags)

    parts = tuple(replace(part, compile_flags=moved(part.compile_flags)) for part in model.modules)
    if test := model.test:
        model = replace(model, test=replace(test, compile_flags=moved(test.compile_flags)))
    return replace(model, compile_flags=moved(model.compile_flags), modules=parts)


def with_moved_files(model: Model, move: Move) -> Model:
    if model.llm and model.llm.gguf:
        model = replace(model, llm=replace(model.llm, gguf=move(model.llm.gguf)))
    return replace(
        model,
        source=move(model.source),
        modules=tuple(replace(part, source=move(part.source)) for part in model.modules),
        inputs=_moved(map(file_in, model.inputs), move),
        expected_outputs=_moved(map(file_in, model.expected_outputs), move),
        parameters=_moved(map(split_parameter, model.parameters), move),
    )


def relocated(model: Model, move: Move) -> Model:
    """`move` is also given what only looks like a path in a flag."""
    return _with_moved_flags(with_moved_files(model, move), move)


def _met_by(walk: Callable[[Model, Move], Model], model: Model) -> list[str]:
    met = []

    def note(location: str) -> str:
        met.append(location)
        return location

    walk(model, note)
    return met


def locations_in(model: Model) -> list[str]:
    """All that `relocated` would move."""
    return _met_by(relocated, model)


def files_of(model: Model) -> list[str]:
    """Each once."""
    in_flags = filter(os.path.isfile, _met_by(_with_moved_flags, model))
    return list(dict.fromkeys([*_met_by(with_moved_files, model), *in_flags]))
