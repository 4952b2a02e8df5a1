"""Which sizes in a function of linalg must be equal, as classes of a union-find."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

from iree.compiler import ir

from ireebench_async.artifacts.inputs.hints import Hints
from ireebench_async.artifacts.inputs.sizes import Axis

_SAME_SHAPE = ("tensor.cast", "flow.tensor.clone", "linalg.softmax", "util.optimization_barrier")
_ELEMENTWISE = ("arith.", "math.")


def rank_of(value: Any) -> int | None:
    return value.type.rank if isinstance(value.type, ir.RankedTensorType) else None


def _integer(value: Any) -> int | None:
    owner = value.owner
    if isinstance(owner, ir.Block) or owner.operation.name != "arith.constant":
        return None
    constant = owner.attributes["value"]
    if not isinstance(constant, ir.IntegerAttr):
        return None
    return int(constant.value)


class Shapes:
    """A node is a size: an int, a tensor's axis, a loop of one operator, or an index value."""

    def __init__(self, arguments: dict[Any, int]) -> None:
        self._arguments = arguments
        self._parents: dict[Hashable, Hashable] = {}

    def _root(self, node: Hashable) -> Hashable:
        while node in self._parents:
            parent = self._parents[node]
            self._parents[node] = self._parents.get(parent, parent)
            node = parent
        return node

    def _join(self, *nodes: Hashable) -> None:
        roots = list(dict.fromkeys(map(self._root, nodes)))
        leader = next((root for root in roots if isinstance(root, int)), roots[0])
        self._parents |= {
            root: leader for root in roots if root != leader and not isinstance(root, int)
        }

    @staticmethod
    def _axis(tensor: Any, axis: int) -> Hashable:
        if tensor.type.is_dynamic_dim(axis):
            return tensor, axis
        return int(tensor.type.shape[axis])

    @staticmethod
    def _number(value: Any) -> Hashable:
        constant = _integer(value)
        if constant is None:  # then it is known only to be equal to itself
            return value, "value"
        return constant

    def _join_axes(self, tensors: Iterable[Any], but: Iterable[int] = ()) -> None:
        ranked = [tensor for tensor in tensors if rank_of(tensor)]
        if len({rank_of(tensor) for tensor in ranked}) == 1:
            for axis in set(range(ranked[0].type.rank)) - set(but):
                self._join(*(self._axis(tensor, axis) for tensor in ranked))

    def learn(self, operation: Any) -> None:
        name = operation.name
        operands = list(operation.operands)
        results = list(operation.results)
        if name == "linalg.generic":
            self._learn_loops(operation, operands, results)
        elif (
            name in ("arith.index_cast", "arith.extsi", "arith.trunci")
            and rank_of(operands[0]) is None
        ):
            self._join(self._number(operands[0]), self._number(results[0]))
        elif name in _SAME_SHAPE or name.startswith(_ELEMENTWISE):
            self._join_axes([*operands, *results])
        elif name == "tensor.pad":
            paddings = zip(
                operation.attributes["static_low"], operation.attributes["static_high"], strict=True
            )
            self._join_axes(
                [operands[0], *results], [at for at, pad in enumerate(paddings) if any(pad)]
            )
        elif name == "tensor.concat":
            self._join_axes([*operands, *results], [operation.attributes["dim"].value])
        elif name in ("tensor.collapse_shape", "tensor.expand_shape"):
            self._learn_groups(
                operation, *sorted([operands[0], results[0]], key=lambda each: each.type.rank)
            )
        elif name in ("tensor.empty", "hal.tensor.import") and rank_of(results[0]):
            dynamic = [
                at for at in range(results[0].type.rank) if results[0].type.is_dynamic_dim(at)
            ]
            sizes = [operand for operand in operands if isinstance(operand.type, ir.IndexType)]
            for axis, size in zip(dynamic, sizes, strict=False):
                self._join(self._axis(results[0], axis), self._number(size))
        elif name == "tensor.dim" and rank_of(operands[0]) and _integer(operands[1]) is not None:
            self._join(
                self._axis(operands[0], _integer(operands[1]) or 0), self._number(results[0])
            )
        elif name == "cf.assert":
            self._learn_assertion(operands[0].owner)

    def _learn_loops(self, operation: Any, operands: list[Any], results: list[Any]) -> None:
        """Axes that one loop runs along are equal."""
        operator = object()
        for operand, mapping in zip(operands, operation.attributes["indexing_maps"], strict=True):
            for axis, index in enumerate(mapping.value.results):
                if re.fullmatch(r"d\d+", str(index)):
                    self._join(self._axis(operand, axis), (operator, str(index)))
        for initial, result in zip(operands[::-1], results[::-1], strict=False):
            self._join_axes([initial, result])

    def _learn_groups(self, operation: Any, narrow: Any, wide: Any) -> None:
        for axis, group in enumerate(operation.attributes["reassociation"]):
            sizes = [self._axis(wide, each.value) for each in group]
            not_one = [size for size in sizes if size != 1]
            if len(not_one) == 1:
                self._join(self._axis(narrow, axis), *not_one)

    def _learn_assertion(self, condition: Any) -> None:
        if isinstance(condition, ir.Block) or condition.operation.name != "arith.cmpi":
            return
        is_equality = condition.attributes["predicate"].value == 0
        if is_equality:
            self._join(*map(self._number, condition.operands))

    def _input_axes(self) -> Iterable[tuple[Axis, Hashable]]:
        for value, position in self._arguments.items():
            for axis in range(rank_of(value) or 0):
                if value.type.is_dynamic_dim(axis):
                    yield (position, axis), self._root((value, axis))

    def size_of(self, tensor: Any, axis: int) -> int | Axis | None:
        """A number, or the axis of an input that has the same size."""
        root = self._root(self._axis(tensor, axis))
        if isinstance(root, int):
            return root
        return next((place for place, its_root in self._input_axes() if its_root == root), None)

    def tell(self, hints: Hints) -> None:
        classes: defaultdict[Hashable, list[Axis]] = defaultdict(list)
        for place, root in self._input_axes():
            classes[root].append(place)
            if isinstance(root, int):
                hints.fixed[place] = root
        hints.equal_axes = [axes for root, axes in classes.items() if not isinstance(root, int)]
