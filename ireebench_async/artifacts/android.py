"""Building IREE's tools for Android with the NDK, as IREE's own guide does."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, RUN_TOOL
from ireebench_async.core.errors import IreebenchError, UsageError

_TOOLS = (BENCHMARK_TOOL, RUN_TOOL)
_TOOLCHAIN = "build/cmake/android.toolchain.cmake"
_TRACING_BY_FLAVOUR = {"tools": "OFF", "traced": "ON"}
_RUNTIME_ONLY = (
    "-DCMAKE_BUILD_TYPE=RelWithDebInfo",
    "-DIREE_BUILD_COMPILER=OFF",
    "-DIREE_BUILD_TESTS=OFF",
    "-DIREE_BUILD_SAMPLES=OFF",
)


def check_folders(source: Path, ndk: Path) -> None:
    if not (source / "runtime/src/iree").is_dir():
        problem = "not a checkout of IREE: it has no runtime/src/iree."
        raise UsageError(f"--iree-source {source}: {problem}")
    if not (source / "third_party/flatcc/CMakeLists.txt").exists():
        problem = "its submodules are missing. Run `git submodule update --init` there."
        raise UsageError(f"--iree-source {source}: {problem}")
    if not (ndk / _TOOLCHAIN).is_file():
        raise UsageError(f"--ndk {ndk}: not an Android NDK: it has no {_TOOLCHAIN}.")


def _configure(source: Path, build: Path, options: Sequence[str]) -> list[str]:
    return ["cmake", "-GNinja", "-S", str(source), "-B", str(build), *_RUNTIME_ONLY, *options]


def _build_folder(out: Path, abi: str, flavour: str) -> Path:
    return out / "build" / f"{abi}-{flavour}"


def cmake_commands(
    source: Path,
    ndk: Path,
    out: Path,
    *,
    abi: str,
    api: int,
    host_bin: Path | None,
    extra: Sequence[str],
) -> list[list[str]]:
    commands = []
    if not host_bin:
        # The cross build runs a few generators, which must be built for this machine first.
        host = out / "build/host"
        host_bin = host / "install/bin"
        commands.append(_configure(source, host, [f"-DCMAKE_INSTALL_PREFIX={host}/install"]))
        commands.append(["cmake", "--build", str(host), "--target", "install"])
    for flavour, tracing in _TRACING_BY_FLAVOUR.items():
        build = _build_folder(out, abi, flavour)
        options = [
            f"-DCMAKE_TOOLCHAIN_FILE={ndk / _TOOLCHAIN}",
            f"-DIREE_HOST_BIN_DIR={host_bin}",
            f"-DANDROID_ABI={abi}",
            f"-DANDROID_PLATFORM=android-{api}",
            f"-DIREE_ENABLE_RUNTIME_TRACING={tracing}",
            # Newer phones have pages of 16 KiB, and NDKs before r28 align for 4 KiB.
            "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-z,max-page-size=16384",
            *extra,
        ]
        commands.append(_configure(source, build, options))
        commands.append(["cmake", "--build", str(build), "--target", *_TOOLS])
    return commands


def build_tools(commands: list[list[str]], out: Path, abi: str) -> None:
    """Run the commands, then copy each flavour's programs to a folder of its name in `out`."""
    for program in ("cmake", "ninja"):
        if not shutil.which(program):
            advice = "On Debian: apt install cmake ninja-build."
            raise UsageError(f"{program} is not installed. {advice}")
    for command in commands:
        shown = shlex.join(command)
        print(f"+ {shown}", file=sys.stderr, flush=True)
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise IreebenchError(f"the build failed at `{shown}`. Its output is above.")
    for flavour in _TRACING_BY_FLAVOUR:
        (out / flavour).mkdir(exist_ok=True)
        for tool in _TOOLS:
            shutil.copy(_build_folder(out, abi, flavour) / "tools" / tool, out / flavour / tool)
