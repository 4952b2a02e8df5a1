"""The words that users give for inputs: IREE's syntax, with a name or a position before it."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ireebench_async.artifacts.signature import NUMERIC_TYPE

SHAPED_TYPE = re.compile(rf"&?(?P<dims>(?:\d+x)*)(?P<dtype>{NUMERIC_TYPE.pattern})")
# Then the model whose parameters they are, unless that is the case's own.
RANDOM_WEIGHTS = re.compile(r"(?P<scope>[^=/]*=)?random:(?P<seed>\d{1,30})(?::|$)")


def file_in(spec: str) -> tuple[str, str]:
    """What comes before a spec's file, and the file: ('2xf32=@', 'a.bin'). No file gives ''."""
    head, sign, path = spec.partition("@")
    if sign and (not head or head.endswith("=")):
        return head + sign, path
    return spec, ""


def files_in(specs: Iterable[str]) -> list[Path]:
    return [Path(path) for _, path in map(file_in, specs) if path]


def shape_in(typed: re.Match[str]) -> tuple[int, ...]:
    """Of a match whose `dims` are as those of `SHAPED_TYPE`."""
    return tuple(int(dim) for dim in typed["dims"].split("x")[:-1])


def split_name(spec: str, names: Collection[str] = ()) -> tuple[str | None, str]:
    """`x=@a.npy` as ('x', '@a.npy'). What looks like a type is a name only if it is in `names`."""
    head, equals, rest = spec.partition("=")
    if not equals or head.startswith("@"):
        return None, spec
    if head not in names and SHAPED_TYPE.fullmatch(head.strip("\"' ")):
        return None, spec
    return head.strip(), rest


def is_archive(spec: str) -> bool:
    return spec.startswith("@") and spec.lower().endswith(".npz")


def split_parameter(spec: str) -> tuple[str, str]:
    """`scope=file` or `file`, as ('scope=', 'file'). Random weights may name no file."""
    if random := RANDOM_WEIGHTS.match(spec):
        return random[0], spec[random.end() :]
    scope, equals, path = spec.partition("=")
    if equals and "/" not in scope:
        return scope + equals, path
    return "", spec
