"""Assembling and disassembling for a device's architecture, with GNU binutils or LLVM's tools."""

import re
import shutil
import sys
from pathlib import Path

from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import printable
from ireebench_async.support import controller
from ireebench_async.support.process import run_program

ARCHITECTURES = ("x86_64", "aarch64")


def _find(gnu: str, llvm: str, arch: str) -> tuple[str, bool]:
    """The program, and whether it is GNU's."""
    native = [gnu] if arch == controller.arch() and sys.platform == "linux" else []
    for name in (*native, f"{arch}-linux-gnu-{gnu}", llvm):
        if found := shutil.which(name):
            return found, name != llvm
    package = "binutils" if native else f"binutils-{arch.replace('_', '-')}-linux-gnu"
    raise UsageError(
        f"there is no `{gnu}` for {arch} on PATH. Install {package} (Debian), or LLVM for {llvm}."
    )


def portable(assembly: str) -> str:
    """Without the compiler's debug information, so that the assembler's own points into this file.

    Released assemblers do not know LLVM's newest alignment directive either.
    """
    kept, in_debug_section = [], False
    for line in assembly.splitlines(keepends=True):
        if section := re.match(r"\s*\.(?:section\s+(\S+)|text\b|data\b|bss\b)", line):
            in_debug_section = (section[1] or "").startswith(".debug_")
        if not in_debug_section and not re.match(r"\s*\.(loc\s|file\s+\d)", line):
            kept.append(re.sub(r"\.prefalign\s+(\d+).*", r".p2align\t\1", line))
    return "".join(kept)


async def assemble(source: Path, output: Path, arch: str, features: list[str]) -> None:
    """With line numbers, so that errors and profiles point into `source`."""
    program, is_gnu = _find("as", "llvm-mc", arch)
    if is_gnu:
        flags = ["--gdwarf-4", *["-mcpu=all"] * (arch == "aarch64")]
    else:
        flags = [
            "-g",
            "-filetype=obj",
            f"-triple={arch}-linux-gnu",
            f"-mattr={','.join(f'+{f}' for f in features)}",
        ]
    data = source.read_bytes()
    plain = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    (copy := output.with_suffix(".s")).write_bytes(plain + b"\n")
    done = await run_program([program, *flags, copy, "-o", output], timeout=300)
    if done.status:
        lines, report = plain.decode(errors="replace").split("\n"), []
        for number, message in re.findall(
            rf"{re.escape(str(copy))}:(\d+):(?:\d+:)? *(.*)", printable(done.stderr)
        )[:10]:
            report.append(
                f"{source}:{number}: {message}\n    {''.join(lines[int(number) - 1 : int(number)]).strip()}"
            )
        raise UsageError(
            "the assembler refused the file:\n" + printable("\n".join(report) or done.problem)
        )


async def disassemble(library: Path, symbol: str, arch: str) -> list[tuple[int, int | None, str]]:
    """Each instruction's address, source line and text."""
    program, is_gnu = _find("objdump", "llvm-objdump", arch)
    only = f"--disassemble={symbol}" if is_gnu else f"--disassemble-symbols={symbol}"
    done = await run_program([program, only, "-l", "--no-show-raw-insn", library], timeout=120)
    instructions: list[tuple[int, int | None, str]] = []
    line = None
    for text in done.text.splitlines():
        if found := re.fullmatch(r"\s*([0-9a-f]+):\s+(\S.*)", text):
            instructions.append(
                (int(found[1], 16), line, " ".join(re.sub(r" *<.*>", "", found[2]).split()))
            )
        elif found := re.search(r":(\d+)(?: \(discriminator \d+\))?$", text):
            line = int(found[1])
    return instructions
