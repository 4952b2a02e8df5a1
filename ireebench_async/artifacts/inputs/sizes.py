"""A function's dynamic dimensions: their names, usual sizes, and the shapes they give. Pure."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ireebench_async.artifacts.signature import Function, Slot

UNNAMED = "?"
USUAL_BATCH = 1
USUAL_SIZE = 32
Axis = tuple[int, int]  # an input's position, and one of its axes
Shape = tuple[int, ...]
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}
_LONGEST_EXPRESSION = 200


def _evaluate(node: ast.expr, sizes: Mapping[str, int]) -> int:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.Name():
            return sizes[node.id]
        case ast.BinOp():
            combine = _OPERATORS[type(node.op)]
            return combine(_evaluate(node.left, sizes), _evaluate(node.right, sizes))
        case ast.Call(func=ast.Name(id="floor"), args=[inner]):
            return _evaluate(inner, sizes)
    raise ValueError("no arithmetic")


def value_of(expression: str, sizes: Mapping[str, int]) -> int | None:
    """Of a name such as `past + 1`. None for a plain name, or if a part of it is unknown."""
    if expression.isidentifier() or len(expression) > _LONGEST_EXPRESSION:
        return None
    try:
        value = _evaluate(ast.parse(expression.strip(), mode="eval").body, sizes)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None
    if value < 0:
        return None
    return value


def with_sizes(declared: Iterable[int | str], sizes: Mapping[str, int], *, unknown: int) -> Shape:
    return tuple(sizes.get(dim, unknown) if isinstance(dim, str) else dim for dim in declared)


@dataclass
class Dimension:
    name: str  # its own, or INPUT:AXIS
    is_named: bool
    axes: list[Axis] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)  # of those that must be equal to it

    @property
    def is_batch(self) -> bool:
        return "batch" in self.name.lower() or all(axis == 0 for _, axis in self.axes)

    @property
    def usual_size(self) -> int:
        """One that is only ever a first axis is a batch, and so is one that says so."""
        is_ever_first = any(axis == 0 for _, axis in self.axes)
        return USUAL_BATCH if self.is_batch and is_ever_first else USUAL_SIZE


class Dimensions:
    def __init__(self, slots: Sequence[Slot], equal_axes: Iterable[Sequence[Axis]] = ()) -> None:
        self._slots = slots
        self.by_name: dict[str, Dimension] = {}
        for position, slot in enumerate(slots):
            for axis, dim in enumerate(slot.shape or ()):
                if isinstance(dim, str):
                    is_named = dim != UNNAMED
                    name = dim if is_named else f"{slot.label(position)}:{axis}"
                    dimension = self.by_name.setdefault(name, Dimension(name, is_named))
                    dimension.axes.append((position, axis))
        self.at = {axis: each for each in self.by_name.values() for axis in each.axes}
        for axes in equal_axes:
            self._merge([self.at[axis] for axis in sorted(axes) if axis in self.at])

    def _merge(self, dimensions: list[Dimension]) -> None:
        for other in dimensions[1:]:
            first = dimensions[0]
            if other is not first and other.name in self.by_name:
                del self.by_name[other.name]
                first.axes += other.axes
                first.aliases += [other.name, *other.aliases]
                self.at |= dict.fromkeys(other.axes, first)

    @property
    def settable(self) -> set[str]:
        names = {name for each in self.by_name.values() for name in (each.name, *each.aliases)}
        if not all(each.is_named for each in self.by_name.values()):
            names.add(UNNAMED)
        return names

    def named(self, name: str) -> Dimension | None:
        matching = (each for each in self.by_name.values() if name in (each.name, *each.aliases))
        return next(matching, None)

    def sizes(self, chosen: Mapping[str, int], usual: Mapping[str, int]) -> dict[str, int]:
        """Of all of them. One that is not chosen follows from others, or has its usual size."""
        sizes = {name: usual.get(name, each.usual_size) for name, each in self.by_name.items()}
        sizes |= chosen
        for name in self.by_name.keys() - chosen.keys():
            if not self.by_name[name].is_named:
                continue
            value = value_of(name, sizes)
            if value is not None:
                sizes[name] = value
        return sizes

    def shape(self, position: int, sizes: Mapping[str, int]) -> Shape:
        return tuple(
            sizes[self.at[position, axis].name] if isinstance(dim, str) else dim
            for axis, dim in enumerate(self._slots[position].shape or ())
        )

    def items(self, sizes: Mapping[str, int]) -> int:
        """How many one call works on: its batch, where that is dynamic."""
        batches = [each for each in self.by_name.values() if re.search("(?i)batch", each.name)]
        batch = next(iter(batches), self.at.get((0, 0)))
        if not batch:
            return 1
        return sizes[batch.name]


def settable_names(function: Function) -> set[str]:
    """Those that --dim may use."""
    return Dimensions(function.inputs).settable | function.conventions.aliases.keys()
