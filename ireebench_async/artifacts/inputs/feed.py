"""What one function of a model is fed. It is settled once, for all runtimes and variants."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.inputs.rule import Rule
from ireebench_async.artifacts.signature import Function, Slot

# The slack of quantized integers. It marks them as such, and adds no whole step to a tolerance.
HALF_A_STEP = 0.5


class Value(Struct, frozen=True):
    """An array as a blob of raw bytes. What is no array of numbers is JSON there."""

    dtype: str
    shape: tuple[int, ...]
    digest: str
    slack: float = 0.0  # how far off a right answer may be, for an output that was quantized

    def spec(self, path: str | Path) -> str:
        """As IREE's tools take it: `2x3xf32=@path`."""
        dims = "".join(f"{dim}x" for dim in self.shape)
        return f"{dims}{self.dtype}=@{path}"


class Input(Struct, frozen=True):
    slot: Slot  # with its real shape
    position: int
    rule: Rule = Rule()
    # The type that the user's spec has, if IREE's tools can take that spec as it is.
    given_as: str | None = None

    @property
    def name(self) -> str:
        return self.slot.label(self.position)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(int, self.slot.shape or ()))


class Solution(Struct, frozen=True):
    inputs: tuple[Input, ...] = ()
    dims: dict[str, int] = {}
    items: int = 1
    notes: tuple[str, ...] = ()


class Feed(Struct, frozen=True):
    function: str | None  # None where the format does not name it
    signature: Function | None
    solution: Solution = Solution()
    values: tuple[Value, ...] = ()

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.solution.inputs

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [each.shape for each in self.inputs]

    def specs(self, blob: Callable[[str], Path]) -> list[str]:
        """For a job. `blob` gives the file of a digest."""
        return [value.spec(blob(value.digest)) for value in self.values]
