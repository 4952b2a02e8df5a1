"""What differs between two results of one case, and what is known not to. Pure."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ireebench_async.core.difference import Difference, Differences
from ireebench_async.core.key import CaseKey
from ireebench_async.core.result import Result
from ireebench_async.core.text import listed, plural

COMPILER_FLAGS = "compiler flags"
RUN_FLAGS = "run flags"
RUNTIME = "runtime"
_IN_THE_STORE = "../store/"  # such arguments name files by content, and other aspects tell of those
_MOST_NAMES = 3
_SHORT_HASH = 8
_COMMIT_HASH = re.compile(r"\b([0-9a-f]{10})[0-9a-f]{30}\b")


class _Value(NamedTuple):
    identity: object
    words: str


def _plain(text: str | None) -> _Value | None:
    return _Value(text, text) if text else None


def _compiler(result: Result) -> _Value | None:
    built_with = result.built_with
    if not built_with or built_with.compiler in ("unknown", "none"):
        return None
    return _Value(built_with.compiler, _COMMIT_HASH.sub(r"\1", built_with.compiler))


def _runtime(result: Result) -> _Value | None:
    """A release that kept no versions kept the tool's hash."""
    if not result.recipe or "tool" not in result.recipe.bundles:
        return None
    tool = result.recipe.bundles["tool"].id
    version = result.built_with.runtime if result.built_with else tool[:_SHORT_HASH]
    return _Value((result.runtime, tool, result.recipe.tool[1:]), f"{result.runtime} {version}")


def _model(result: Result) -> _Value | None:
    built_with = result.built_with
    if not built_with:
        return None
    identity = (built_with.model_sha256, built_with.weights_sha256)
    return _Value(identity, f"sha256 {built_with.model_sha256[:_SHORT_HASH]}")


def _export(result: Result) -> _Value | None:
    export = result.built_with and result.built_with.export
    if not export:
        return None
    packages = ", ".join(f"{name} {version}" for name, version in export.packages.items())
    return _plain(f"{export.route or 'eager'} ({packages})")


def _inputs(result: Result) -> _Value | None:
    if not result.recipe:
        return None
    given = [arg for arg in result.recipe.args if arg.startswith("--input")]
    identity = (given, result.recipe.bundles.get("inputs"))
    return _Value(identity, ", ".join(each.type for each in result.inputs) or "none")


def _parameters(result: Result) -> _Value | None:
    if not result.recipe:
        return None
    given = [arg for arg in result.recipe.args if arg.startswith("--parameters")]
    if not given:
        return None
    return _Value(given, "files")


def _clocks(result: Result) -> _Value | None:
    conditions = result.conditions
    return _plain(", ".join(filter(None, [conditions.get("clocks"), conditions.get("cap")])))


def _machine(result: Result) -> _Value | None:
    conditions = result.conditions
    return _plain(", ".join(filter(None, [conditions.get("machine"), conditions.get("gpu")])))


def _compiler_flags(result: Result) -> list[str] | None:
    if not result.built_with or not _compiler(result):
        return None
    return list(result.built_with.flags)


def _run_flags(result: Result) -> list[str] | None:
    if not result.recipe:
        return None
    arguments = (arg for arg in result.recipe.args if not arg.startswith("--input"))
    variables = [f"{name}={value}" for name, value in result.recipe.env.items()]
    return [arg for arg in arguments if _IN_THE_STORE not in arg] + variables


def _flag_change(before: Sequence[str], after: Sequence[str]) -> str:
    added = [flag for flag in after if flag not in before]
    removed = [flag for flag in before if flag not in after]
    parts = {"added": added, "removed": removed}
    words = [f"{verb} {shlex.join(flags)}" for verb, flags in parts.items() if flags]
    return "; ".join(words) or "the same, in another order"


def _value_change(before: _Value, after: _Value) -> str:
    if before.words == after.words:
        return f"{after.words}, with other contents"
    return f"{before.words} -> {after.words}"


