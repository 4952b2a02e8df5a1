"""perf, simpleperf and VTune: the shell lines that record a program, and what their samples mean."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import printable
from ireebench_async.kernel.binutils import disassemble
from ireebench_async.support.process import Completed
from ireebench_async.transport.shell import words

PROFILERS = ("perf", "simpleperf", "vtune")
DATA, SAMPLES = "profile.data", "samples.txt"  # what a recording leaves in its folder
_NOT_INSTALLED = 98
_ADVICE = {
    "perf": "Install linux-perf (Debian) or linux-tools (Ubuntu)",
    "simpleperf": "It is part of Android 9 and later",
    "vtune": "Add VTune's bin64 folder to PATH, in the device's `env`",
}
_ANNOTATED_FUNCTIONS = 5


def record_script(profiler: str, argv: Sequence[str], folder: str) -> str:
    command, out = words(argv), words([folder])
    names = "vtune amplxe-cl" if profiler == "vtune" else profiler
    script = f'for p in {names} \'\'; do command -v "$p" >/dev/null && break; done; [ -n "$p" ] || exit {_NOT_INSTALLED}\n'
    if profiler == "vtune":
        return script + (
            f"$p -collect uarch-exploration -result-dir {out}/vtune -- {command} || exit\n"
            f"$p -report hotspots -result-dir {out}/vtune -format csv -csv-delimiter comma >{out}/{SAMPLES} || exit\n"
            f"tar -czf {out}/{DATA} -C {out} vtune"
        )
    if profiler == "simpleperf":
        return script + (
            f"simpleperf record -e cpu-clock:u -o {out}/{DATA} {command} || exit\n"
            f"simpleperf report -i {out}/{DATA} -n --no-demangle --sort vaddr_in_file,symbol >{out}/{SAMPLES}"
        )
    # Virtual machines often have no hardware counters.
    return script + (
        "event=cycles:u; perf stat -e $event true 2>&1 | grep -qE '^ *[1-9][0-9,]* +[a-z_/]*cycles' || event=cpu-clock:u\n"
        f"perf record -q -N -F 4000 -e $event -o {out}/{DATA} -- {command} || exit\n"
        f"perf script -i {out}/{DATA} --no-demangle -F ip,sym,symoff >{out}/{SAMPLES}"
    )


def check_recording(profiler: str, done: Completed) -> None:
    if done.status == _NOT_INSTALLED:
        raise CaseError(
            Cause.TOOL_FAILED, f"{profiler} is not installed there. {_ADVICE[profiler]}"
        )
    if done.status:
        hint = ". Set the sysctl kernel.perf_event_paranoid to 2 or less" * (
            b"perf_event_paranoid" in done.stderr
        )
        raise CaseError(Cause.TOOL_FAILED, f"{profiler} {done.problem}{hint}")


@dataclass(frozen=True)
class Place:
    symbol: str
    offset: int | None = None  # within the function
    address: int | None = None  # within the library


def parse_samples(profiler: str, text: str) -> dict[Place, float]:
    weights: Counter[Place] = Counter()
    if profiler == "perf":
        for symbol, offset in re.findall(
            r"(?m)^\s*[0-9a-f]+ (\S.*?)(?:\+0x([0-9a-f]+))?\s*$", text
        ):
            weights[Place(symbol, int(offset, 16) if offset else None)] += 1
    elif profiler == "simpleperf":
        for count, address, symbol in re.findall(
            r"(?m)^\s*[\d.]+%\s+(\d+)\s+(0x[0-9a-f]+)\s+(\S.*?)\s*$", text
        ):
            weights[Place(symbol, address=int(address, 16))] += int(count)
    else:
        rows = csv.reader(text[max(text.find("Function,"), 0) :].splitlines())
        return {
            Place(row[0]): float(row[1])
            for row in rows
            if len(row) > 1 and re.fullmatch(r"\d+(\.\d+)?", row[1])
        }
    return dict(weights)


class Instruction(Struct, frozen=True):
    line: int | None
    text: str
    share: float  # of all samples


class HotFunction(Struct, frozen=True):
    name: str
    share: float
    instructions: tuple[Instruction, ...] = ()


async def annotate(samples: dict[Place, float], library: Path, arch: str) -> list[HotFunction]:
    """Hottest first. Those of `library` come with their instructions, disassembled here and not on the device."""
    if not (total := sum(samples.values())):
        raise CaseError(Cause.TOOL_FAILED, "the profiler took no samples")
    totals: dict[str, float] = {}
    for place, weight in samples.items():
        totals[place.symbol] = totals.get(place.symbol, 0) + weight
    functions = []
    for rank, name in enumerate(sorted(totals, key=lambda name: -totals[name])):
        placed = (
            any(place.symbol == name and place != Place(name) for place in samples)
            if rank < _ANNOTATED_FUNCTIONS
            else False
        )
        code = await disassemble(library, name, arch) if placed else []
        instructions = (
            Instruction(
                line,
                text,
                (
                    samples.get(Place(name, at - code[0][0]), 0)
                    + samples.get(Place(name, address=at), 0)
                )
                / total,
            )
            for at, line, text in code
        )
        functions.append(HotFunction(printable(name), totals[name] / total, tuple(instructions)))
    return functions


def listing(function: HotFunction, *, least: float = 0.0) -> str:
    """Its instructions with at least that share, each with its neighbours."""
    code, lines, previous = function.instructions, [f"{function.share:6.1%}  {function.name}"], -1
    for at, each in enumerate(code):
        if any(near.share >= least for near in code[max(at - 1, 0) : at + 2]):
            lines += ["          ..."] * (at > previous + 1)
            lines.append(
                f"  {f'{each.share:.1%}' if each.share else '':>6}  {each.line or '':>6}  {each.text}"
            )
            previous = at
    return "\n".join(lines)


def _twelfth_share(function: HotFunction) -> float:
    return min(
        sorted(each.share for each in function.instructions if each.share)[-12:], default=1.0
    )


def profile_text(functions: list[HotFunction]) -> str:
    hottest = "\n".join(f"{each.share:6.1%}  {each.name}" for each in functions[:10])
    annotated = [
        listing(each, least=_twelfth_share(each)) for each in functions if each.instructions
    ][:2]
    return "\n\n".join(
        [
            f"Hottest functions\n{hottest}",
            *(f"Hottest instructions (share, line)\n{text}" for text in annotated),
        ]
    )
