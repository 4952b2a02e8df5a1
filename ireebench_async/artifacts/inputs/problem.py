"""A function's inputs as something to solve: what the user has fixed, and what is left to us."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from ireebench_async.artifacts.inputs import given, values
from ireebench_async.artifacts.inputs.feed import Input, Solution
from ireebench_async.artifacts.inputs.hints import Examination
from ireebench_async.artifacts.inputs.rule import Kind, Rule
from ireebench_async.artifacts.inputs.sizes import UNNAMED, Dimensions, Shape, value_of
from ireebench_async.artifacts.signature import UNKNOWN_RANK, Function, Slot
from ireebench_async.artifacts.tensors import DTYPES, Array
from ireebench_async.core.text import listed

_MOST_NAMES = 6


@dataclass(frozen=True)
class Guess:
    """Where it departs from the usual sizes and the first rules."""

    sizes: Mapping[str, int] = field(default_factory=dict)
    rules: Mapping[int, Rule] = field(default_factory=dict)

    def then(self, other: "Guess") -> "Guess":
        return Guess({**self.sizes, **other.sizes}, {**self.rules, **other.rules})


def some_of(words: Sequence[str]) -> str:
    if len(words) > _MOST_NAMES:
        return f"{', '.join(words[:_MOST_NAMES])} and {len(words) - _MOST_NAMES} more"
    return listed(words)


def _can_hold(slot: Slot, shape: Shape) -> bool:
    if slot.shape == UNKNOWN_RANK:
        return True
    declared = slot.shape or ()
    if len(declared) != len(shape):
        return False
    pairs = zip(declared, shape, strict=True)
    return all(dim == size for dim, size in pairs if isinstance(dim, int))


class Problem:
    """Raises `ValueError` for what the user has given, and that cannot be right."""

    def __init__(
        self,
        function: Function,
        dims: Mapping[str, int],
        specs: Sequence[str],
        examination: Examination,
        *,
        is_signless: bool,
    ) -> None:
        self.function = function
        self.slots = function.inputs
        self.examination = examination
        self._hints = examination.hints
        self._conventions = function.conventions
        self._is_signless = is_signless
        self.dimensions = Dimensions(self.slots, self._hints.equal_axes)
        self.pinned: dict[str, int] = {}  # by the user, or by a weight
        self._pinned_by: dict[str, str] = {}
        self._pinned_by_files: set[str] = set()
        self._unnamed_size = dims.get(UNNAMED)
        self.given = given.assign(specs, self.slots)
        self._given_inputs: dict[int, tuple[Input, Array]] = {}
        for axis, size in self._hints.fixed.items():
            if axis in self.dimensions.at:
                self._pin(self.dimensions.at[axis].name, size, "the model's weights")
        self._fixed_by_weights = set(self.pinned)
        for name, size in dims.items():
            meant = self._conventions.aliases.get(name, (name,))
            for dimension in filter(None, map(self.dimensions.named, meant)):
                self._fixed_by_weights.discard(dimension.name)
                self._pin(dimension.name, size, f"--dim {name}={size}")
        for position, rule in self.given.items():
            if not given.is_bare_number(rule):
                self._take(position, rule)
        self._check_makeable()

    def _pin(self, name: str, size: int, by: str) -> None:
        if self.pinned.setdefault(name, size) != size:
            raise ValueError(
                f"{by} disagrees with {self._pinned_by[name]}: "
                f"'{name}' would be both {size} and {self.pinned[name]}"
            )
        self._pinned_by.setdefault(name, by)

    def _take(self, position: int, rule: Rule) -> None:
        slot = self.slots[position]
        label = slot.label(position)
        array = given.read(rule)
        given_as = given.type_as_given(rule, array)
        array = given.converted(rule, array, slot, label, is_signless=self._is_signless)
        if not _can_hold(slot, array.shape):
            shape = "x".join(map(str, array.shape)) or "of a scalar"
            raise ValueError(
                f"{given.shown(rule)} has the shape {shape}, and '{label}' takes {slot.type}"
            )
        if slot.shape != UNKNOWN_RANK:
            self._pin_by_shape(position, array.shape, given.shown(rule))
        if slot.shape is not None:
            slot = replace(slot, shape=array.shape)
        self._given_inputs[position] = Input(slot, position, rule, given_as), array

    def _pin_by_shape(self, position: int, shape: Shape, by: str) -> None:
        for axis, size in enumerate(shape):
            dimension = self.dimensions.at.get((position, axis))
            if not dimension:
                continue
            name = dimension.name
            self._fixed_by_weights.discard(name)
            # Exporters give one name to sizes that may differ, so a runtime has the last word.
            if not (name in self._pinned_by_files and self.examination.trial):
                is_new = name not in self.pinned
                self._pin(name, size, by)
                if is_new:
                    self._pinned_by_files.add(name)

    def _check_makeable(self) -> None:
        for position, slot in enumerate(self.slots):
            if position in self._given_inputs:
                continue
            label = slot.label(position)
            advice = f"Give it with --input {label}=@FILE.npy"
            if slot.is_numeric and slot.dtype not in DTYPES:
                raise ValueError(f"'{label}' has the type {slot.dtype}. {advice}")
            if slot.shape == UNKNOWN_RANK:
                raise ValueError(f"'{label}' declares no shape. {advice}")

    @property
    def free_dimensions(self) -> list[str]:
        return [name for name in self.dimensions.by_name if name not in self.pinned]

    def _usual_sizes(self) -> dict[str, int]:
        at = self.dimensions.at
        usual = {at[axis].name: size for axis, size in self._hints.usual.items() if axis in at}
        usual |= self._conventions.sizes
        if self._unnamed_size is not None:
            usual |= dict.fromkeys(self._unnamed, self._unnamed_size)
        return usual

    @property
    def _unnamed(self) -> list[str]:
        return [name for name, each in self.dimensions.by_name.items() if not each.is_named]

    def sizes(self, guess: Guess) -> dict[str, int]:
        return self.dimensions.sizes({**guess.sizes, **self.pinned}, self._usual_sizes())

    def keeps_the_users_sizes(self, guess: Guess) -> bool:
        """`--dim '?=64'` need not hold for channels, but it must hold for something."""
        sizes = self.sizes(guess)
        return self._unnamed_size in (None, *(sizes[name] for name in self._unnamed))

    def _sequence_length(self, shapes: Sequence[Shape]) -> int:
        """Of the first input that is a batch of sequences: its dynamic axis, or else its second."""
        for position, shape in enumerate(shapes):
            dynamic = [
                axis for axis in range(1, len(shape)) if (position, axis) in self.dimensions.at
            ]
            if max(shape[1:], default=0) > 1:
                return max(shape[axis] for axis in dynamic or [1])
        return max((size for shape in shapes for size in shape), default=1)

    def _table_size(self, position: int, shapes: Sequence[Shape]) -> int | None:
        tables = self._hints.tables.get(position, [])
        sizes = [each if isinstance(each, int) else shapes[each[0]][each[1]] for each in tables]
        return min(filter(None, sizes), default=None)

    def _made_input(self, position: int, guess: Guess, shapes: Sequence[Shape]) -> Input:
        slot = self.slots[position]
        wanted = Input(replace(slot, shape=slot.shape and shapes[position]), position)
        if position in self.given:
            if slot.shape is None:  # IREE's tools take a bare number only for a scalar
                wanted = replace(wanted, given_as=slot.dtype)
            return replace(wanted, rule=self.given[position])
        if position in guess.rules:
            return replace(wanted, rule=guess.rules[position])
        if slot.name in self._conventions.rules:
            return replace(wanted, rule=self._conventions.rules[slot.name])
        table_size = self._table_size(position, shapes)
        rule = values.first_rule(
            wanted,
            is_count=position in self._hints.counts and not table_size,
            is_shape=position in self._hints.shapes and not table_size,
            must_be_positive=position in self._hints.positive,
        )
        if rule.kind == Kind.LENGTH:
            rule = values.constant(self._sequence_length(shapes))
        wanted = replace(wanted, rule=rule)
        if table_size and values.is_integer(slot):
            return replace(wanted, rule=values.within_table(wanted, table_size))
        return wanted

    def shapes(self, guess: Guess) -> list[Shape]:
        sizes = self.sizes(guess)
        shapes = {position: taken[1].shape for position, taken in self._given_inputs.items()}
        made = [position for position in range(len(self.slots)) if position not in shapes]
        shapes |= {position: self.dimensions.shape(position, sizes) for position in made}
        return [shapes[position] for position in range(len(self.slots))]

    def inputs(self, guess: Guess) -> list[Input]:
        shapes = self.shapes(guess)
        taken = {position: each for position, (each, _) in self._given_inputs.items()}
        return [taken.get(at) or self._made_input(at, guess, shapes) for at in range(len(shapes))]

    def array(self, wanted: Input) -> Any:
        if wanted.position in self._given_inputs:
            return self._given_inputs[wanted.position][1]
        return array_of(wanted, is_signless=self._is_signless)

    def check_tables(self, guess: Guess) -> None:
        """For the user's own ids, where no runtime would refuse them."""
        shapes = self.shapes(guess)
        for position, (taken, array) in self._given_inputs.items():
            size = self._table_size(position, shapes)
            if size and values.is_integer(taken.slot) and array.size and array.max() >= size:
                raise ValueError(
                    f"{given.shown(taken.rule)} holds {array.max()}, and '{taken.name}' looks up "
                    f"a table of {size:,} entries"
                )

    def solution(self, guess: Guess) -> Solution:
        sizes = self.sizes(guess)
        inputs = self.inputs(guess)
        by_user = self.pinned.keys() - self._fixed_by_weights
        by_user |= {name for name in self._unnamed if sizes[name] == self._unnamed_size}
        by_user |= {name for name in sizes if value_of(name, sizes) == sizes[name]}
        notes = list(self._conventions.notes)
        if assumed := [f"{name}={size}" for name, size in sizes.items() if name not in by_user]:
            notes.append(f"Assumed sizes: {', '.join(assumed)}")
        if chosen := list(filter(None, map(values.in_words, inputs))):
            notes.append(f"Assumed values: {'; '.join(chosen)}")
        ours = [each for each in inputs if each.position not in self.given]
        seeded = [each.name for each in ours if each.rule.kind != Kind.EXAMPLE]
        if self.given and seeded:
            notes.append(f"Not given, and so seeded: {some_of(seeded)}")
        return Solution(tuple(inputs), sizes, self.dimensions.items(sizes), tuple(notes))


def array_of(wanted: Input, *, is_signless: bool = True) -> Any:
    rule = wanted.rule
    if rule.kind != Kind.GIVEN:
        return values.make(wanted)
    slot: Slot = wanted.slot
    array = given.converted(rule, given.read(rule), slot, wanted.name, is_signless=is_signless)
    return np.broadcast_to(array, wanted.shape)
