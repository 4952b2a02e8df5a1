"""How an input's values come about."""

from enum import StrEnum

from msgspec import Struct


class Kind(StrEnum):
    SEEDED = "seeded"
    POSITIVE = "positive"
    BELOW = "below"  # its one number
    COUNTING = "counting"  # along the last axis, and below its number if it has one
    CONSTANT = "constant"  # one number for all, or one each
    LENGTH = "length"  # of the sequence. It becomes a constant once the sizes are known
    GIVEN = "given"


class Rule(Struct, frozen=True):
    kind: Kind = Kind.SEEDED
    numbers: tuple[int, ...] = ()
    spec: str = ""  # the user's, without a name
    member: str | None = None  # of an .npz file

    @property
    def scalar(self) -> int:
        """What an argument that is no array gets."""
        if self.kind == Kind.CONSTANT:
            return self.numbers[0]
        return 1
