"""What a format can tell of valid inputs: from its graph, and by running the model."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ireebench_async.artifacts.inputs.sizes import Axis


@dataclass
class Hints:
    """Inputs are given by their positions."""

    equal_axes: list[list[Axis]] = field(default_factory=list)
    fixed: dict[Axis, int] = field(default_factory=dict)  # by a weight
    usual: dict[Axis, int] = field(default_factory=dict)  # the size that the file was saved with
    # The tables that an input looks up: each one's size, or the axis of an input that is the table.
    tables: dict[int, list[int | Axis]] = field(default_factory=dict)
    counts: set[int] = field(default_factory=set)  # of turns, of elements, or a factor
    shapes: set[int] = field(default_factory=set)
    positive: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Blame:
    """The operator that a runtime stopped at."""

    place: Hashable = None
    earlier: frozenset[Hashable] = frozenset()  # the places that lead to it
    inputs: frozenset[int] | None = None  # that reach it. None if unknown
    numbers: tuple[int, ...] = ()  # the sizes of the weights around it, the nearest first


class Rejected(Exception):
    """The runtime has loaded the model, and does not take these inputs."""

    def __init__(self, message: str, blame: Blame) -> None:
        super().__init__(message)
        self.blame = blame


class CannotTry(Exception):
    """The runtime cannot load the model or take its types, so it has no say about inputs."""


@dataclass
class Examination:
    hints: Hints = field(default_factory=Hints)
    runtime: str = ""  # the name of what `trial` runs
    trial: Callable[[Sequence[Any]], Sequence[Any]] | None = None  # from inputs to outputs
