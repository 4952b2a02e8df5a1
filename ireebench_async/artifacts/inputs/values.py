"""Making an input's values by its rule, and choosing the rule that is most likely to be valid."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ireebench_async.artifacts.inputs.feed import Input
from ireebench_async.artifacts.inputs.rule import Kind, Rule
from ireebench_async.artifacts.inputs.sizes import USUAL_SIZE, Shape
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tensors import (
    Array,
    numpy_type,
    parse_slot_type,
    parse_value,
    seeded,
)
from ireebench_async.core.limits import MAX_INPUT_BYTES

MOST_VALUES = MAX_INPUT_BYTES // 8  # seeded values are drawn as numbers of 8 bytes
FEW_VALUES = 8  # an input this small is a setting, and not data
_LEAST_POSITIVE = 0.05
_SAMPLE_RATE = 16_000
_WORD = r"(?i)(?<![a-z])(?:{})(?![a-z])"
_POSITIONS = re.compile(r"(?i)position|(?<![a-z])pos(?![a-z])")
_LENGTH = re.compile(_WORD.format("lens?|lengths?|seqlens?"))
_COUNT = re.compile(_WORD.format("count|steps|iterations|iters|num|shape|size|sizes|repeats"))
_FACTOR = re.compile(_WORD.format("scales?|speed|rate|temperature"))
_RATE = re.compile(_WORD.format("sr|sample_?rate|sampling_rate"))
_ELEMENTS_OF_A_SEQUENCE = 2


def constant(*numbers: int) -> Rule:
    return Rule(Kind.CONSTANT, numbers)


def is_integer(slot: Slot) -> bool:
    return slot.is_numeric and "f" not in slot.dtype


def _object(dtype: str, shape: Shape, position: int) -> Any:
    """A value that is no array of numbers."""
    kind, _, inner = dtype.removesuffix(">").partition("<")
    if kind == "string":
        return np.full(shape, "a")
    if kind == "optional":
        return None
    if kind == "sequence":
        element_type, element_shape = parse_slot_type(inner)
        positions = range(position, position + _ELEMENTS_OF_A_SEQUENCE)
        return [seeded(element_type, element_shape, "", each) for each in positions]
    if kind == "map":
        key_type, value_type = inner.split(",", 1)
        key = "a" if key_type == "string" else 1
        return {key: {"string": "a", "i64": 1}.get(value_type, 0.5)}
    raise ValueError(f"no value of the type {dtype} can be made")


def _tokens(shape: Shape, position: int, vocabulary: int, end: int, *special: int) -> Array:
    ordinary = np.setdiff1d(np.arange(vocabulary), special)
    if not ordinary.size:
        ordinary = np.arange(vocabulary)
    tokens = ordinary[np.random.RandomState(position).randint(0, ordinary.size, shape)]
    if end >= 0:
        tokens[..., -1:] = end
    return tokens


def _stretched(example: Array, shape: Shape) -> Array:
    for axis, size in enumerate(shape):
        example = example.take(np.arange(size), axis, mode="wrap")
    return example


def make(wanted: Input) -> Any:
    """For any rule but the user's own."""
    slot = wanted.slot
    shape = wanted.shape
    if math.prod(shape) > MOST_VALUES:
        raise ValueError(
            f"'{wanted.name}' would have {math.prod(shape):,} values, which is too large to make. "
            f"Give smaller sizes with --dim, or give it with --input {wanted.name}=@FILE.npy"
        )
    if not slot.is_numeric:
        return _object(slot.dtype, shape, wanted.position)
    numbers = wanted.rule.numbers
    if slot.shape is None:  # a scalar argument
        return np.asarray(wanted.rule.scalar)
    values = seeded(slot.dtype, shape, slot.name, wanted.position)
    match wanted.rule.kind:
        case Kind.POSITIVE:
            values = _LEAST_POSITIVE + (1 - _LEAST_POSITIVE) * np.abs(values.astype(np.float64))
        case Kind.BELOW:
            values = np.abs(values.astype(np.int64)) % numbers[0]
        case Kind.COUNTING:
            values = np.broadcast_to(np.arange(shape[-1]), shape) if shape else np.asarray(0)
            if numbers:
                values = values % numbers[0]
        case Kind.CONSTANT:
            values = np.resize(np.array(numbers), shape)
        case Kind.TOKENS:
            values = _tokens(shape, wanted.position, *numbers)
        case Kind.EXAMPLE:
            values = _stretched(parse_value(wanted.rule.spec), shape)
    return np.asarray(values).astype(numpy_type(slot.dtype), order="C")


