"""A model's operators under ONNX's names, and what they say about its inputs. Pure."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ireebench_async.artifacts.inputs.hints import Blame, Hints

# These give the values of their first input again, in another order or type.
_REARRANGING = frozenset(
    [
        "Identity",
        "Cast",
        "CastLike",
        "Reshape",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Transpose",
        "Slice",
        "Split",
        "Expand",
        "Tile",
        "Gather",
        "GatherElements",
    ]
)
_ARITHMETIC = frozenset(
    [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Min",
        "Max",
        "Clip",
        "ReduceMax",
        "ReduceMin",
        "Ceil",
        "Floor",
        "And",
    ]
)
# By operator, the places of its arguments that hold such a thing.
_COUNTS = {
    "Loop": (0, 1),
    "Range": (1, 2),
    "Tile": (1,),
    "TopK": (1,),
    "OneHot": (1,),
    "Slice": (2, 4),
    "Less": (1,),
    "LessOrEqual": (1,),
    "Greater": (0,),
    "GreaterOrEqual": (1,),
    "Resize": (2,),
    "Upsample": (1,),
    "LSTM": (4,),
    "GRU": (4,),
    "RNN": (4,),
}
_SHAPES = {"Reshape": (1,), "Expand": (1,), "ConstantOfShape": (0,), "Resize": (3,)}
_LOOKUPS = ("Gather", "GatherElements", "ScatterElements")
_MOST_NEIGHBOURS = 40


class Node(NamedTuple):
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    axis: int = 0


class Graph:
    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[str], weights: Mapping[str, Sequence[int]]
    ) -> None:
        """`nodes` include those of subgraphs. `weights` are the shapes of constants."""
        self._nodes = nodes
        self._inputs = inputs
        self._weights = dict(weights)
        self._producers: defaultdict[str, list[int]] = defaultdict(list)
        self._users: defaultdict[str, list[tuple[Node, int]]] = defaultdict(list)
        for index, node in enumerate(nodes):
            for name in filter(None, node.outputs):
                self._producers[name].append(index)
            for place, name in enumerate(node.inputs):
                self._users[name].append((node, place))
            if (
                node.op in ("Identity", "Cast", "DequantizeLinear")
                and node.inputs[0] in self._weights
            ):
                self._weights[node.outputs[0]] = self._weights[node.inputs[0]]

    def _uses(self, start: str, also_through: Collection[str] = ()) -> Iterator[tuple[Node, int]]:
        """Each argument that the values of a tensor reach."""
        pending = [start]
        seen = {start}
        while pending:
            for node, place in self._users[pending.pop()]:
                yield node, place
                is_rearranged = node.op == "Concat" or (node.op in _REARRANGING and place == 0)
                if is_rearranged or node.op in also_through:
                    new = set(filter(None, node.outputs)) - seen
                    seen |= new
                    pending += new

    def _table_sizes(self, name: str) -> Iterator[int]:
        for node, place in self._uses(name):
            shape = self._weights.get(node.inputs[0])
            if (
                node.op in _LOOKUPS
                and place == 1
                and shape
                and -len(shape) <= node.axis < len(shape)
            ):
                yield shape[node.axis]

    def hints(self) -> Hints:
        hints = Hints()
        for position, name in enumerate(self._inputs):
            hints.tables[position] = list(self._table_sizes(name))
            for node, place in self._uses(name, also_through=_ARITHMETIC):
                if place in _COUNTS.get(node.op, ()):
                    hints.counts.add(position)
                if place in _SHAPES.get(node.op, ()):
                    hints.shapes.add(position)
        return hints

    def _leading_to(self, index: int) -> list[int]:
        """That node and all that it depends on, the nearest first."""
        found = [index]
        seen = {index}
        for current in found:
            for name in self._nodes[current].inputs:
                new = [each for each in self._producers.get(name, ()) if each not in seen]
                seen.update(new)
                found += new
        return found

    def blame(self, index: int) -> Blame:
        nodes = self._leading_to(index)
        used = {name for each in nodes for name in self._nodes[each].inputs}
        near = (name for each in nodes[:_MOST_NEIGHBOURS] for name in self._nodes[each].inputs)
        numbers = (size for name in near for size in self._weights.get(name, ()))
        return Blame(
            index,
            earlier=frozenset(nodes),
            inputs=frozenset(at for at, name in enumerate(self._inputs) if name in used),
            numbers=tuple(dict.fromkeys(numbers)),
        )

    def downstream_of(self, ops: Collection[str]) -> set[str]:
        """The tensors whose values depend on such an operator."""
        pending = [name for node in self._nodes if node.op in ops for name in node.outputs]
        reached = set(pending)
        while pending:
            for node, _ in self._users[pending.pop()]:
                new = set(filter(None, node.outputs)) - reached
                reached |= new
                pending += new
        return reached
