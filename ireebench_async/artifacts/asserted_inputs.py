"""What a module's function takes, by the checks in its bytecode.

A module from PyTorch declares nothing, but it checks each tensor that it uses as it is called.
"""

import re

from ireebench_async.artifacts.signature import UNKNOWN, Slot
from ireebench_async.artifacts.toolchain import runtime_program
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.support.process import run_program

_ASSIGNMENT = re.compile(
    r"\s*%(?P<register>[ir]\d+)\S* = (?:vm\.const\.i(?:32|64) (?P<value>\d+))?"
)
_ASSERTION = re.compile(r"@hal\.buffer_view\.assert[^(]*\((?P<operands>.*)\)")
# An element type has its kind in the top byte, and its bits in the lowest.
_KINDS = {0x10: "i", 0x11: "i", 0x12: "ui", 0x21: "f", 0x22: "bf"}


def _slot(element_type: int | None, dims: list[int | None]) -> Slot:
    if not element_type or element_type >> 24 not in _KINDS:
        return UNKNOWN
    dtype = f"{_KINDS[element_type >> 24]}{element_type & 0xFF}"
    return Slot(dtype, tuple("?" if size is None else size for size in dims))


def parse_assertions(disassembly: str) -> dict[int, Slot]:
    """Of one function, by the positions of its arguments. Registers are used again and again."""
    registers: dict[str, int | None] = {}  # None for what is no constant
    slots = {}
    for line in disassembly.splitlines():
        if assigned := _ASSIGNMENT.match(line):
            registers[assigned["register"]] = int(assigned["value"]) if assigned["value"] else None
        elif asserted := _ASSERTION.search(line):
            names = re.findall(r"%([ir]\d+)", asserted["operands"].lower())
            if len(names) >= 4 and names[0] not in registers:
                view, _message, element_type, _encoding, *dims = names
                slots[int(view[1:])] = _slot(
                    registers.get(element_type), list(map(registers.get, dims))
                )
    return slots


async def asserted_inputs(
    workshop: Workshop, digest: str, function: str, build: str | None
) -> dict[int, Slot]:
    async def read() -> dict[int, Slot]:
        tool = runtime_program(build, "iree-dump-module")
        flags = ["--output=disassembly", f"--function={function}$async"]
        done = await run_program([tool, *flags, workshop.cache.blob(digest)], timeout=120)
        return parse_assertions(done.text)

    key = (digest, function, build)
    return await workshop.cache.memo("assertions", key, dict[int, Slot], read, is_final=bool)
