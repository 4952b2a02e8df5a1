"""A workbench folder: the assembly to edit, and all that it takes to link it back into a module.

The compiler is stopped just before it generates code, and what it has then is kept as a checkpoint.
A rebuild goes on from there, with a linker that takes the edited code in place of the compiler's.
"""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import build_module, linker_script
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.targets import FEATURES_FLAG, compile_flags
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, NewerFormat, UsageError
from ireebench_async.core.result import Dispatch
from ireebench_async.core.text import file_name, latency
from ireebench_async.kernel.binutils import assemble, portable
from ireebench_async.record.privacy import Hider, read_whole
from ireebench_async.support.files import write_atomically
from ireebench_async.support.scripts import Script

KERNEL_FORMAT = 1
_MANIFEST = "kernel.json"
_CHECKPOINT = "original/checkpoint.mlirbc"
# From here on the compiler only generates code and links, so its one object is the kernels'.
_STAGE = "executable-targets"
_SYSTEM_LIBRARY = "--iree-llvmcpu-link-embedded=false"
_LINK_EMBEDDED = Script(__file__, "link_embedded.sh")
_LINK_SHARED = Script(__file__, "link_shared.sh")
_DISPATCH_TYPE = re.compile(r'\s*\.type\s+"?(?P<name>[^\s"]*dispatch[^\s"]*?)"?,\s*[@%]function')


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = KERNEL_FORMAT
    case: Case  # its model's source is relative to the folder
    arch: str
    assembly: str
    device: Device
    workstations: tuple[Device, ...] = ()


def _flags_of(case: Case) -> list[str]:
    assert case.target
    return list(compile_flags(case.target, case.variant, case.model.compile_flags))


def _cpu_features(case: Case) -> list[str]:
    assert case.target
    listings = [flag for flag in case.target.flags if flag.startswith(FEATURES_FLAG)]
    return re.findall(r"\+([\w.]+)", " ".join(listings))


async def _checkpoint(workshop: Workshop, case: Case, *extra: str) -> Path:
    flags = [*_flags_of(case), *extra, f"--compile-to={_STAGE}", "--emit-mlir-bytecode"]
    built = await build_module(
        workshop, case.model, flags, build=case.iree_build, label="its assembly"
    )
    return workshop.cache.blob(built.digest)


def _unedited_copy(assembly: Path) -> Path:
    return assembly.parent / "original" / f"{assembly.name}.txt"


@dataclass(frozen=True)
class Workbench:
    path: Path
    manifest: Manifest

    @property
    def case(self) -> Case:
        """With its model's absolute path."""
        case = self.manifest.case
        model = replace(case.model, source=str(self.path / case.model.source))
        return replace(case, model=model)

    @property
    def assembly(self) -> Path:
        return self.path / self.manifest.assembly

    async def generate_assembly(self, workshop: Workshop) -> str:
        """What the compiler makes of the checkpoint."""
        with workshop.cache.scratch() as dumps:
            dump_flag = f"--iree-hal-dump-executable-files-to={dumps}"
            await self._compile(workshop, self.path / _CHECKPOINT, dump_flag)
            files = list(dumps.glob("*.s"))
            if len(files) != 1:
                raise CaseError(
                    Cause.COMPILE,
                    f"the module has {len(files)} CPU executables, "
                    "and the workbench needs exactly one",
                )
            return portable(files[0].read_text())

    async def rebuild(self, workshop: Workshop, *, library: Path | None = None) -> str:
        """The digest of a module with the assembly as it is now.

        With `library`, its code is a system library, which profilers can read, and is copied there.
        """
        with workshop.cache.scratch() as scratch:
            edited = scratch / "edited.o"
            await assemble(self.assembly, edited, self.manifest.arch, _cpu_features(self.case))
            try:
                if library:
                    return await self._link_shared(workshop, edited, library)
                return await self._link_embedded(workshop, edited)
            except CaseError as error:
                raise UsageError(f"{self.assembly} does not link: {error}") from None

    async def _link_embedded(self, workshop: Workshop, edited: Path) -> str:
        linker = linker_script(edited.with_name("ld"), _LINK_EMBEDDED.with_variables(edited=edited))
        linker_flag = f"--iree-llvmcpu-embedded-linker-path={linker}"
        return await self._compile(workshop, self.path / _CHECKPOINT, linker_flag)

    async def _link_shared(self, workshop: Workshop, edited: Path, library: Path) -> str:
        linker = linker_script(
            edited.with_name("ld"),
            _LINK_SHARED.with_variables(edited=edited),
            then=f'cp "$output" {shlex.quote(str(library))}',
        )
        linker_flag = f"--iree-llvmcpu-system-linker-path={linker}"
        # The folder's own checkpoint has already decided what kind of library it becomes.
        checkpoint = await _checkpoint(workshop, self.case, _SYSTEM_LIBRARY)
        return await self._compile(workshop, checkpoint, _SYSTEM_LIBRARY, linker_flag)

    async def _compile(self, workshop: Workshop, checkpoint: Path, *extra: str) -> str:
        case = self.case
        model = Model(name=case.model.name, source=str(checkpoint))
        flags = [*_flags_of(case), f"--compile-from={_STAGE}", *extra]
        built = await build_module(
            workshop, model, flags, build=case.iree_build, label="the workbench", fresh=True
        )
        return built.digest


