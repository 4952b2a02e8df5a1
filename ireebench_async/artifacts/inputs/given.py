"""The user's own inputs: which slot each is for, and its array in that slot's type."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np

from ireebench_async.artifacts.inputs.rule import Kind, Rule
from ireebench_async.artifacts.inputs.specs import SHAPED_TYPE, file_in, is_archive, split_name
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tensors import DTYPES, Array, numpy_type, parse_value, type_name
from ireebench_async.core.errors import suggest
from ireebench_async.core.text import plural

_UNREADABLE = (ValueError, OSError, EOFError, OverflowError, zipfile.BadZipFile)
_SHOWN_CHARACTERS = 60


def shown(rule: Rule) -> str:
    """For messages: the user's file, or the start of the user's text."""
    _, path = file_in(rule.spec)
    if rule.member is not None:
        return f"'{rule.member}' in {path}"
    return path or f"'{rule.spec[:_SHOWN_CHARACTERS]}'"


def _members(spec: str) -> list[str]:
    try:
        with zipfile.ZipFile(spec[1:]) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except _UNREADABLE as error:
        raise ValueError(f"{spec[1:]} cannot be read: {error}") from None


def _named_rules(specs: Sequence[str], names: set[str]) -> Iterator[tuple[str | None, Rule]]:
    for whole in specs:
        name, spec = split_name(whole, names)
        if not is_archive(spec):
            yield name, Rule(Kind.GIVEN, spec=spec)
            continue
        members = _members(spec)
        if name and len(members) > 1:  # one of its arrays
            members = [member for member in members if member == name]
        if not members:
            raise ValueError(f"{spec[1:]} holds no array for '{name or 'any input'}'")
        for member in members:
            is_unnamed = member.startswith("arr_") and member not in names  # as np.savez has it
            rule = Rule(Kind.GIVEN, spec=spec, member=member)
            if name or is_unnamed:
                yield name, rule
            else:
                yield member, rule


def assign(specs: Sequence[str], slots: Sequence[Slot]) -> dict[int, Rule]:
    """By position. Specs without a name take the slots that no name has taken, in order."""
    labels = [slot.label(position) for position, slot in enumerate(slots)]
    positions = {str(position): position for position in range(len(slots))}
    positions |= {slot.name: position for position, slot in enumerate(slots) if slot.name}
    positions |= {label: position for position, label in enumerate(labels)}
    rules: dict[int, Rule] = {}
    unnamed = []
    for name, rule in _named_rules(specs, set(positions)):
        if name is None:
            unnamed.append(rule)
        elif name not in positions:
            hint = suggest(name, labels).rstrip(".")
            raise ValueError(f"{shown(rule)} is for '{name}', and there is no such input. {hint}")
        elif rules.setdefault(positions[name], rule) is not rule:
            first = shown(rules[positions[name]])
            raise ValueError(f"the input '{name}' is given twice: by {first} and by {shown(rule)}")
    free = [position for position in range(len(slots)) if position not in rules]
    if len(unnamed) > len(free):
        raise ValueError(
            f"its function takes {plural(len(slots), 'input')}, and {len(rules) + len(unnamed)} "
            f"are given: there is none for {shown(unnamed[len(free)])}"
        )
    return rules | dict(zip(free, unnamed, strict=False))


def assign_in_order(specs: Sequence[str]) -> dict[int, Rule]:
    """For a function whose inputs have no names that we know."""
    rules = {}
    for position, (name, rule) in enumerate(_named_rules(specs, set())):
        if name not in (None, str(position)):
            raise ValueError(
                f"{shown(rule)} is for '{name}', and the module does not declare its inputs. "
                "Give them all, in order and without names"
            )
        rules[position] = rule
    return rules


def is_bare_number(rule: Rule) -> bool:
    """Such a number fills whatever shape its slot has."""
    head = rule.spec.strip("\"' ").partition("=")[0]
    return not rule.spec.startswith("@") and not SHAPED_TYPE.fullmatch(head.strip())


def read(rule: Rule) -> Array:
    try:
        if rule.member is not None:
            with np.load(rule.spec[1:], allow_pickle=False) as archive:
                return np.asarray(archive[rule.member])
        return parse_value(rule.spec)
    except _UNREADABLE as error:
        raise ValueError(f"{shown(rule)} cannot be read: {error}") from None


def type_as_given(rule: Rule, array: Array) -> str | None:
    """Its type, if IREE's tools read this spec as we do."""
    typed = SHAPED_TYPE.match(rule.spec.strip("\"' "))
    if typed:
        return typed["dtype"]
    is_plain = array.flags.c_contiguous and array.dtype.isnative and rule.member is None
    has_name = any(np.dtype(known) == array.dtype for known in DTYPES.values())
    if is_plain and has_name:
        return type_name(array.dtype)
    return None


def _is_lossless(array: Array, converted: Array) -> bool:
    """The first test alone would pass -1 as 255, and the second alone rounds large integers."""
    comes_back = np.array_equal(converted.astype(array.dtype), array, equal_nan=True)
    as_complex = (converted.astype(np.complex128), array.astype(np.complex128))
    return comes_back and np.array_equal(*as_complex, equal_nan=True)


def converted(rule: Rule, array: Array, slot: Slot, label: str, *, is_signless: bool) -> Array:
    """In C order and in the slot's type. `is_signless`: `i8` there may hold unsigned values."""
    if not slot.is_numeric:
        if slot.dtype != "string" or array.dtype.kind not in "US":
            raise ValueError(f"{shown(rule)} cannot be the {slot.dtype} that '{label}' takes")
        return array.astype(str)
    dtype = numpy_type(slot.dtype)
    if slot.dtype == "bf16" and array.dtype.str[1:] == "V2":  # as numpy saves what it does not know
        array = array.view(dtype)
    if array.dtype == dtype:
        return np.asarray(array, order="C")
    if array.dtype.kind not in "biufc" and array.dtype != numpy_type("bf16"):
        raise ValueError(f"{shown(rule)} holds {array.dtype}, and '{label}' takes {slot.type}")

    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        result = array.astype(dtype, order="C")
        is_exact = np.can_cast(array.dtype, dtype, "equiv") or _is_lossless(array, result)
    kinds = {array.dtype.kind, dtype.kind}
    differs_in_sign = kinds == {"i", "u"} and array.itemsize == dtype.itemsize
    # IREE's own syntax goes by IREE's rules, where integers have no sign.
    ignores_sign = is_signless or not rule.spec.startswith("@")
    # A file has no way to hold bf16, and a bare number has no type.
    may_round = (
        array.dtype.kind == "f"
        and "f" in slot.dtype
        and (slot.dtype == "bf16" or is_bare_number(rule))
    )
    if is_exact or may_round or (differs_in_sign and ignores_sign):
        return result
    raise ValueError(
        f"{shown(rule)} holds {array.dtype.name}, and '{label}' takes {slot.type}, "
        f"which would change its values. Give it as {dtype}"
    )
