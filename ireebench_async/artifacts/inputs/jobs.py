"""The jobs that settle a function's inputs and write them. Each runs in a process of its own."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import msgspec
from msgspec.structs import replace

from ireebench_async.artifacts.inputs import given
from ireebench_async.artifacts.inputs.feed import Input, Solution
from ireebench_async.artifacts.inputs.hints import CannotTry, Examination
from ireebench_async.artifacts.inputs.object_file import object_bytes
from ireebench_async.artifacts.inputs.problem import Guess, Problem, array_of
from ireebench_async.artifacts.inputs.rule import Kind
from ireebench_async.artifacts.inputs.search import Search
from ireebench_async.artifacts.inputs.specs import SHAPED_TYPE, shape_in
from ireebench_async.artifacts.signature import Function, Slot
from ireebench_async.artifacts.tensors import numpy_type, type_name


def _write(wanted: Input, value: Any) -> None:
    file = Path(f"{wanted.position}.bin")
    if wanted.slot.is_numeric:
        file.write_bytes(value.tobytes())
    else:
        file.write_bytes(object_bytes(value))


def _solved(problem: Problem) -> Guess:
    if not problem.keeps_the_users_sizes(Guess()):
        raise ValueError("--dim '?' changes nothing: its inputs or its weights fix every size")
    if problem.examination.trial:
        try:
            return Search(problem).solve()
        except CannotTry:
            pass
    problem.check_tables(Guess())
    return Guess()


def solve(
    signature: object,
    dims: dict[str, int],
    specs: list[str],
    is_signless: bool,
    examiner: str | None,
    model: dict[str, Any],
) -> Solution:
    """`examiner` names a function that takes `model` as keywords, and gives an `Examination`."""
    function = msgspec.convert(signature, Function)
    examination = Examination()
    if examiner:
        examination = resolve_name(examiner)(**model)
    problem = Problem(function, dims, specs, examination, is_signless=is_signless)
    solution = problem.solution(_solved(problem))
    for each in solution.inputs:
        _write(each, problem.array(each))
    return solution


def take_as_given(specs: list[str]) -> Solution:
    """For a function that declares nothing: each input has the type that the user gives it."""
    inputs = []
    for position, rule in given.assign_in_order(specs).items():
        if not rule.spec.startswith("@"):  # IREE's tools know more types than we do
            slot = _slot_in(rule.spec)
            inputs.append(Input(slot, position, rule, slot.dtype))
            Path(f"{position}.bin").touch()
            continue
        array = given.read(rule)
        given_as = given.type_as_given(rule, array)
        dtype = type_name(array.dtype.newbyteorder("="))
        inputs.append(Input(Slot(dtype, array.shape), position, rule, given_as))
        _write(inputs[-1], array.astype(numpy_type(dtype)))
    return Solution(tuple(inputs))


def _slot_in(spec: str) -> Slot:
    typed = SHAPED_TYPE.match(spec.strip("\"' "))
    if not typed:
        return Slot("scalar")
    return Slot(typed["dtype"], shape_in(typed))


def retype(inputs: object, dtypes: list[str]) -> Solution:
    """The same inputs for a module whose types the compiler has narrowed."""
    retyped = []
    for each, dtype in zip(msgspec.convert(inputs, list[Input]), dtypes, strict=True):
        narrow = replace(each, slot=replace(each.slot, dtype=dtype))
        if each.rule.kind == Kind.GIVEN:
            _write(narrow, array_of(each).astype(numpy_type(dtype)))
        else:  # drawn again, since rounding twice would give other bytes
            _write(narrow, array_of(narrow))
        retyped.append(narrow)
    return Solution(tuple(retyped))
