"""Finding inputs that a runtime takes, by changing what reaches the operator that it stops at."""

import itertools
import math
import re
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ireebench_async.artifacts.inputs import given, values
from ireebench_async.artifacts.inputs.hints import Rejected
from ireebench_async.artifacts.inputs.problem import Guess, Problem, some_of
from ireebench_async.artifacts.inputs.rule import Kind, Rule
from ireebench_async.artifacts.inputs.sizes import Shape, with_sizes
from ireebench_async.artifacts.signature import Slot
from ireebench_async.core.text import excerpt

_SECONDS = 90
_MOST_TRIALS = 5_000
_SECONDS_TO_IMPROVE = 20
_MOST_TRIALS_TO_IMPROVE = 60
_MOST_VALUES_TO_TRY = 50_000_000
_COMMON_SIZES = (3, 224, 28, 64, 128, 256, 16, 8, 4, 2, 80, 96, 112, 299, 384, 416, 512, 640, 1)
_LARGEST_TO_SCAN = 320
_ANY = -1


def _complaint(rejection: Rejected) -> tuple[Hashable, str]:
    """Where and what, whatever the numbers."""
    return rejection.blame.place, re.sub(r"[^A-Za-z]+", " ", str(rejection))


class Search:
    def __init__(self, problem: Problem) -> None:
        assert problem.examination.trial
        self._problem = problem
        self._trial = problem.examination.trial
        self._deadline = time.monotonic() + _SECONDS
        self._trials_left = _MOST_TRIALS
        self._complaints: set[tuple[Hashable, str]] = set()  # that have been worked on

    @property
    def _is_spent(self) -> bool:
        return self._trials_left <= 0 or time.monotonic() > self._deadline

    def _run(self, guess: Guess) -> Sequence[Any]:
        self._trials_left -= 1
        return self._trial([self._problem.array(each) for each in self._problem.inputs(guess)])

    def solve(self) -> Guess:
        """Raises `ValueError` with what to do about it, or `CannotTry`."""
        try:
            found = Guess(), self._run(Guess())
        except Rejected as rejection:
            mended = self._mend(Guess(), rejection, frozenset([rejection.blame.place]))
            if not mended:
                raise ValueError(self._refusal(rejection)) from None
            found = mended
        return self._improved(*found)

    def _mend(
        self, guess: Guess, rejection: Rejected, passed: frozenset[Hashable]
    ) -> tuple[Guess, Sequence[Any]] | None:
        """Depth first. A change counts if the runtime then gets further."""
        self._complaints.add(_complaint(rejection))
        for candidate in self._candidates(guess, self._changes(guess, rejection)):
            try:
                return candidate, self._run(candidate)
            except Rejected as later:
                place = later.blame.place
                if place == rejection.blame.place:  # an operator checks one thing after another
                    is_further = _complaint(later) not in self._complaints
                else:
                    is_further = place not in passed and place not in rejection.blame.earlier
                if not is_further:
                    continue
                if mended := self._mend(candidate, later, passed | {place}):
                    return mended
        return None

    def _candidates(self, guess: Guess, changes: Iterator[Guess]) -> Iterator[Guess]:
        problem = self._problem
        seen = {self._identity(guess)}
        for change in changes:
            if self._is_spent:
                return
            candidate = guess.then(change)
            identity = self._identity(candidate)
            if identity in seen or not problem.keeps_the_users_sizes(candidate):
                continue
            seen.add(identity)
            count = sum(map(math.prod, problem.shapes(candidate)))
            if count <= max(_MOST_VALUES_TO_TRY, sum(map(math.prod, problem.shapes(guess)))):
                yield candidate

    def _identity(self, guess: Guess) -> Hashable:
        return tuple(self._problem.sizes(guess).values()), frozenset(guess.rules.items())

    def _known_shapes(self, guess: Guess) -> list[Shape]:
        """An input that is a shape is most likely that of an output, or of another input."""
        problem = self._problem
        sizes = problem.sizes(guess)
        declared = [slot.shape or () for slot in problem.function.outputs]
        outputs = [with_sizes(shape, sizes, unknown=1) for shape in declared]
        return outputs + problem.shapes(guess)

    def _value_changes(self, guess: Guess, positions: Sequence[int]) -> Iterator[Guess]:
        inputs = self._problem.inputs(guess)
        shapes = self._known_shapes(guess)
        for position in positions:
            if position not in self._problem.given:
                rules = values.other_rules(inputs[position], shapes)
                yield from (Guess(rules={position: rule}) for rule in rules)

    def _groups(self, positions: Sequence[int]) -> list[list[str]]:
        """The dimensions to change together: each alone, and an image's height with its width."""
        dimensions = self._problem.dimensions
        free = [dimensions.by_name[name] for name in self._problem.free_dimensions]
        groups = []
        for position in positions:
            own = [each for each in free if any(at == position for at, _ in each.axes)]
            inner = [each.name for each in own if not each.is_batch]
            groups += [[name] for name in inner]
            groups += [list(pair) for pair in itertools.pairwise(inner)][::-1]
            groups += [[each.name] for each in own if each.is_batch]
        return groups

    def _changes(self, guess: Guess, rejection: Rejected) -> Iterator[Guess]:
        """The likeliest first."""
        blame = rejection.blame
        positions = range(len(self._problem.slots)) if blame.inputs is None else blame.inputs
        groups = self._groups(sorted(positions))

        def resized(sizes: Sequence[int]) -> Iterator[Guess]:
            for size, group in itertools.product(sizes, groups):
                yield Guess(dict.fromkeys(group, size))

        mentioned = [
            int(word) for word in re.findall(r"(?<![\w.])\d{1,6}(?![\w.])", str(rejection))
        ]
        # A size of 1 broadcasts with anything, and so proves little.
        of_weights = [size for size in blame.numbers if size > 1]
        likely = [size for size in of_weights if size in mentioned] + of_weights
        now = set(self._problem.sizes(guess).values())
        related = sorted(now | {a + b for a, b in itertools.product(now, now)})
        size_changes = resized([*likely, *(size for size in related if size > 1)])
        value_changes = self._value_changes(guess, sorted(positions))
        if re.search(r"(?i)indices|index|bounds|out of range", str(rejection)):
            yield from itertools.chain(value_changes, size_changes)
        else:
            yield from itertools.chain(size_changes, value_changes)
        yield from resized([size for size in mentioned if size > 1])
        yield from resized(_COMMON_SIZES)
        yield from resized([size * stride for size in of_weights for stride in (2, 4)])
        yield from resized(range(2, _LARGEST_TO_SCAN))

    def _flaws(self, guess: Guess, outputs: Sequence[Any]) -> int:
        """What a runtime lets pass, though it shows that the inputs are not as they were meant."""
        sizes = self._problem.sizes(guess)
        flaws = 0
        for slot, output in zip(self._problem.function.outputs, outputs, strict=False):
            if isinstance(output, np.ndarray) and slot.is_numeric:
                is_empty = not output.size and 0 not in (slot.shape or ())
                has_nan = output.dtype.kind in "fc" and bool(np.isnan(output).any())
                flaws += sum([is_empty, has_nan, not _is_as_declared(output.shape, slot, sizes)])
        return flaws

    def _improvements(self, guess: Guess, outputs: Sequence[Any]) -> Iterator[Guess]:
        problem = self._problem
        hints = problem.examination.hints
        arrays = [each for each in outputs if isinstance(each, np.ndarray)]
        ours = [each for each in problem.inputs(guess) if each.rule.kind != Kind.GIVEN]
        if any(each.dtype.kind in "fc" and np.isnan(each).any() for each in arrays):
            floats = [each.position for each in ours if not values.is_integer(each.slot)]
            seeded = [each.position for each in ours if each.rule.kind == Kind.SEEDED]
            yield Guess(rules=dict.fromkeys(set(floats) & set(seeded), Rule(Kind.POSITIVE)))
            yield from self._value_changes(guess, floats)
        for slot, output in zip(problem.function.outputs, outputs, strict=False):
            for dim, size in zip(slot.shape or (), getattr(output, "shape", ()), strict=False):
                if dim in problem.free_dimensions and problem.sizes(guess)[str(dim)] == 1:
                    yield Guess({str(dim): size})  # it was broadcast
        integers = [each.position for each in ours if values.is_integer(each.slot)]
        sizing = hints.counts | hints.shapes
        yield from self._value_changes(guess, [at for at in integers if at in sizing])

    def _improved(self, guess: Guess, outputs: Sequence[Any]) -> Guess:
        """Files declare wrong shapes too, so what no change mends is left as it is."""
        self._deadline = time.monotonic() + _SECONDS_TO_IMPROVE
        self._trials_left = _MOST_TRIALS_TO_IMPROVE
        while self._flaws(guess, outputs):
            better = self._better(guess, outputs)
            if not better:
                break
            guess, outputs = better
        return guess

    def _better(self, guess: Guess, outputs: Sequence[Any]) -> tuple[Guess, Sequence[Any]] | None:
        flaws = self._flaws(guess, outputs)
        for candidate in self._candidates(guess, self._improvements(guess, outputs)):
            with suppress(Rejected):
                new_outputs = self._run(candidate)
                if self._flaws(candidate, new_outputs) < flaws:
                    return candidate, new_outputs
        return None

    def _refusal(self, rejection: Rejected) -> str:
        problem = self._problem
        blamed = rejection.blame.inputs
        inputs = [each for each in problem.inputs(Guess()) if not blamed or each.position in blamed]
        described = [f"{each.name} ({each.slot.type})" for each in inputs]
        theirs = [given.shown(each.rule) for each in inputs if each.rule.kind == Kind.GIVEN]
        ours = [each.name for each in inputs if each.rule.kind != Kind.GIVEN]
        text = f"{problem.examination.runtime} does not take {some_of(described) or 'it'}"
        if theirs:
            text += f", from {some_of(theirs)}"
        text += f": {excerpt(str(rejection), 250).rstrip('.')}"
        if not ours:
            return text
        text += f". Give valid values with --input {ours[0]}=@FILE.npy"
        if problem.dimensions.by_name:
            text += f", or other sizes with --dim for {some_of(list(problem.dimensions.by_name))}"
        return text


def _is_as_declared(shape: Shape, slot: Slot, sizes: dict[str, int]) -> bool:
    if len(slot.shape or ()) != len(shape):
        return True
    expected = with_sizes(slot.shape or (), sizes, unknown=_ANY)
    return all(wanted in (_ANY, size) for wanted, size in zip(expected, shape, strict=True))