def within_table(wanted: Input, bound: int) -> Rule:
    """The input's own rule, if that stays within a table of this size."""
    values: Array = make(wanted)
    if not values.size or (values.min() >= 0 and values.max() < bound):
        return wanted.rule
    if wanted.slot.shape is None:
        return constant(0)
    if _POSITIONS.search(wanted.name):
        return Rule(Kind.COUNTING, (bound,))
    return Rule(Kind.BELOW, (bound,))


def first_rule(wanted: Input, *, is_count: bool, is_shape: bool, must_be_positive: bool) -> Rule:
    """Seeded values wherever they are valid, so that a series in the history goes on."""
    slot = wanted.slot
    name = wanted.name
    if not slot.is_numeric or slot.shape is None:
        return Rule()
    is_setting = math.prod(wanted.shape) <= FEW_VALUES
    if "mask" in slot.name.lower():
        return constant(1)
    if not is_integer(slot):
        if is_setting and (is_count or is_shape or _FACTOR.search(name)):
            return constant(1)
        if must_be_positive:
            return Rule(Kind.POSITIVE)
        return Rule()
    if slot.dtype == "i1":
        return constant(1) if is_count and is_setting else Rule()
    if _LENGTH.search(name) and len(wanted.shape) <= 2 and wanted.shape[1:] in ((), (1,)):
        return Rule(Kind.LENGTH)
    if is_setting and _RATE.search(name):
        return constant(_SAMPLE_RATE)
    is_one_for_each_item = len(wanted.shape) == 1 and is_count
    has_size = is_count or is_shape or _COUNT.search(name)
    if has_size and (is_setting or is_one_for_each_item) and not make(wanted).all():
        if is_count or math.prod(wanted.shape) == 1:
            return constant(USUAL_SIZE)
        return constant(2)  # several sizes multiply
    return Rule()


def other_rules(wanted: Input, known_shapes: Sequence[Shape]) -> Iterator[Rule]:
    """What to try when a runtime does not take an input's values."""
    slot = wanted.slot
    count = math.prod(wanted.shape)
    if not slot.is_numeric or slot.shape is None:
        return
    if not is_integer(slot):
        yield from (Rule(Kind.POSITIVE), constant(1))
        return
    if count <= FEW_VALUES:
        for shape in known_shapes:
            if len(shape) == count and len(wanted.shape) == 1:
                yield constant(*shape)
        sizes = dict.fromkeys(size for shape in known_shapes for size in reversed(shape) if size)
        yield from (constant(size) for size in sizes if count == 1)
        yield from (
            constant(FEW_VALUES),
            constant(2),
            constant(1),
            constant(*[1] * (count - 1), -1),
        )
    if _POSITIONS.search(wanted.name):
        yield Rule(Kind.COUNTING)
    yield from (Rule(Kind.BELOW, (bound,)) for bound in (16, 4, 2))
    yield from (constant(1), constant(0))


def in_words(wanted: Input) -> str | None:
    """What a reader should know of its values."""
    rule = wanted.rule
    match rule.kind:
        case Kind.POSITIVE:
            return f"{wanted.name} is positive"
        case Kind.BELOW:
            return f"{wanted.name} is below {rule.numbers[0]:,}"
        case Kind.COUNTING:
            return f"{wanted.name} counts up"
        case Kind.EXAMPLE:
            return f"{wanted.name} is the model's example"
        case Kind.CONSTANT if "mask" not in wanted.slot.name.lower():
            return f"{wanted.name} is {' '.join(map(str, rule.numbers))}"
        case Kind.SEEDED if is_integer(wanted.slot) and 0 < math.prod(wanted.shape) <= FEW_VALUES:
            return f"{wanted.name} is {' '.join(map(str, make(wanted).ravel().astype(int)))}"
    return None
