"""Which IREE programs a device gets: its own folder, the user's build, or the runtime wheel's."""

import struct
import zipfile
from pathlib import Path

from msgspec import Struct

from ireebench_async.artifacts.glibc import LOADERS, glibc_bundle
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, RUN_TOOL, in_build, runtime_folder
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.platforms.table import PLATFORMS, controller_platform, platform_of
from ireebench_async.support import controller
from ireebench_async.support.packages import package_version

GLIBC_FLAVOUR = "wheel+glibc"
_MAX_FOLDER_FILES = 200
_WHEEL_PYTHON = "3.12"  # pip must be told one, though only the wheel's programs are used

_ELF_MAGIC = b"\x7fELF"
_ELF_HEADER = struct.Struct("<18xH")  # as far as the machine's number
_ELF_MACHINES = {3: "x86", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_ELF_64_MAGIC = _ELF_MAGIC + b"\x02\x01"  # and little-endian
_ELF_64_TABLE = struct.Struct("<32xQ14xHH")  # of segments: where it is, an entry's size, how many
_ELF_64_SEGMENT = struct.Struct("<I44xQ")  # its kind and its alignment
_LOADED = 1
_USUAL_PAGE_BYTES = 4096
_MACH_O_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # for one architecture, and for several


class Tool(Struct, frozen=True):
    argv: tuple[str, ...]
    bundles: dict[str, Bundle]
    flavour: str
    version: str | None = None  # of a user's program that came in a wheel


def _wheel_version(program: Path) -> str | None:
    """IREE's lie in iree/_runtime_libs, two folders below their wheel's record."""
    records = program.parent.glob("../../iree_base_runtime-*.dist-info")
    return next((record.stem.partition("-")[2] for record in records), None)


def _no_usable_tool(message: str) -> CaseError:
    return CaseError(Cause.NO_USABLE_TOOL, message)


def _first_bytes(program: Path, count: int) -> bytes:
    with program.open("rb") as file:
        return file.read(count)


def _mismatch(program: Path, profile: Profile) -> str | None:
    """What a program was built for, if the device cannot run that. Scripts run anywhere."""
    header = _first_bytes(program, _ELF_HEADER.size)
    native_format = platform_of(profile).executable_format
    if header.startswith(_MACH_O_MAGICS) and native_format != "Mach-O":
        return "macOS"
    if not header.startswith(_ELF_MAGIC) or len(header) < _ELF_HEADER.size:
        return None
    if native_format != "ELF":
        return "Linux"
    (machine,) = _ELF_HEADER.unpack(header)
    arch = _ELF_MACHINES.get(machine, "another architecture")
    return None if arch in profile.abis else arch


async def user_tool(
    workshop: Workshop,
    program: Path,
    profile: Profile,
    flavour: str = "custom",
    *,
    alone: bool = False,
) -> Tool:
    """A program with the libraries beside it.

    A script may call anything there, so it gets the whole folder. `alone` is for a script that lies
    among unrelated files.
    """
    tool = await workshop.cache.once(
        ("tool", program, flavour, alone),
        lambda: _bundle_program(workshop, program, flavour, alone),
    )
    built_for = _mismatch(program, profile)
    if built_for:
        raise _no_usable_tool(
            f"wrong architecture: {program} is built for {built_for}, "
            f"and the device is {profile.cpu.arch}. {platform_of(profile).wrong_tool_advice}"
        )
    _check_alignment(workshop, tool.bundles["tool"], profile)
    return tool


def _check_alignment(workshop: Workshop, bundle: Bundle, profile: Profile) -> None:
    """Code that is laid out for smaller pages than the kernel's cannot be loaded."""
    page_bytes = profile.page_bytes or _USUAL_PAGE_BYTES
    if page_bytes <= _USUAL_PAGE_BYTES:
        return
    for name, digest in bundle.files.items():
        alignment = load_alignment(workshop.cache.blob(digest))
        if alignment and alignment < page_bytes:
            raise _no_usable_tool(
                f"{name} is aligned for pages of {alignment >> 10} KiB, and the device's are "
                f"{page_bytes >> 10} KiB. Link it with -Wl,-z,max-page-size={page_bytes}. "
                f"{platform_of(profile).no_wheel_advice}"
            )


def load_alignment(program: Path) -> int | None:
    """The least of a 64-bit ELF file's segments. None for any other file."""
    start = _first_bytes(program, _USUAL_PAGE_BYTES)
    if not start.startswith(_ELF_64_MAGIC):
        return None
    try:
        offset, entry_bytes, count = _ELF_64_TABLE.unpack_from(start)
        entries = [
            _ELF_64_SEGMENT.unpack_from(start, offset + at * entry_bytes) for at in range(count)
        ]
    except (struct.error, OverflowError):
        return None
    return min((alignment for kind, alignment in entries if kind == _LOADED), default=None)


async def _bundle_program(workshop: Workshop, program: Path, flavour: str, alone: bool) -> Tool:
    if not program.is_file():
        raise _no_usable_tool(f"{program} is missing. Check the path in devices.toml")
    takes_whole_folder = _first_bytes(program, 2) == b"#!" and not alone
    beside = program.parent.iterdir() if takes_whole_folder else program.parent.glob("lib*.so*")
    companions = sorted(path for path in beside if path.is_file())
    if len(companions) > _MAX_FOLDER_FILES:
        raise _no_usable_tool(
            f"{program.parent} holds over {_MAX_FOLDER_FILES} files. "
            "Give the tools their own folder"
        )
    bundle = await workshop.cache.bundle({path.name: path for path in [program, *companions]})
    argv = [bundle.path(program.name)]
    if companions and not takes_whole_folder:
        argv = ["env", f"LD_LIBRARY_PATH={bundle.path('')}", *argv]
    return Tool(tuple(argv), {"tool": bundle}, flavour, _wheel_version(program))


async def iree_tool(
    workshop: Workshop,
    device: Device,
    profile: Profile,
    name: str,
    *,
    build: str | None = None,
    traced: bool = False,
) -> Tool:
    """From the user's `build` if the device can run that, else from its folder, else the wheel."""
    platform = platform_of(profile)
    if platform.runs_host_builds and not traced:
        built = in_build(build, name)
        if built and not _mismatch(built, profile):
            return await user_tool(workshop, built, profile)
    folder = device.traced_tools if traced else device.tools
    if folder:
        return await user_tool(workshop, in_build(folder, name) or Path(folder, name), profile)
    if traced and device.tools and platform.traced_tools_advice:
        raise _no_usable_tool(
            f"it has `tools` but no `traced_tools`. {platform.traced_tools_advice}"
        )

    bundle = Bundle({name: await _wheel_program(workshop, profile, name, traced=traced)})
    _check_alignment(workshop, bundle, profile)
    if not platform.wheels_need_glibc(profile):
        return Tool((bundle.path(name),), {"tool": bundle}, "wheel")
    glibc = await glibc_bundle(workshop, profile.cpu.arch, device.glibc_from)
    loader = glibc.path(LOADERS[profile.cpu.arch])
    argv = (loader, "--library-path", glibc.path(""), bundle.path(name))
    return Tool(argv, {"tool": bundle, "glibc": glibc}, GLIBC_FLAVOUR)


async def _wheel_program(workshop: Workshop, profile: Profile, name: str, *, traced: bool) -> str:
    """The digest of a program of the runtime wheel that fits the device."""
    platform = platform_of(profile)
    arch = profile.cpu.arch
    if platform.wheels_from is None or arch not in LOADERS:
        raise _no_usable_tool(f"IREE has no wheel for {arch}. {platform.no_wheel_advice}")
    installed = runtime_folder(traced=traced)
    if arch == controller.arch() and platform.wheels_from == controller_platform().wheels_from:
        return await workshop.cache.keep(installed / name)
    programs = await foreign_programs(workshop, arch, platform.wheels_from)
    digest = programs.get(f"{installed.name}/{name}")
    if digest:
        return digest
    key = "traced_tools" if traced else "tools"
    raise _no_usable_tool(f"the wheel for {arch} has no such {name}. Set `{key}`")


def pip_platform_flags(arch: str, system: str, python: str) -> list[str]:
    """`system` is a platform's name."""
    tags = [f"--platform={tag}" for tag in PLATFORMS[system].wheel_tags(arch)]
    return ["--only-binary=:all:", f"--python-version={python}", *tags]


async def foreign_programs(workshop: Workshop, arch: str, system: str) -> dict[str, str]:
    """The digests of the runtime wheel's programs for another machine, by their paths in it."""
    requirement = f"iree-base-runtime=={package_version('iree-base-runtime')}"

    async def fetch() -> dict[str, str]:
        workshop.begin(f"downloading {requirement} for {system} on {arch}")
        with workshop.cache.scratch() as folder:
            wheel = await _download_wheel(workshop, requirement, arch, system, folder)
            return await _take_programs(workshop, wheel)

    return await workshop.cache.memo("wheels", (requirement, arch, system), dict[str, str], fetch)


async def _download_wheel(
    workshop: Workshop, requirement: str, arch: str, system: str, folder: Path
) -> Path:
    platform = pip_platform_flags(arch, system, _WHEEL_PYTHON)
    done = await workshop.download_wheels(folder, *platform, requirement)
    if done.status:
        raise CaseError(
            Cause.DOWNLOAD,
            f"cannot download {requirement} for {arch}: pip {done.problem}. Or set `tools`",
        )
    return next(folder.glob("*.whl"))


async def _take_programs(workshop: Workshop, wheel: Path) -> dict[str, str]:
    digests = {}
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.namelist():
            if member.endswith((f"/{BENCHMARK_TOOL}", f"/{RUN_TOOL}")):
                program = Path(archive.extract(member, wheel.parent))
                digests[member.removeprefix("iree/")] = await workshop.cache.take(program)
    return digests
