"""A workbench folder: the assembly to edit, and all that it takes to link it back into a module."""

import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import build_module, linker_script
from ireebench_async.artifacts.formats.table import open_source
from ireebench_async.artifacts.targets import FEATURES_FLAG, compile_flags
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.result import Dispatch
from ireebench_async.core.text import file_name, latency
from ireebench_async.kernel.binutils import assemble, portable
from ireebench_async.support.files import to_json, write_atomically

KERNEL_FORMAT = 1
_MANIFEST, _CHECKPOINT = "kernel.json", "original/checkpoint.mlirbc"
# From here on the compiler only generates code and links, so the one object that it links is the kernels'.
_STAGE = "executable-targets"
_SYSTEM_LIBRARY = "--iree-llvmcpu-link-embedded=false"


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = KERNEL_FORMAT
    case: Case  # its model's source is relative to the folder
    arch: str
    assembly: str
    device: Device
    workstations: tuple[Device, ...] = ()


async def _checkpoint(shop: Workshop, case: Case, *extra: str) -> Path:
    assert case.target
    flags = [
        *compile_flags(case.target, case.variant, case.model.compile_flags),
        *extra,
        f"--compile-to={_STAGE}",
        "--emit-mlir-bytecode",
    ]
    return shop.cache.blob(
        (
            await build_module(shop, case.model, flags, build=case.iree_build, label="its assembly")
        ).digest
    )


@dataclass(frozen=True)
class Workbench:
    path: Path
    manifest: Manifest

    @property
    def case(self) -> Case:
        case = self.manifest.case
        return replace(case, model=replace(case.model, source=str(self.path / case.model.source)))

    @property
    def assembly(self) -> Path:
        return self.path / self.manifest.assembly

    async def _compile(self, shop: Workshop, *extra: str, system_library: bool = False) -> str:
        case, path = self.case, self.path / _CHECKPOINT
        if system_library:  # a checkpoint has already decided what kind of library it becomes
            path = await _checkpoint(shop, case, _SYSTEM_LIBRARY)
        assert case.target
        flags = [
            *compile_flags(case.target, case.variant, case.model.compile_flags),
            f"--compile-from={_STAGE}",
            *extra,
        ]
        checkpoint = Model(name=case.model.name, source=str(path))
        return (
            await build_module(
                shop, checkpoint, flags, build=case.iree_build, label="the workbench", fresh=True
            )
        ).digest

    async def rebuild(self, shop: Workshop, *, library: Path | None = None) -> str:
        """The module with the assembly as it is now. With `library`, as a system library that profilers can read."""
        assert self.manifest.case.target
        features = [
            f
            for flag in self.manifest.case.target.flags
            if flag.startswith(FEATURES_FLAG)
            for f in re.findall(r"\+([\w.]+)", flag)
        ]
        with shop.cache.scratch() as scratch:
            await assemble(self.assembly, scratch / "edited.o", self.manifest.arch, features)
            ours = shlex.quote(str(scratch / "edited.o"))
            if library:
                only_ours = (
                    'while [ "$1" != -o ]; do shift; done; set -- -flavor gnu -shared --build-id -o "$2" '
                    + ours
                )
                linker = linker_script(
                    scratch / "ld", only_ours, then=f'cp "$6" {shlex.quote(str(library))}'
                )
                flags = [_SYSTEM_LIBRARY, f"--iree-llvmcpu-system-linker-path={linker}"]
            else:
                swap = f'for word; do shift; case $word in *.o) word={ours};; esac; set -- "$@" "$word"; done'
                flags = [
                    f"--iree-llvmcpu-embedded-linker-path={linker_script(scratch / 'ld', swap)}"
                ]
            try:
                return await self._compile(shop, *flags, system_library=bool(library))
            except CaseError as error:
                raise UsageError(f"{self.assembly} does not link: {error}") from None


def open_workbench(path: Path) -> Workbench:
    try:
        manifest = msgspec.json.decode((path / _MANIFEST).read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(
            f"{path}: not a folder from `ireebench kernel extract`: {error}."
        ) from None
    if manifest.format > KERNEL_FORMAT:
        raise UsageError(
            f"{path}: has format {manifest.format}, and this ireebench reads up to {KERNEL_FORMAT}. Upgrade it."
        )
    if not (path / manifest.assembly).is_file():
        raise UsageError(
            f"{path / manifest.assembly} is missing. The unedited file is in {path / 'original'}."
        )
    return Workbench(path.absolute(), manifest)


def check_unedited(path: Path) -> None:
    for each in path.glob("*.s"):
        original = path / "original" / f"{each.name}.txt"
        if not original.exists() or original.read_bytes() != each.read_bytes():
            raise UsageError(
                f"{each} has been edited, and extracting would replace it. Choose another --out, or move it away."
            )


async def create_workbench(
    shop: Workshop, path: Path, case: Case, arch: str, device: Device, hosts: tuple[Device, ...]
) -> Workbench:
    assert case.target
    model, source = case.model, await open_source(shop, case.model)
    checkpoint = await _checkpoint(shop, case)
    check_unedited(path)
    copy = f"original/model.{model.ending}"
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
    with shop.cache.scratch() as dumps:
        await bench._compile(shop, f"--iree-hal-dump-executable-files-to={dumps}")
        if len(found := list(dumps.glob("*.s"))) != 1:
            raise CaseError(
                Cause.COMPILE,
                f"the module has {len(found)} CPU executables, and the workbench needs exactly one",
            )
        text = portable(found[0].read_text())
    check_unedited(path)
    for stale in path.glob("*.s"):
        stale.unlink()
    write_atomically(path / "original" / f"{manifest.assembly}.txt", text)
    write_atomically(bench.assembly, text)
    write_atomically(path / _MANIFEST, to_json(manifest, indent=True))
    return bench


def index_rows(
    bench: Workbench, dispatches: tuple[Dispatch, ...]
) -> list[tuple[str, int, str, str]]:
    """Each dispatch's name, line, time and share, slowest first."""
    labels = (
        re.fullmatch(r'\s*\.type\s+"?([^\s"]*dispatch[^\s"]*?)"?,\s*[@%]function', line)
        for line in bench.assembly.read_text().splitlines()
    )
    lines = {found[1]: number for number, found in enumerate(labels, 2) if found}
    timed = [
        (each.name, lines.pop(each.name, 0), latency(each.time_ns), f"{each.share:.1%}")
        for each in dispatches
    ]
    return timed + [(name, line, "", "") for name, line in lines.items()]


def write_index(bench: Workbench, rows: list[tuple[str, int, str, str]]) -> None:
    name, case = bench.manifest.assembly, bench.manifest.case
    assert case.target
    table = "| Dispatch | Line | Time | Share |\n|---|---|---|---|\n"
    table += "".join(
        f"| `{dispatch}` | {line} | {time} | {share} |\n" for dispatch, line, time, share in rows
    )
    write_atomically(
        bench.path / "index.md",
        f"# {case.key} on {bench.manifest.device.name}\n\n{table}\n"
        f"Edit `{name}`, then, in this folder:\n\n"
        "    ireebench kernel run .        # assemble, link, check the outputs, and compare with the original\n"
        "    ireebench kernel profile .    # where the time goes, by instruction\n\n"
        f"The unedited file is `original/{name}.txt`. The compiler's flags were:\n\n"
        f"    {shlex.join(compile_flags(case.target, case.variant, case.model.compile_flags))}\n",
    )
