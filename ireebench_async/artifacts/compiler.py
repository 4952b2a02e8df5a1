"""Compiling, once for each content, set of flags and compiler."""

import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.compiler_errors import describe_briefly, describe_failure
from ireebench_async.artifacts.fitting import describe_model, fitted_source
from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.model_files import files_read_for, files_searched_for
from ireebench_async.artifacts.routes import first_that_works
from ireebench_async.artifacts.toolchain import (
    compiler_command,
    compiler_folder,
    compiler_libraries,
    in_build,
)
from ireebench_async.artifacts.workshop import JobCrashed, LoggedError, Workshop
from ireebench_async.core.case import Model, Route, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import file_name, printable
from ireebench_async.support import controller
from ireebench_async.support.files import write_atomically
from ireebench_async.support.packages import package_version
from ireebench_async.support.process import KILLED, TIMED_OUT, run_program

# Float models call fmaxf, which the web page provides.
_WASM_LINKER_FLAGS = "--unresolved-symbols=import-dynamic --strip-all"
_KEEP_DOUBLES = "--iree-input-demote-f64-to-f32=false"
_SPLATS = "splats.irpa"
SPLAT_PARAMETERS = f"--iree-opt-splat-parameters={_SPLATS}"  # the file goes beside the module
_VERSION = re.compile(r"compiler version (?P<version>\S.*)")


class Module(Struct, frozen=True):
    digest: str
    compile_seconds: float = 0.0
    compiled_at: float = 0.0
    statistics: str | None = None  # a blob of the compiler's own JSON
    route: Route | None = None  # of the export
    notes: tuple[str, ...] = ()
    splat_parameters: str | None = None  # a blob of the archive that `SPLAT_PARAMETERS` asks for


@dataclass(frozen=True)
class _Compiler:
    command: list[str]
    identity: object  # what tells it from any other build
    version: str


def execution_totals(cache: Cache, module: Module) -> dict[str, int]:
    """From the compiler's statistics. Empty for a ready module."""
    if not module.statistics or not cache.has(module.statistics):
        return {}
    document = orjson.loads(cache.blob(module.statistics).read_bytes() or b"{}")
    totals: dict[str, int] = document.get("stream-aggregate", {}).get("execution", {})
    return totals


def linker_script(path: Path, before: str = "", after: str = "", then: str = "") -> Path:
    """Write a stand-in for the linker.

    It runs the shell lines `before`, the wheel's lld with the further flags `after`, and `then`.
    """
    linker = shlex.quote(str(compiler_folder() / "iree-lld"))
    text = f'#!/bin/sh\n{before}\n{linker} "$@" {after} || exit\n{then}\n'
    if not path.exists() or path.read_bytes() != text.encode():
        write_atomically(path, text)
    path.chmod(0o755)
    return path


async def _find_compiler(cache: Cache, build: str | None) -> _Compiler:
    program = in_build(build, "iree-compile")
    command = compiler_command(build)
    if not program:
        release = package_version("iree-base-compiler")
        return _Compiler(command, release, release or "unknown")

    libraries = compiler_libraries(program)
    version = await run_program([*command, "--version"], timeout=60)
    # The version's text rarely changes from build to build, so the files' contents count too.
    digests = [await cache.digest(path) for path in (program.resolve(), *libraries)]
    release = "custom"
    if named := _VERSION.search(version.text):
        release = named["version"]
    # Builds between two releases all say the same, or nothing.
    label = f"{release} ({digest_of(digests)[:12]})"
    return _Compiler(command, [version.text, *digests], label)


async def _compiler(cache: Cache, build: str | None) -> _Compiler:
    return await cache.once(("compiler", build), lambda: _find_compiler(cache, build))


async def compiler_version(cache: Cache, build: str | None) -> str:
    return (await _compiler(cache, build)).version


async def _digests_of_named_files(cache: Cache, flags: Sequence[str]) -> list[str]:
    digests = []
    for flag in flags:
        digests += [await cache.digest(path) for path in files_read_for(flag)]
        for path in files_searched_for(flag):  # which are found by their names
            digests += [path.name, await cache.digest(path)]
    return digests


async def _needs_its_doubles(workshop: Workshop, model: Model, flags: Sequence[str]) -> bool:
    if format_of(model).can_narrow_doubles or any("demote-f64" in flag for flag in flags):
        return False
    functions = (await describe_model(workshop, model)).functions.values()
    return any(slot.dtype == "f64" for each in functions for slot in (*each.inputs, *each.outputs))


