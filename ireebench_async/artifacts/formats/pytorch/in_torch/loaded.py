"""A model of either kind, once it is loaded."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Input:
    name: str
    shape: list[int | str]  # a dynamic dimension is a name
    example: Any  # a tensor at the usual sizes, which the model takes
    is_example_meant: bool = False  # its values are the user's, and are to be fed
    constant: int | None = None
    tokens: list[int] | None = None  # as `Kind.TOKENS` has its numbers


@dataclass
class Loaded:
    """`module` takes the inputs in their order, and gives a tuple of tensors."""

    module: Any
    inputs: list[Input]
    output_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def examples(self) -> list[Any]:
        return [each.example for each in self.inputs]
