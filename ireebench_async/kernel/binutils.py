"""Assembling and disassembling for a device's architecture, with GNU binutils or LLVM's tools."""

import codecs
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import printable
from ireebench_async.support import controller
from ireebench_async.support.process import run_program

ARCHITECTURES = ("x86_64", "aarch64")
_MOST_ERRORS = 10

# In assembly
_SECTION = re.compile(r"\s*\.(?:section\s+(?P<name>\S+)|text\b|data\b|bss\b)")
_SOURCE_POSITION = re.compile(r"\s*\.(loc\s|file\s+\d)")
_PREFERRED_ALIGNMENT = re.compile(r"\.prefalign\s+(?P<power>\d+).*")

# In what objdump prints
_INSTRUCTION = re.compile(r"\s*(?P<address>[0-9a-f]+):\s+(?P<text>\S.*)")
_LINE_NUMBER = re.compile(r":(?P<number>\d+)(?: \(discriminator \d+\))?$")
_JUMP_TARGET = re.compile(r" *<.*>")


@dataclass(frozen=True)
class _Program:
    path: str
    is_gnu: bool


def _find(gnu: str, llvm: str, arch: str) -> _Program:
    """GNU's program for that architecture if there is one, or else LLVM's."""
    is_native = arch == controller.arch() and sys.platform == "linux"
    names = [f"{arch}-linux-gnu-{gnu}", llvm]
    package = f"binutils-{arch.replace('_', '-')}-linux-gnu"
    if is_native:
        names.insert(0, gnu)
        package = "binutils"
    for name in names:
        path = shutil.which(name)
        if path:
            return _Program(path, is_gnu=name != llvm)
    raise UsageError(
        f"there is no `{gnu}` for {arch} on PATH. Install {package} (Debian), or LLVM for {llvm}."
    )


def portable(assembly: str) -> str:
    """Without the compiler's debug information, so that the assembler's own points into this file.

    Released assemblers do not know LLVM's newest alignment directive either.
    """
    kept = []
    in_debug_section = False
    for line in assembly.splitlines(keepends=True):
        section = _SECTION.match(line)
        if section:
            in_debug_section = (section["name"] or "").startswith(".debug_")
        if not in_debug_section and not _SOURCE_POSITION.match(line):
            kept.append(_PREFERRED_ALIGNMENT.sub(r".p2align\t\g<power>", line))
    return "".join(kept)


def _assembler_flags(assembler: _Program, arch: str, features: list[str]) -> list[str]:
    if not assembler.is_gnu:
        enabled = ",".join(f"+{feature}" for feature in features)
        return ["-g", "-filetype=obj", f"-triple={arch}-linux-gnu", f"-mattr={enabled}"]
    if arch == "aarch64":
        return ["--gdwarf-4", "-mcpu=all"]
    return ["--gdwarf-4"]


async def assemble(source: Path, output: Path, arch: str, features: list[str]) -> None:
    """With line numbers, so that errors and profiles point into `source`."""
    assembler = _find("as", "llvm-mc", arch)
    flags = _assembler_flags(assembler, arch, features)
    # The assembler gets a copy, without what an editor on Windows may have added.
    text = source.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    copy = output.with_suffix(".s")
    copy.write_bytes(text + b"\n")
    done = await run_program([assembler.path, *flags, copy, "-o", output], timeout=300)
    if done.status:
        errors = quote_errors(printable(done.stderr), text.decode(errors="replace"), copy, source)
        raise UsageError("the assembler refused the file:\n" + printable(errors or done.problem))


def quote_errors(stderr: str, assembly: str, copy: Path, source: Path) -> str:
    """The first complaints about `copy`, as being about `source`, each with the line it means."""
    # LLVM gives a column after the line, and GNU does not.
    complaint = re.compile(rf"{re.escape(str(copy))}:(?P<line>\d+):(?:\d+:)? *(?P<message>.*)")
    lines = dict(enumerate(assembly.split("\n"), 1))
    quoted = []
    for match in list(complaint.finditer(stderr))[:_MOST_ERRORS]:
        number = int(match["line"])
        quoted.append(f"{source}:{number}: {match['message']}")
        quoted.append(f"    {lines.get(number, '').strip()}")
    return "\n".join(quoted)


@dataclass(frozen=True)
class Disassembled:
    """One instruction."""

    address: int
    line: int | None  # of the assembly that it came from
    text: str


async def disassemble(library: Path, symbol: str, arch: str) -> list[Disassembled]:
    """One function. Nothing, if the library does not have it."""
    objdump = _find("objdump", "llvm-objdump", arch)
    only = "--disassemble" if objdump.is_gnu else "--disassemble-symbols"
    command = [objdump.path, f"{only}={symbol}", "-l", "--no-show-raw-insn", str(library)]
    done = await run_program(command, timeout=120)
    return parse_disassembly(done.text)


def parse_disassembly(output: str) -> list[Disassembled]:
    """A line that ends in `FILE:NUMBER` holds for the instructions after it."""
    instructions = []
    source_line = None
    for line in output.splitlines():
        instruction = _INSTRUCTION.fullmatch(line)
        if instruction:
            address = int(instruction["address"], 16)
            words = _JUMP_TARGET.sub("", instruction["text"]).split()
            instructions.append(Disassembled(address, source_line, " ".join(words)))
        elif position := _LINE_NUMBER.search(line):
            source_line = int(position["number"])
    return instructions
