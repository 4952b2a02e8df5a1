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
    # Its numbers: the vocabulary's size, the token to end with or -1, and then those to avoid.
    TOKENS = "tokens"
    EXAMPLE = "example"  # the model's own, in its spec, repeated or cut to the shape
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


class Conventions(Struct, frozen=True):
    """What a model says of its inputs beyond their types, as its config or its examples do."""

    sizes: dict[str, int] = {}  # the usual ones of its dynamic dimensions
    aliases: dict[str, tuple[str, ...]] = {}  # further names for --dim, with what each one sets
    rules: dict[str, Rule] = {}  # by the input's name
    notes: tuple[str, ...] = ()