def _write_manifest(path: Path, manifest: Manifest) -> None:
    hider = Hider()
    device, *hosts = hider.devices([manifest.device, *manifest.workstations])
    hider.write(path / _MANIFEST, replace(manifest, device=device, workstations=tuple(hosts)))


def open_workbench(path: Path) -> Workbench:
    try:
        manifest = msgspec.json.decode(read_whole(path / _MANIFEST), type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(
            f"{path}: not a folder from `ireebench kernel extract`: {error}."
        ) from None
    if manifest.format > KERNEL_FORMAT:
        raise NewerFormat(f"{path}: has format", manifest.format, KERNEL_FORMAT)
    if not (path / manifest.assembly).is_file():
        raise UsageError(
            f"{path / manifest.assembly} is missing. The unedited file is in {path / 'original'}."
        )
    return Workbench(path.absolute(), manifest)


def check_unedited(path: Path) -> None:
    for assembly in path.glob("*.s"):
        original = _unedited_copy(assembly)
        if not original.exists() or original.read_bytes() != assembly.read_bytes():
            raise UsageError(
                f"{assembly} has been edited, and extracting would replace it. "
                "Choose another --out, or move it away."
            )


async def create_workbench(
    workshop: Workshop, path: Path, case: Case, arch: str, device: Device, hosts: tuple[Device, ...]
) -> Workbench:
    model = case.model
    source = await open_source(workshop, model)
    checkpoint = await _checkpoint(workshop, case)
    check_unedited(path)
    copy = f"original/{format_of(model).main_name(model)}"
    files = {_CHECKPOINT: checkpoint, copy: source.path}
    files |= {f"original/{name}": file for name, file in source.files.items()}
    for name, file in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        if file.resolve() != (path / name).resolve():
            shutil.copyfile(file, path / name)
    manifest = Manifest(
        case=replace(case, model=replace(model, source=copy, sha256=None)),
        arch=arch,
        assembly=f"{file_name(model.name)}.s",
        device=device,
        workstations=hosts,
    )
    bench = Workbench(path.absolute(), manifest)
    text = await bench.generate_assembly(workshop)
    check_unedited(path)  # again, since an edit may have been saved during the compile
    for stale in path.glob("*.s"):
        stale.unlink()
    write_atomically(_unedited_copy(bench.assembly), text)
    write_atomically(bench.assembly, text)
    _write_manifest(path, manifest)
    return bench


class IndexRow(NamedTuple):
    dispatch: str
    line: int  # 0 when the assembly has no function of that name
    time: str = ""
    share: str = ""


def _dispatch_lines(assembly: str) -> dict[str, int]:
    """The line of each dispatch's label, which is the one after its `.type`."""
    lines = {}
    for number, line in enumerate(assembly.splitlines(), 1):
        directive = _DISPATCH_TYPE.fullmatch(line)
        if directive:
            lines[directive["name"]] = number + 1
    return lines


def index_rows(bench: Workbench, dispatches: tuple[Dispatch, ...]) -> list[IndexRow]:
    """The timed dispatches in their order, and then the assembly's others."""
    lines = _dispatch_lines(bench.assembly.read_text())
    rows = []
    for dispatch in dispatches:
        line = lines.pop(dispatch.name, 0)
        share = f"{dispatch.share:.1%}"
        rows.append(IndexRow(dispatch.name, line, latency(dispatch.time_ns), share))
    return rows + [IndexRow(name, line) for name, line in lines.items()]


def write_index(bench: Workbench, rows: list[IndexRow]) -> None:
    manifest = bench.manifest
    lines = [
        f"# {manifest.case.key} on {manifest.device.name}",
        "",
        "| Dispatch | Line | Time | Share |",
        "|---|---|---|---|",
        *(f"| `{row.dispatch}` | {row.line} | {row.time} | {row.share} |" for row in rows),
        "",
        f"Edit `{manifest.assembly}`, then, in this folder:",
        "",
        "    ireebench kernel run .        # assemble, link, check the outputs, "
        "and compare with the original",
        "    ireebench kernel profile .    # where the time goes, by instruction",
        "",
        f"The unedited file is `original/{manifest.assembly}.txt`. The compiler's flags were:",
        "",
        f"    {shlex.join(_flags_of(manifest.case))}",
    ]
    write_atomically(bench.path / "index.md", "\n".join(lines) + "\n")
