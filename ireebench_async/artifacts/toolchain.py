"""Finding IREE's programs on the controller: in the installed wheels, or in the user's build."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ireebench_async.core.errors import UsageError

BENCHMARK_TOOL = "iree-benchmark-module"
RUN_TOOL = "iree-run-module"
CAPTURE_TOOL = "iree-tracy-capture"
_LISTED_FLAG = re.compile(rb"(?m)^ +--?([\w.-]+)")
_HELP_SECONDS = 30
_USED_PROGRAMS = (
    "iree-compile",
    "iree-lld",
    "iree-dump-module",
    "iree-profile",
    BENCHMARK_TOOL,
    RUN_TOOL,
)


@cache
def _in_wheels(relative: str) -> Path:
    """The programs themselves: the wrappers on PATH start Python and change exit statuses."""
    spec = find_spec("iree")
    if spec and spec.submodule_search_locations:
        for root in spec.submodule_search_locations:
            if Path(root, relative).is_dir():
                return Path(root, relative)
    raise UsageError("IREE's wheels are missing. Install iree-base-compiler and iree-base-runtime.")


def runtime_folder(*, traced: bool = False) -> Path:
    return _in_wheels("_runtime_libs_tracy" if traced else "_runtime_libs")


def compiler_folder() -> Path:
    return _in_wheels("compiler/_mlir_libs")


def _wheels_in(build: str) -> list[Path]:
    """An environment's `bin` has only pip's launchers, which need its Python."""
    root = Path(build)
    if root.name == "bin":
        root = root.parent
    packages = root.glob("lib/python*/site-packages/iree")
    return [iree / part for iree in packages for part in ("compiler/_mlir_libs", "_runtime_libs")]


def in_build(build: str | None, name: str) -> Path | None:
    """A program in a Python environment, a CMake build or install folder, or a plain folder."""
    if not build:
        return None
    for folder in (*_wheels_in(build), Path(build, "tools"), Path(build, "bin"), Path(build)):
        program = folder / name
        if program.is_file():
            return program
    return None


def runtime_program(build: str | None, name: str) -> Path:
    """The build's, or else the wheel's."""
    return in_build(build, name) or runtime_folder() / name


def compiler_libraries(program: Path) -> list[Path]:
    """`iree-compile` is a stub: the compiler proper is a library beside it, or in `../lib`."""
    beside = program.resolve().parent
    folders = (beside, beside.parent / "lib")
    return sorted(path for folder in folders for path in folder.glob("libIREECompiler*"))


def _library_path_with(folder: Path) -> str:
    """The assignment that makes the loader look in `folder` first."""
    variable = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
    inherited = os.environ.get(variable)
    if inherited:
        return f"{variable}={folder}{os.pathsep}{inherited}"
    return f"{variable}={folder}"


def compiler_command(build: str | None) -> list[str]:
    program = in_build(build, "iree-compile")
    if not program:
        return [str(compiler_folder() / "iree-compile")]
    libraries = compiler_libraries(program)
    if not libraries:
        return [str(program)]
    # A build names its library by an absolute path, so a copy would load the original's.
    return ["env", _library_path_with(libraries[0].parent), str(program)]


def compiler_flags(build: str | None) -> frozenset[str] | None:
    """Those that it takes, without their hyphens. None if it does not list them."""
    argv = [*compiler_command(build), "--help-hidden"]
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_HELP_SECONDS
        )
        names = frozenset(name.decode() for name in _LISTED_FLAG.findall(done.stdout))
        if any(name.startswith("iree-") for name in names):
            return names
    return None


def build_files(build: str) -> dict[str, Path]:
    """All that is ever used of a build, by its place in a copy of it."""
    libraries = {}
    compiler = in_build(build, "iree-compile")
    if compiler:
        libraries = {f"lib/{path.name}": path for path in compiler_libraries(compiler)}

    located = [in_build(build, name) for name in _USED_PROGRAMS]
    programs = [program for program in located if program]
    beside = [path for program in programs for path in program.parent.glob("lib*.so*")]
    tools = programs + [path for path in beside if path not in libraries.values()]
    return {f"tools/{path.name}": path for path in tools} | libraries


def check_build(build: str) -> str:
    """The absolute path of a folder that holds the compiler or the benchmark tool."""
    folder = os.path.abspath(os.path.expanduser(build))
    if not (in_build(folder, "iree-compile") or in_build(folder, BENCHMARK_TOOL)):
        raise UsageError(
            f"the build {build}: found neither iree-compile nor {BENCHMARK_TOOL} "
            "in it, its tools/ or its bin/."
        )
    return folder
