"""The same loop for a Jittor operator: any shared library with a `.key` file and a `fake_main`.

The key's first line is the command that built the library. The rest are hashes of its sources.
"""

import hashlib
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.kernel import profilers
from ireebench_async.support import controller
from ireebench_async.support.files import read_text, write_atomically
from ireebench_async.support.process import Completed, run_program

COMMANDS = ("run_so", "cc_to_so", "cc_to_s", "s_to_so", "perf_so", "vtune_so")
Say = Callable[[str], None]

_ENDING = re.compile(r"\.(so\.key|so|cc|s)$")
_ADVICE_WHEN_MISSING = {
    "cc": "Check the path",
    "s": "Make it with cc_to_s",
    "so": "Make it with cc_to_so",
    "so.key": 'Jittor writes it inside profile_scope(compile_options={"jtune": 1})',
}
_SHELL_OPERATORS = {"&&", "|", ";"}
_SHOWN_ERROR_CHARACTERS = 4000
# In a process of its own, so that a crash is a status.
# In Python, because Jittor's core needs Python's symbols.
_CALL = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW | os.RTLD_GLOBAL).fake_main()"
# `fake_main` prints a row that starts with a count, a total and a mean: `11 5.02ms 456us ...`
_TIMING_ROW = re.compile(r"^ *\d+ +\S+s +(?P<mean>[\d.]+)(?P<unit>[num]?s) ", re.MULTILINE)
_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1}


def calls_in_a_second(output: str) -> int | None:
    """From what `fake_main` printed, if that has a timing. From one to a million."""
    row = _TIMING_ROW.search(output)
    if not row:
        return None
    mean = float(row["mean"]) * _SECONDS[row["unit"]]
    return max(1, round(1 / max(mean, 1e-6)))


def _without_wrapper(command: list[str]) -> list[str]:
    """From `python asm_tuner.py --cc_path=g++ ARGUMENTS` to `g++ ARGUMENTS`."""
    for position, word in enumerate(command):
        if word.startswith("--cc_path="):
            return [word.removeprefix("--cc_path="), *command[position + 1 :]]
    return command


def _without_linking(command: list[str]) -> list[str]:
    compiling = [word for word in command if not word.startswith(("-l", "-L", "-Wl,"))]
    return ["-S" if word == "-shared" else word for word in compiling]


@dataclass(frozen=True)
class Operator:
    """Its files are named here by their endings: `cc`, `s`, `so` and `so.key`."""

    stem: str  # the path of its files, without their endings
    say: Say
    timeout: float

    def file(self, ending: str) -> Path:
        return Path(f"{self.stem}.{ending}")

    async def build(self, source: str, output: str) -> str:
        self._require(source)
        command = self.build_command(source, output)
        self._keep_assembly()
        self.say(f"+ {shlex.join(command)}")
        done = await self._run(command)
        if done.status:
            errors = done.stderr.decode(errors="replace")[-_SHOWN_ERROR_CHARACTERS:]
            raise CaseError(Cause.COMPILE, f"the build {done.problem}\n{errors}")
        if output == "so":
            # Without its hashes, Jittor builds the operator afresh the next time.
            write_atomically(self.file("so.key"), self._key_line() + "\n")
        return f"Wrote {self.file(output)}"

    async def run(self) -> str:
        done = await self._run(self._caller())
        if done.status:
            raise CaseError(Cause.CRASH, f"{self.file('so').name} {done.problem}")
        return (done.text + done.stderr.decode(errors="replace")).rstrip()

    async def profile(self, profiler: str) -> str:
        caller = self._caller()
        calls = calls_in_a_second(await self.run())
        if calls and "rerun" not in os.environ:
            # With fewer calls, starting Python would fill the profile.
            caller = ["env", f"rerun={calls}", *caller]
        folder = Path(tempfile.mkdtemp(prefix=f"{profiler}-", dir=self._folder))
        done = await self._run(["sh", "-c", profilers.record_script(profiler, caller, str(folder))])
        profilers.check_recording(profiler, done)
        report = (folder / profilers.SAMPLES).read_text(errors="replace")
        samples = profilers.parse_samples(profiler, report)
        functions = await profilers.annotate(samples, self.file("so"), controller.arch())
        return f"{profilers.profile_text(functions)}\n\nThe profiler's data is in {folder}"

    def build_command(self, source: str, output: str) -> list[str]:
        """The key's command, from one of the files to another, wherever their folder is now."""
        command = self._key_command()
        for position, word in enumerate(command):
            if self._is_source(word):
                command[position] = str(self.file(source))
        command[command.index("-o") + 1] = str(self.file(output))
        if "s" not in (source, output):
            return command
        # Jittor's wrapper goes through assembly itself, and would write over the .s file.
        command = [word for word in _without_wrapper(command) if word != "-g"]
        if output == "s":
            return _without_linking(command)
        return command

    @property
    def _folder(self) -> Path:
        return Path(self.stem).parent

    def _require(self, ending: str) -> Path:
        file = self.file(ending)
        if not file.is_file():
            raise UsageError(f"{file} does not exist. {_ADVICE_WHEN_MISSING[ending]}.")
        return file

    def _key_line(self) -> str:
        return read_text(self.file("so.key")).partition("\n")[0]

    def _key_command(self) -> list[str]:
        key = self._require("so.key")
        try:
            command = shlex.split(self._key_line())
        except ValueError as error:
            raise UsageError(f"{key}: its first line is not a command: {error}.") from None
        has_output = "-o" in command[:-1]
        has_source = any(map(self._is_source, command))
        if not has_output or not has_source or _SHELL_OPERATORS.intersection(command):
            raise UsageError(
                f"{key}: its first line is not one command that builds "
                f"{self.file('cc').name} with -o."
            )
        return command

    def _is_source(self, word: str) -> bool:
        return os.path.basename(word) == self.file("cc").name

    def _keep_assembly(self) -> None:
        """Under a name that nothing writes again: the next Jittor run replaces the .s file."""
        assembly = self.file("s")
        if not assembly.is_file():
            return
        digest = hashlib.sha256(assembly.read_bytes()).hexdigest()
        copy = self.file(f"{digest[:10]}.kept.s")
        if not copy.exists():
            shutil.copyfile(assembly, copy)
            self.say(f"kept a copy of the assembly as {copy}")

    def _python(self) -> str:
        """The one that Jittor ran in, if the key names it and it is still there."""
        if self.file("so.key").exists():
            program = self._key_command()[0]
            if os.path.basename(program).startswith("python") and shutil.which(program):
                return program
        return sys.executable

    def _caller(self) -> list[str]:
        """The command that calls the library's `fake_main`."""
        return [self._python(), "-c", _CALL, str(self._require("so"))]

    async def _run(self, argv: list[str]) -> Completed:
        return await run_program(argv, timeout=self.timeout, cwd=self._folder)


async def run_command(file: Path, command: str, say: Say, timeout: float) -> str:
    """One of `COMMANDS`, on the operator that has this file. Returns what to print."""
    operator = Operator(_ENDING.sub("", str(file.absolute())), say, timeout)
    if command == "run_so":
        return await operator.run()
    if command in ("perf_so", "vtune_so"):
        return await operator.profile(command.removesuffix("_so"))
    source, _, output = command.partition("_to_")
    return await operator.build(source, output)
