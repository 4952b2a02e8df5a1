"""Where the values of a function's inputs go: into tables, counts, and logarithms."""

from collections.abc import Iterable
from typing import Any

from iree.compiler import ir

from ireebench_async.artifacts.formats.mlir.shapes import Shapes, rank_of
from ireebench_async.artifacts.inputs.hints import Hints

_CASTS = ("arith.index_cast", "arith.ext", "arith.trunc", "arith.fpto", "arith.select")
_MOVES = ("tensor.extract", "tensor.cast", "tensor.collapse", "tensor.expand", "tensor.concat")
_ARITHMETIC = ("arith.addi", "arith.subi", "arith.muli", "arith.div", "arith.max", "arith.min")
_NEEDS_POSITIVE = ("math.log", "math.log2", "math.log10", "math.sqrt", "math.rsqrt", "math.powf")


class Flows:
    def __init__(self, arguments: dict[Any, int], shapes: Shapes, hints: Hints) -> None:
        self._shapes = shapes
        self._hints = hints
        self._inputs = {value: {position} for value, position in arguments.items()}

    def _reaching(self, values: Iterable[Any]) -> set[int]:
        return {position for value in values for position in self._inputs.get(value, ())}

    def _pass(self, sources: Iterable[Any], targets: Iterable[Any]) -> None:
        for source, target in zip(sources, targets, strict=False):
            self._inputs[target] = self._reaching([source, target])

    def follow(self, operations: Iterable[Any]) -> None:
        """In the program's order."""
        for operation in operations:
            operands = list(operation.operands)
            self._note_use(operation.name, operands)
            self._pass_on(operation, operands)

    def _pass_on(self, operation: Any, operands: list[Any]) -> None:
        name = operation.name
        if name in ("linalg.generic", "scf.while"):
            self._pass(operands, operation.regions[0].blocks[0].arguments)
        elif name == "linalg.yield":
            self._pass(operands, operation.parent.results)
        elif name.startswith((*_MOVES, *_CASTS, *_ARITHMETIC)):
            if name.startswith("tensor.extract"):  # its other operands only say from where
                operands = operands[:1]
            self._inputs |= dict.fromkeys(operation.results, self._reaching(operands))

    def _note_lookup(self, table: Any, axis: int, index: Any) -> None:
        size = self._shapes.size_of(table, axis)
        if size is None:
            return
        for position in self._reaching([index]):
            self._hints.tables.setdefault(position, []).append(size)

    def _note_use(self, name: str, operands: list[Any]) -> None:
        hints = self._hints
        if name == "tensor.extract" and rank_of(operands[0]):
            for axis, index in enumerate(operands[1:]):
                self._note_lookup(operands[0], axis, index)
        elif name == "iree_linalg_ext.gather":
            self._note_lookup(operands[0], 0, operands[1])
        elif name == "scf.for":
            hints.counts |= self._reaching(operands[1:3])  # its end and its step
        elif name == "arith.cmpi" and not isinstance(operands[0].type, ir.RankedTensorType):
            hints.counts |= self._reaching(operands[1:]) - self._reaching(operands[:1])
        elif name == "tensor.empty":
            hints.shapes |= self._reaching(operands)
        elif name in _NEEDS_POSITIVE:
            hints.positive |= self._reaching(operands[:1])
