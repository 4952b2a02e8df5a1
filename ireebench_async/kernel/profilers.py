"""perf, simpleperf and VTune: the scripts that record a program, and what their samples mean."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import printable
from ireebench_async.kernel.binutils import Disassembled, disassemble
from ireebench_async.support.process import Completed
from ireebench_async.support.scripts import Script
from ireebench_async.transport.shell import words

# What a recording leaves in its folder: the profiler's own file, and its report as text.
DATA = "profile.data"
SAMPLES = "samples.txt"
_NOT_INSTALLED = 98  # a recording script's exit status

_ANNOTATED_FUNCTIONS = 5
# How much of a profile is printed. The listing in its folder has the rest.
_SHOWN_FUNCTIONS = 10
_SHOWN_LISTINGS = 2
_SHOWN_INSTRUCTIONS = 12

# A line for each sample: `7f3a1c f_dispatch_0+0x1c`
_PERF_LINE = re.compile(
    r"^\s*[0-9a-f]+ (?P<symbol>\S.*?)(?:\+0x(?P<offset>[0-9a-f]+))?\s*$", re.MULTILINE
)
# A line for each address: `90.00%  9  0x101c  f_dispatch_0`
_SIMPLEPERF_LINE = re.compile(
    r"^\s*[\d.]+%\s+(?P<count>\d+)\s+(?P<address>0x[0-9a-f]+)\s+(?P<symbol>\S.*?)\s*$", re.MULTILINE
)
_NUMBER = re.compile(r"\d+(\.\d+)?")


@dataclass(frozen=True)
class Place:
    """Where samples fell. perf tells an offset, simpleperf an address, and VTune neither."""

    symbol: str
    offset: int | None = None  # within the function
    address: int | None = None  # within the library

    @property
    def is_exact(self) -> bool:
        return self.offset is not None or self.address is not None


Samples = dict[Place, float]  # a count or a time: only the proportions matter


def _parse_perf(text: str) -> Samples:
    counts: Counter[Place] = Counter()
    for line in _PERF_LINE.finditer(text):
        offset = int(line["offset"], 16) if line["offset"] else None
        counts[Place(line["symbol"], offset)] += 1
    return dict(counts)


def _parse_simpleperf(text: str) -> Samples:
    counts: Counter[Place] = Counter()
    for line in _SIMPLEPERF_LINE.finditer(text):
        counts[Place(line["symbol"], address=int(line["address"], 16))] += int(line["count"])
    return dict(counts)


def _parse_vtune(text: str) -> Samples:
    """CSV of functions and their times. Anything before its header is dropped."""
    start = max(text.find("Function,"), 0)
    seconds: defaultdict[Place, float] = defaultdict(float)  # a name may be in several modules
    for row in csv.reader(text[start:].splitlines()):
        if len(row) > 1 and _NUMBER.fullmatch(row[1]):
            seconds[Place(row[0])] += float(row[1])
    return dict(seconds)


@dataclass(frozen=True)
class _Profiler:
    script: Script
    parse: Callable[[str], Samples]
    how_to_install: str


_PROFILERS = {
    "perf": _Profiler(
        Script(__file__, "record_perf.sh"),
        _parse_perf,
        "Install linux-perf (Debian) or linux-tools (Ubuntu)",
    ),
    "simpleperf": _Profiler(
        Script(__file__, "record_simpleperf.sh"),
        _parse_simpleperf,
        "It is part of Android 9 and later",
    ),
    "vtune": _Profiler(
        Script(__file__, "record_vtune.sh"),
        _parse_vtune,
        "Add VTune's bin64 folder to PATH, in the device's `env`",
    ),
}
PROFILERS = tuple(_PROFILERS)


def record_script(profiler: str, argv: Sequence[str], folder: str) -> str:
    """Shell that runs `argv` under the profiler, and leaves `DATA` and `SAMPLES` in `folder`."""
    script = _PROFILERS[profiler].script.with_variables(
        folder=folder, data=DATA, samples=SAMPLES, not_installed=_NOT_INSTALLED
    )
    return f"set -- {words(argv)}\n{script}"


def check_recording(profiler: str, done: Completed) -> None:
    if not done.status:
        return
    if done.status == _NOT_INSTALLED:
        advice = _PROFILERS[profiler].how_to_install
        raise CaseError(Cause.TOOL_FAILED, f"{profiler} is not installed there. {advice}")
    message = f"{profiler} {done.problem}"
    if b"perf_event_paranoid" in done.stderr:
        message += ". Set the sysctl kernel.perf_event_paranoid to 2 or less"
    raise CaseError(Cause.TOOL_FAILED, message)


def parse_samples(profiler: str, text: str) -> Samples:
    return _PROFILERS[profiler].parse(text)


class Instruction(Struct, frozen=True):
    line: int | None
    text: str
    share: float  # of all samples


class HotFunction(Struct, frozen=True):
    name: str
    share: float
    instructions: tuple[Instruction, ...] = ()


async def annotate(samples: Samples, library: Path, arch: str) -> list[HotFunction]:
    """Hottest first. The first few come with their instructions, if they are in `library`.

    It is disassembled here, so the device needs no tools for that.
    """
    total = sum(samples.values())
    if not total:
        raise CaseError(Cause.TOOL_FAILED, "the profiler took no samples")
    by_symbol: defaultdict[str, float] = defaultdict(float)
    for place, weight in samples.items():
        by_symbol[place.symbol] += weight
    hottest_first = sorted(by_symbol, key=lambda symbol: -by_symbol[symbol])
    with_exact_places = {place.symbol for place in samples if place.is_exact}
    annotated = with_exact_places.intersection(hottest_first[:_ANNOTATED_FUNCTIONS])
    functions = []
    for symbol in hottest_first:
        instructions: tuple[Instruction, ...] = ()
        if symbol in annotated:
            code = await disassemble(library, symbol, arch)
            instructions = tuple(_with_shares(symbol, code, samples, total))
        functions.append(HotFunction(printable(symbol), by_symbol[symbol] / total, instructions))
    return functions


def _with_shares(
    symbol: str, code: list[Disassembled], samples: Samples, total: float
) -> Iterable[Instruction]:
    for instruction in code:
        by_offset = Place(symbol, offset=instruction.address - code[0].address)
        by_address = Place(symbol, address=instruction.address)
        weight = samples.get(by_offset, 0) + samples.get(by_address, 0)
        yield Instruction(instruction.line, instruction.text, weight / total)


def _heading(function: HotFunction) -> str:
    return f"{function.share:6.1%}  {function.name}"


def _instruction_line(instruction: Instruction) -> str:
    share = f"{instruction.share:.1%}" if instruction.share else ""
    return f"  {share:>6}  {instruction.line or '':>6}  {instruction.text}"


def listing(function: HotFunction, *, least: float = 0.0) -> str:
    """Its instructions with at least that share, each with its neighbours."""
    code = function.instructions
    lines = [_heading(function)]
    skipping = False
    for position, instruction in enumerate(code):
        with_neighbours = code[max(position - 1, 0) : position + 2]
        if all(near.share < least for near in with_neighbours):
            skipping = True
            continue
        if skipping:
            lines.append("          ...")
            skipping = False
        lines.append(_instruction_line(instruction))
    return "\n".join(lines)


def _least_shown_share(function: HotFunction) -> float:
    shares = [instruction.share for instruction in function.instructions if instruction.share]
    return min(sorted(shares, reverse=True)[:_SHOWN_INSTRUCTIONS], default=1.0)


def profile_text(functions: list[HotFunction]) -> str:
    headings = "\n".join(map(_heading, functions[:_SHOWN_FUNCTIONS]))
    blocks = [f"Hottest functions\n{headings}"]
    annotated = [function for function in functions if function.instructions]
    for function in annotated[:_SHOWN_LISTINGS]:
        hottest = listing(function, least=_least_shown_share(function))
        blocks.append(f"Hottest instructions (share, line)\n{hottest}")
    return "\n\n".join(blocks)
