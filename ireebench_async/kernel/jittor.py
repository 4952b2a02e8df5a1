"""The same loop for a Jittor operator: any shared library with a `.key` file and a `fake_main`."""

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
_ENDING = re.compile(r"\.(so\.key|so|cc|s)$")
# In a process of its own, so that a crash is a status. In Python, because Jittor's core needs its symbols.
_CALL = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1], os.RTLD_NOW | os.RTLD_GLOBAL).fake_main()"
Say = Callable[[str], None]


@dataclass(frozen=True)
class Operator:
    stem: str  # the path of its files, without their endings
    say: Say
    timeout: float

    def file(self, ending: str) -> Path:
        return Path(f"{self.stem}.{ending}")

    def _needs(self, ending: str, maker: str) -> Path:
        if not self.file(ending).is_file():
            raise UsageError(f"{self.file(ending)} does not exist. {maker}.")
        return self.file(ending)

    def _command(self) -> list[str]:
        key = self._needs(
            "so.key", 'Jittor writes it inside profile_scope(compile_options={"jtune": 1})'
        )
        try:
            command = shlex.split(read_text(key).partition("\n")[0])
        except ValueError as error:
            raise UsageError(f"{key}: its first line is not a command: {error}.") from None
        if (
            "-o" not in command[:-1]
            or not any(map(self._is_source, command))
            or {"&&", "|", ";"} & set(command)
        ):
            raise UsageError(
                f"{key}: its first line is not one command that builds {self.file('cc').name} with -o."
            )
        return command

    def _is_source(self, word: str) -> bool:
        return os.path.basename(word) == self.file("cc").name

    def _rewritten(self, source: str, output: str) -> list[str]:
        """The key's command from one of our files to another, wherever the folder has been moved."""
        command = [
            str(self.file(source)) if self._is_source(word) else word for word in self._command()
        ]
        command[command.index("-o") + 1] = str(self.file(output))
        if "s" not in (source, output):
            return command
        # Jittor's wrapper goes through assembly itself, and would write over the .s file.
        for at, word in enumerate(command):
            if word.startswith("--cc_path="):
                command = [word.removeprefix("--cc_path="), *command[at + 1 :]]
                break
        command = [word for word in command if word != "-g"]
        if output == "s":
            return [
                "-S" if word == "-shared" else word
                for word in command
                if not word.startswith(("-l", "-L", "-Wl,"))
            ]
        return command

    def _keep_assembly(self) -> None:
        """Under a name that nothing writes again: the next Jittor run replaces the .s file."""
        if (assembly := self.file("s")).is_file():
            copy = self.file(f"{hashlib.sha256(assembly.read_bytes()).hexdigest()[:10]}.kept.s")
            if not copy.exists():
                shutil.copyfile(assembly, copy)
                self.say(f"kept a copy of the assembly as {copy}")

    async def _run(self, argv: list[str]) -> Completed:
        return await run_program(argv, timeout=self.timeout, cwd=Path(self.stem).parent)

    async def build(self, source: str, output: str) -> str:
        self._needs(source, "Make it with cc_to_s" if source == "s" else "Check the path")
        command = self._rewritten(source, output)
        self._keep_assembly()
        self.say(f"+ {shlex.join(command)}")
        if (done := await self._run(command)).status:
            raise CaseError(
                Cause.COMPILE,
                f"the build {done.problem}\n{done.stderr.decode(errors='replace')[-4000:]}",
            )
        if output == "so":  # without its hashes, Jittor builds the operator afresh the next time
            write_atomically(
                self.file("so.key"), read_text(self.file("so.key")).partition("\n")[0] + "\n"
            )
        return f"Wrote {self.file(output)}"

    def _caller(self) -> list[str]:
        first = self._command()[0] if self.file("so.key").exists() else ""
        python = (
            first
            if os.path.basename(first).startswith("python") and shutil.which(first)
            else sys.executable
        )
        return [python, "-c", _CALL, str(self._needs("so", "Make it with cc_to_so"))]

    async def run(self) -> str:
        if (done := await self._run(self._caller())).status:
            raise CaseError(Cause.CRASH, f"{self.file('so').name} {done.problem}")
        return (done.text + done.stderr.decode(errors="replace")).rstrip()

    async def profile(self, profiler: str) -> str:
        caller = self._caller()
        row = re.search(r"(?m)^ *\d+ +\S+s +([\d.]+)([num]?)s ", await self.run())
        if (
            row and "rerun" not in os.environ
        ):  # a second's worth, or starting Python would fill the profile
            mean = float(row[1]) * {"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1}[row[2]]
            caller = ["env", f"rerun={max(1, round(1 / max(mean, 1e-6)))}", *caller]
        folder = Path(tempfile.mkdtemp(prefix=f"{profiler}-", dir=Path(self.stem).parent))
        profilers.check_recording(
            profiler,
            await self._run(["sh", "-c", profilers.record_script(profiler, caller, str(folder))]),
        )
        samples = profilers.parse_samples(
            profiler, (folder / profilers.SAMPLES).read_text(errors="replace")
        )
        functions = await profilers.annotate(samples, self.file("so"), controller.arch())
        return f"{profilers.profile_text(functions)}\n\nThe profiler's data is in {folder}"


async def run_command(file: Path, command: str, say: Say, timeout: float) -> str:
    operator = Operator(_ENDING.sub("", str(file.absolute())), say, timeout)
    if command == "run_so":
        return await operator.run()
    if command.endswith(("perf_so", "vtune_so")):
        return await operator.profile(command.removesuffix("_so"))
    source, _, output = command.partition("_to_")
    return await operator.build(source, output)
