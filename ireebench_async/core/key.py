"""A case's key: the stable, readable name that the history follows."""

import re
from enum import StrEnum
from typing import Self

from msgspec import Struct

# A model's name may hold slashes, so it takes whatever the other parts leave.
_KEY = re.compile(
    r"(?P<model>.+?)/(?P<runtime>[^/]+)/(?P<variant>[^/]+)/(?P<driver>[^/]+)"
    r"/(?P<place>(?!\d+t(?:/|$)|static$)[^/=]+)(?:/(?P<threads>\d+)t)?"
    r"(?:/(?P<shape>[^/]+=\d+))?(?P<static>/static)?"
)
_GPU_PLACE = re.compile(r"gpu(\d+)")


class Side(StrEnum):
    """What ends a key in a comparison. It also ends the names that old configs give."""

    A = "@A"
    B = "@B"

    def tag(self, key: str) -> str:
        return key + self.value

    def untag(self, key: str) -> str:
        return key.removesuffix(self.value)


def without_side(key: str) -> str:
    """The key that both sides of a pair came from."""
    if key.endswith(Side.A):
        return Side.A.untag(key)
    return Side.B.untag(key)


def gpu_place(position: int) -> str:
    """For the GPU at that position in a profile's list. It also names that GPU's lane."""
    return f"gpu{position}"


class CaseKey(Struct, frozen=True):
    model: str
    runtime: str
    variant: str
    driver: str
    place: str  # a choice of cores, or a GPU
    threads: int | None = None  # only when the user chose a number
    shape: str = ""  # only when there are several
    static: bool = False

    def __str__(self) -> str:
        parts = [self.model, self.runtime, self.variant, self.driver, self.place]
        if self.threads:
            parts.append(f"{self.threads}t")
        if self.shape:
            parts.append(self.shape)
        if self.static:
            parts.append("static")
        return "/".join(parts)

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Without its side. None for a name from one of IREE's old configs."""
        match = _KEY.fullmatch(without_side(text))
        if not match:
            return None
        parts = match.groupdict()
        threads = parts.pop("threads")
        shape = parts.pop("shape") or ""
        static = bool(parts.pop("static"))
        return cls(**parts, threads=int(threads) if threads else None, shape=shape, static=static)

    @property
    def gpu(self) -> int | None:
        """Its GPU's position in the profile's list."""
        match = _GPU_PLACE.fullmatch(self.place)
        return int(match[1]) if match else None
