"""What `tune` may try, from `space.toml` and the user's own files."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.targets import FAMILIES
from ireebench_async.core.case import CPU_DRIVERS
from ireebench_async.core.errors import UsageError
from ireebench_async.core.limits import MAX_CHOICES
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.tuning import RUN_FLAG, Candidate, Choice, candidate_of
from ireebench_async.suite.entries import core_choice
from ireebench_async.support.config import check_keys, convert, parse_toml, table_at
from ireebench_async.support.files import read_text

SPACE_FORMAT = 1
_SHIPPED = Path(__file__).with_name("space.toml")
_PLACEMENT = {"--driver": "drivers", "--threads": "threads", "--cores": "cores"}


class Knob(Struct, frozen=True):
    name: str
    choices: tuple[Choice, ...]
    targets: tuple[str, ...] = ()  # families; empty for all
    needs: str = ""  # a word in the name of one of the default build's kernels
    cures: str = ""  # text in an error. Such a knob is only turned after that error


class Start(Struct, frozen=True):
    """A recipe that a search starts from."""

    name: str
    candidate: Candidate
    targets: tuple[str, ...] = ()


class Space(Struct, frozen=True):
    """Each in the order in which they are tried."""

    knobs: tuple[Knob, ...] = ()
    starts: tuple[Start, ...] = ()


class _KnobTable(Struct):
    choices: tuple[str, ...]
    targets: tuple[str, ...] = ()
    needs: str = ""
    cures: str = ""


class _RecipeTable(Struct):
    flags: tuple[str, ...]
    targets: tuple[str, ...] = ()


def _words_of(texts: Iterable[str], where: str) -> list[str]:
    try:
        words = [word for text in texts for word in shlex.split(text)]
    except ValueError as error:
        raise UsageError(f"{where}: {str(error).lower()}.") from None
    for word in words:
        if not re.match(r"--?\w", word):
            raise UsageError(
                f"{where}: '{word}' is not a flag. A flag starts with two hyphens, and its value "
                "follows an equals sign, in quotes if it has spaces."
            )
    return [word.removeprefix("--compile-flag=") for word in words]


def parse_choice(knob: str, words: Sequence[str], where: str) -> Choice:
    """The inverse of `Choice.words`."""
    flags = []
    run_flags = []
    placement = {}
    for word in words:
        name, _, value = word.partition("=")
        if word.startswith(RUN_FLAG):
            run_flags.append(value)
        elif name in _PLACEMENT:
            placement[_PLACEMENT[name]] = value
        elif word != "--static":
            flags.append(word)
    matrix = convert(placement, Matrix, where)
    driver = matrix.drivers[0] if "drivers" in placement else None
    if driver and driver not in CPU_DRIVERS:
        raise UsageError(f"{where}: --driver={driver}: each GPU gets a search of its own.")
    return Choice(
        knob,
        tuple(flags),
        tuple(run_flags),
        driver,
        threads=next(iter(matrix.threads), None),
        cores=next((core_choice(text, where) for text in matrix.cores), None),
        static="--static" in words,
    )


def candidate_from(words: Sequence[str], knobs: Sequence[Knob], where: str) -> Candidate:
    """A word that no knob has is a knob of its own, so that it too can be dropped."""
    left = list(words)
    choices = []
    known = (choice for knob in knobs for choice in knob.choices)
    for choice in sorted(known, key=lambda each: -len(each.words)):
        if set(choice.words) <= set(left):
            choices.append(choice)
            left = [word for word in left if word not in choice.words]
    by_name: dict[str, list[str]] = {}  # a flag that is repeated is a list
    for word in left:
        by_name.setdefault(word.removeprefix(RUN_FLAG).partition("=")[0], []).append(word)
    choices += [parse_choice(name, own, where) for name, own in by_name.items()]
    return candidate_of(choices)


def _targets(names: Sequence[str], where: str) -> tuple[str, ...]:
    targets = tuple(name.strip().lower() for name in names)
    check_keys(dict.fromkeys(targets), FAMILIES, f"{where}: targets")
    return targets


def _knob(name: str, table: object, where: str) -> Knob:
    read = convert(table_at(table, where), _KnobTable, where)
    each_choice = filter(None, (_words_of([text], where) for text in read.choices))
    choices = tuple(dict.fromkeys(parse_choice(name, words, where) for words in each_choice))
    return Knob(name, choices, _targets(read.targets, where), read.needs, read.cures)


def _start(name: str, table: object, knobs: Sequence[Knob], where: str) -> Start:
    read = convert(table_at(table, where), _RecipeTable, where)
    candidate = candidate_from(_words_of(read.flags, where), knobs, where)
    return Start(name, candidate, _targets(read.targets, where))


def _tables(paths: Sequence[Path]) -> dict[str, dict[str, tuple[object, str]]]:
    """The knobs and the recipes by name, each with where it is. The first of a name counts."""
    tables: dict[str, dict[str, tuple[object, str]]] = {"knobs": {}, "recipes": {}}
    for path in paths:
        document = parse_toml(path, read_text(path), tables, SPACE_FORMAT)
        if not any(document.values()):
            raise UsageError(
                f'{path}: it adds nothing. Add [knobs.NAME] with choices = ["--flag"].'
            )
        for kind, named in document.items():
            for name, table in table_at(named, f"{path}: {kind}").items():
                tables[kind].setdefault(name, (table, f"{path}: [{kind}.{name}]"))
        sizes = (len(named) for named in tables.values())
        _check_size(sum(sizes), path)
    return tables


def _check_size(count: int, path: Path) -> None:
    if count > MAX_CHOICES:
        raise UsageError(f"{path}: a space may have {MAX_CHOICES:,} choices and recipes.")


def load_space(own_files: Sequence[Path] = ()) -> Space:
    """The user's own come first, and replace the shipped ones of the same names."""
    paths = [*own_files, _SHIPPED]
    tables = _tables(paths)
    knobs = tuple(_knob(name, table, where) for name, (table, where) in tables["knobs"].items())
    _check_size(sum(len(knob.choices) for knob in knobs) + len(tables["recipes"]), paths[0])
    recipes = tables["recipes"].items()
    return Space(
        knobs, tuple(_start(name, table, knobs, where) for name, (table, where) in recipes)
    )