_FLAGS: dict[str, Callable[[Result], list[str] | None]] = {
    COMPILER_FLAGS: _compiler_flags,
    RUN_FLAGS: _run_flags,
}
_OF_THE_BUILD: dict[str, Callable[[Result], _Value | None]] = {
    "compiler": _compiler,
    RUNTIME: _runtime,
    "model": _model,
    "export": _export,
    "parameters": _parameters,
    "inputs": _inputs,
}
_OF_THE_DEVICE: dict[str, Callable[[Result], _Value | None]] = {
    "machine": _machine,
    "cores": lambda result: _plain(result.conditions.get("cores")),
    "OS build": lambda result: _plain(result.software.get("os")),
    "GPU driver": lambda result: _plain(result.software.get("gpu_driver")),
    "clocks": _clocks,
}
_MAKE_THE_MODULE = ("compiler", COMPILER_FLAGS, "model", "export")
_ORDER = ["compiler", *_FLAGS, *_OF_THE_BUILD, "module", *_OF_THE_DEVICE]


def _changes(a: Result, b: Result) -> Iterable[tuple[str, str | None]]:
    """Each aspect that is known of both, with its change in words, or None if it has none."""
    for what, flags_of in _FLAGS.items():
        before = flags_of(a)
        after = flags_of(b)
        if before is None or after is None or a.runtime != b.runtime:
            continue
        yield what, None if before == after else _flag_change(before, after)
    for what, value_of in (_OF_THE_BUILD | _OF_THE_DEVICE).items():
        old = value_of(a)
        new = value_of(b)
        if not old or not new:
            continue
        # Each runtime names its input files in its own way.
        is_same = old.identity == new.identity or (what == "inputs" and _are_fed_alike(a, b))
        yield what, None if is_same else _value_change(old, new)


def _are_fed_alike(a: Result, b: Result) -> bool:
    return a.runtime != b.runtime and [x.type for x in a.inputs] == [x.type for x in b.inputs]


def _has_other_module(a: Result, b: Result) -> bool:
    if not a.recipe or not b.recipe or a.runtime != b.runtime:
        return False
    return a.recipe.bundles.get("module") != b.recipe.bundles.get("module")


def differences(a: Result, b: Result) -> Differences:
    changes = dict(_changes(a, b))
    if _has_other_module(a, b) and not any(changes.get(what) for what in _MAKE_THE_MODULE):
        changes["module"] = "other bytes, for no reason that is on record"
    ordered = sorted(changes.items(), key=lambda item: _ORDER.index(item[0]))
    changed = (
        Difference(what, change, what not in _OF_THE_DEVICE) for what, change in ordered if change
    )
    return Differences(tuple(changed), tuple(what for what, change in ordered if not change))


class Place(NamedTuple):
    device: str
    model: str

    @classmethod
    def of(cls, device: str, case: str) -> "Place":
        key = CaseKey.parse(case)
        return cls(device, key.model if key else case)


def some_names(names: Iterable[str], noun: str) -> str:
    distinct = sorted(set(names))
    if len(distinct) <= _MOST_NAMES:
        return listed(distinct)
    return plural(len(distinct), noun)


def _scope(own: set[Place], every: set[Place]) -> str:
    models = {place.model for place in own}
    devices = {place.device for place in own}
    parts = []
    if models != {place.model for place in every}:
        parts.append(some_names(models, "model"))
    if devices != {place.device for place in every if place.model in models}:
        parts.append(f"on {some_names(devices, 'device')}")
    return " ".join(parts)


def _thinned(alike: Mapping[Difference, set[Place]]) -> Mapping[Difference, set[Place]]:
    """Many different changes of one aspect, as when every model is new, are told as one."""
    if len(alike) <= _MOST_NAMES:
        return alike
    first = next(iter(alike))
    change = f"{len(alike)} different changes, such as {first.change}"
    return {replace(first, change=change): set().union(*alike.values())}


def merged(parts: Sequence[tuple[Place, Differences]]) -> Differences:
    """Of many cases. A difference that only some of them have says which."""
    every = {place for place, _ in parts}
    by_aspect: dict[str, dict[Difference, set[Place]]] = {}
    for place, each in parts:
        for difference in each.changed:
            by_aspect.setdefault(difference.what, {}).setdefault(difference, set()).add(place)
    changed = [
        replace(difference, where=_scope(places, every))
        for what in sorted(by_aspect, key=_ORDER.index)
        for difference, places in _thinned(by_aspect[what]).items()
    ]
    unchanged = {what for _, each in parts for what in each.unchanged} - by_aspect.keys()
    return Differences(tuple(changed), tuple(sorted(unchanged, key=_ORDER.index)))