async def build_module(
    workshop: Workshop,
    model: Model,
    flags: Sequence[str],
    *,
    build: str | None = None,
    label: str = "",
    fresh: bool = False,
    feed: Feed | None = None,
) -> Module:
    """`fresh` compiles whatever is cached, for flags that make the compiler write other files."""
    cache = workshop.cache
    model_format = format_of(model)
    source = await fitted_source(workshop, model, feed)
    if model_format.is_compiled:
        return Module(source.digest)

    given_flags = flags
    is_kept_double = await _needs_its_doubles(workshop, model, flags)
    if is_kept_double:
        flags = (_KEEP_DOUBLES, *flags)
    compiler = await _compiler(cache, build)
    named_files = await _digests_of_named_files(cache, flags)
    if any(flag.endswith("=host") for flag in flags):  # a cache may move to another machine
        named_files.append(controller.cpu_identity())
    imported = model_format.import_key(model, source)
    exporters = await model_format.exporters(workshop, model)
    if exporters:
        imported = (*imported, exporters)
    key = (imported, flags, compiler.identity, named_files)

    async def compile_by(route: Model) -> Module:
        if route != model:  # so that it is also cached for whoever names that route
            return await build_module(
                workshop, route, given_flags, build=build, label=label, fresh=fresh, feed=feed
            )
        mlir = await model_format.to_mlir(workshop, route, source)
        log_name = f"{file_name(model.name)}-{digest_of(key, route.export)[:12]}.log"
        module = await _compile(
            workshop,
            compiler,
            mlir,
            flags,
            title=f"{model.name} for {label}" if label else model.name,
            log=cache.root / "logs" / log_name,
            may_be_edited=mlir == source.path,
        )
        if mlir == source.path:
            await cache.check_unchanged(mlir)
        await cache.check_unchanged(*(path for flag in flags for path in files_read_for(flag)))
        return replace(module, route=route.export)

    async def make() -> Module:
        workshop.begin()
        module, notes = await first_that_works(model_format.routes(model), compile_by)
        if is_kept_double:
            notes.append(f"It takes or gives f64, so it is compiled with {_KEEP_DOUBLES}")
        return replace(module, notes=tuple(notes))

    if fresh:
        return await make()
    return await cache.memo("modules", key, Module, make)


async def plain_command(
    workshop: Workshop, model: Model, flags: Sequence[str], build: str | None, feed: Feed | None
) -> list[str]:
    """What compiles the same module without us, but for its `-o`. It goes by the first route."""
    model_format = format_of(model)
    source = await fitted_source(workshop, model, feed)
    mlir = await model_format.to_mlir(workshop, model_format.routes(model)[0], source)
    if await _needs_its_doubles(workshop, model, flags):
        flags = (_KEEP_DOUBLES, *flags)
    return [*compiler_command(build), str(mlir), *flags]


async def _compile(
    workshop: Workshop,
    compiler: _Compiler,
    mlir: Path,
    flags: Sequence[str],
    *,
    title: str,
    log: Path,
    may_be_edited: bool,
) -> Module:
    cache = workshop.cache
    with cache.scratch() as folder:
        output = folder / "module.vmfb"
        statistics = folder / "statistics"
        added = _added_flags(cache, flags, statistics)
        placed = {SPLAT_PARAMETERS: SPLAT_PARAMETERS.replace(_SPLATS, str(folder / _SPLATS))}
        own = [placed.get(flag, flag) for flag in flags]
        argv = [*compiler.command, str(mlir), *added, *own, "-o", str(output)]
        async with workshop.busy():
            workshop.say(f"compiling {title}")
            last_change = mlir.stat().st_ctime_ns
            started = time.monotonic()
            done = await run_program(argv, timeout=workshop.timeout)
            seconds = time.monotonic() - started

        if done.status or not output.exists():
            # Without the scratch folder, which is about to go, so that the command can be repeated.
            command = shlex.join(argv).replace(f"{folder}/", "")
            write_atomically(log, f"{command}\n\n{printable(done.stderr)}{printable(done.stdout)}")
            message = f"{describe_failure(done)}. The command and its log: {log}"
            if done.status in (TIMED_OUT, KILLED):
                raise JobCrashed(Cause.COMPILE, message)
            raise LoggedError(Cause.COMPILE, message, describe_briefly(done), log)
        if may_be_edited and mlir.stat().st_ctime_ns != last_change:
            # The module would be cached under the digest of what the file held before.
            raise CaseError(Cause.COMPILE, f"{mlir} changed while it was being compiled. Run again")

        return Module(
            await cache.take(output),
            seconds,
            time.time(),
            await _take_if_written(cache, statistics),  # the user's flags may send them elsewhere
            splat_parameters=await _take_if_written(cache, folder / _SPLATS),
        )


async def _take_if_written(cache: Cache, path: Path) -> str | None:
    if not path.exists():
        return None
    return await cache.take(path)


def _added_flags(cache: Cache, flags: Sequence[str], statistics: Path) -> list[str]:
    """Flags that name files of ours, and so are no part of a module's key."""
    added = []
    if any("wasm32" in flag for flag in flags):
        linker = linker_script(cache.root / "wasm-ld", after=_WASM_LINKER_FLAGS)
        added.append(f"--iree-llvmcpu-wasm-linker-path={linker}")
    if not any("dump-statistics" in flag for flag in flags):
        added.append("--iree-scheduling-dump-statistics-format=json")
        added.append(f"--iree-scheduling-dump-statistics-file={statistics}")
    return added
