"""Compiling, once for each content, set of flags and compiler."""

import os
import re
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import anyio.to_thread
from msgspec import Struct

from ireebench_async.artifacts.importers import compiler_input, import_key, open_source
from ireebench_async.artifacts.signature import ModuleInfo, read_module
from ireebench_async.artifacts.toolchain import (
    compiler_folder,
    compiler_libraries,
    in_build,
    runtime_folder,
)
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import file_name, printable
from ireebench_async.support.files import write_atomically
from ireebench_async.support.packages import package_version
from ireebench_async.support.process import run_program


class Module(Struct, frozen=True):
    digest: str
    compile_seconds: float = 0.0
    compiled_at: float = 0.0
    statistics: str | None = None  # a blob of the compiler's own JSON


def linker_script(path: Path, before: str = "", after: str = "", then: str = "") -> Path:
    """A stand-in for the linker that runs shell lines `before`, then the wheel's lld with flags `after`, and `then`."""
    text = f'#!/bin/sh\n{before}\n{shlex.quote(str(compiler_folder() / "iree-lld"))} "$@" {after} || exit\n{then}\n'
    if not path.exists() or path.read_text() != text:
        write_atomically(path, text)
    path.chmod(0o755)
    return path


async def _compiler(shop: Workshop, build: str | None) -> tuple[list[str], object]:
    """The command, and what tells it from any other build."""
    if not (program := in_build(build, "iree-compile")):
        return [str(compiler_folder() / "iree-compile")], package_version("iree-base-compiler")
    command, libraries = [str(program)], compiler_libraries(program)
    if libraries:  # a build folder names its library by an absolute path, so a copy of it would load the original's
        variable = "DYLD_LIBRARY_PATH" if sys.platform == "darwin" else "LD_LIBRARY_PATH"
        folders = os.pathsep.join(
            filter(None, [str(libraries[0].parent), os.environ.get(variable)])
        )
        command = ["env", f"{variable}={folders}", *command]
    version = await run_program([*command, "--version"], timeout=60)  # its text rarely changes
    return command, [
        version.text,
        *[await shop.cache.digest(path) for path in (program.resolve(), *libraries)],
    ]


async def build_module(
    shop: Workshop,
    model: Model,
    flags: Sequence[str],
    *,
    build: str | None = None,
    label: str = "",
    fresh: bool = False,
) -> Module:
    """`fresh` compiles whatever is cached, for flags that make the compiler write other files."""
    source = await open_source(shop, model)
    if model.format == "vmfb":
        return Module(source.digest)
    compiler, identity = await shop.cache.once(("compiler", build), lambda: _compiler(shop, build))
    named = (Path(flag.partition("=")[2]) for flag in flags if "dump" not in flag)
    key = (
        import_key(model, source),
        flags,
        identity,
        [await shop.cache.digest(p) for p in named if os.path.isfile(p)],
    )

    async def make() -> Module:
        path = await compiler_input(shop, model, source)
        extra = []
        if any(
            "wasm32" in flag for flag in flags
        ):  # float models call fmaxf, which the page provides
            linker = linker_script(
                shop.cache.root / "wasm-ld", after="--unresolved-symbols=import-dynamic --strip-all"
            )
            extra.append(f"--iree-llvmcpu-wasm-linker-path={linker}")
        with shop.cache.scratch() as folder:
            if not any("dump-statistics" in flag for flag in flags):
                extra += [
                    "--iree-scheduling-dump-statistics-format=json",
                    f"--iree-scheduling-dump-statistics-file={folder}/statistics",
                ]
            argv = [*compiler, str(path), *extra, *flags, "-o", str(folder / "module.vmfb")]
            async with shop.busy():
                shop.say(
                    f"compiling {model.name} for {label}" if label else f"compiling {model.name}"
                )
                before, started = path.stat().st_ctime_ns, time.monotonic()
                done = await run_program(argv, timeout=shop.timeout)
                seconds = time.monotonic() - started
            if done.status or not (folder / "module.vmfb").exists():
                log = (
                    shop.cache.root / "logs" / f"{file_name(model.name)}-{digest_of(key)[:12]}.log"
                )
                command = shlex.join(argv).replace(f"{folder}/", "")
                write_atomically(
                    log, f"{command}\n\n{printable(done.stderr)}{printable(done.stdout)}"
                )
                unknown = re.search(
                    rb"failed to legalize (?:unresolved )?operation '(.+?)'", done.stderr
                )
                named_op = re.search(rb'torch\.operator "(.+?)"', done.stderr) or unknown
                operator = (
                    f" (unsupported operator {printable(named_op[1])})"
                    if unknown and named_op
                    else ""
                )
                raise CaseError(
                    Cause.COMPILE,
                    f"iree-compile {done.problem}{operator}. The command and its log: {log}",
                )
            if path == source.path and path.stat().st_ctime_ns != before:
                raise CaseError(
                    Cause.COMPILE, f"{path} changed while it was being compiled. Run again"
                )
            statistics = (
                await shop.cache.take(folder / "statistics")
                if (folder / "statistics").exists()
                else None
            )
            return Module(
                await shop.cache.take(folder / "module.vmfb"), seconds, time.time(), statistics
            )

    return await make() if fresh else await shop.cache.memo("modules", key, Module, make)


async def inspect_module(shop: Workshop, digest: str, build: str | None = None) -> ModuleInfo:
    async def read() -> ModuleInfo:
        path = shop.cache.blob(digest)
        tool = in_build(build, "iree-dump-module") or runtime_folder() / "iree-dump-module"
        done = await run_program([tool, "--output=metadata", path], timeout=120)
        if not path.stat().st_size:
            raise CaseError(Cause.IMPORT, "the module is an empty file")
        # One that this release cannot read may still suit the device's tools, which have the last word.
        return await anyio.to_thread.run_sync(read_module, path, "" if done.status else done.text)

    return await shop.cache.memo("signatures", (digest, build), ModuleInfo, read)
