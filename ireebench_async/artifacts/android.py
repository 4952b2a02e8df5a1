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
FLAVOURS = {"tools": "OFF", "traced": "ON"}


def check_folders(source: Path, ndk: Path) -> None:
    if not (source / "runtime/src/iree").is_dir():
        raise UsageError(
            f"--iree-source {source}: not a checkout of IREE: it has no runtime/src/iree."
        )
    if not (source / "third_party/flatcc/CMakeLists.txt").exists():
        raise UsageError(
            f"--iree-source {source}: its submodules are missing. Run `git submodule update --init` there."
        )
    if not (ndk / _TOOLCHAIN).is_file():
        raise UsageError(f"--ndk {ndk}: not an Android NDK: it has no {_TOOLCHAIN}.")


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
    def configure(build: Path, *options: str) -> list[str]:
        common = [
            "-DCMAKE_BUILD_TYPE=RelWithDebInfo",
            "-DIREE_BUILD_COMPILER=OFF",
            "-DIREE_BUILD_TESTS=OFF",
        ]
        return [
            "cmake",
            "-GNinja",
            "-S",
            str(source),
            "-B",
            str(build),
            *common,
            "-DIREE_BUILD_SAMPLES=OFF",
            *options,
        ]

    commands = []
    if (
        not host_bin
    ):  # the cross build runs a few generators, which must be built for this machine first
        host = out / "build/host"
        host_bin = host / "install/bin"
        commands += [
            configure(host, f"-DCMAKE_INSTALL_PREFIX={host}/install"),
            ["cmake", "--build", str(host), "--target", "install"],
        ]
    for flavour, tracing in FLAVOURS.items():
        build = out / "build" / f"{abi}-{flavour}"
        cross = [
            f"-DCMAKE_TOOLCHAIN_FILE={ndk / _TOOLCHAIN}",
            f"-DIREE_HOST_BIN_DIR={host_bin}",
            f"-DANDROID_ABI={abi}",
        ]
        commands += [
            configure(
                build,
                *cross,
                f"-DANDROID_PLATFORM=android-{api}",
                f"-DIREE_ENABLE_RUNTIME_TRACING={tracing}",
                *extra,
            ),
            ["cmake", "--build", str(build), "--target", *_TOOLS],
        ]
    return commands


def build_tools(commands: list[list[str]], out: Path, abi: str) -> None:
    for program in ("cmake", "ninja"):
        if not shutil.which(program):
            raise UsageError(
                f"{program} is not installed. On Debian: apt install cmake ninja-build."
            )
    for command in commands:
        print(f"+ {shlex.join(command)}", file=sys.stderr, flush=True)
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise IreebenchError(
                f"the build failed at `{shlex.join(command)}`. Its output is above."
            )
    for flavour in FLAVOURS:
        (out / flavour).mkdir(exist_ok=True)
        for tool in _TOOLS:
            shutil.copy(out / "build" / f"{abi}-{flavour}" / "tools" / tool, out / flavour / tool)
