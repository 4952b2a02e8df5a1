"""Which IREE programs a device gets: its own folder, the user's build, or the runtime wheel's."""

import struct
import sys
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
from ireebench_async.support import controller
from ireebench_async.support.packages import package_version

GLIBC_FLAVOUR = "wheel+glibc"
NDK_ROUTE = "Build the tools with the NDK (`ireebench tools build-android`), and set `tools` in devices.toml"
_ELF_MACHINES = {3: "x86", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_MAX_FOLDER_FILES = 200


class Tool(Struct, frozen=True):
    argv: tuple[str, ...]
    bundles: dict[str, Bundle]
    flavour: str


def _mismatch(program: Path, profile: Profile) -> str | None:
    """What a program was built for, if the device cannot run that. Scripts run anywhere."""
    with program.open("rb") as file:
        header = file.read(20)
    if header.startswith(b"\x7fELF") and len(header) == 20:
        arch = _ELF_MACHINES.get(struct.unpack_from("<H", header, 18)[0], "another architecture")
        return "Linux" if profile.platform == "macos" else None if arch in profile.abis else arch
    is_mach_o = header[:4] in (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
    return "macOS" if is_mach_o and profile.platform != "macos" else None


async def user_tool(
    shop: Workshop, program: Path, profile: Profile, flavour: str = "custom", *, alone: bool = False
) -> Tool:
    """A program with the libraries beside it. A script may call anything there, so it gets the whole folder.

    `alone` is for a script that lies among unrelated files.
    """

    async def gather() -> Tool:
        if not program.is_file():
            raise CaseError(
                Cause.NO_USABLE_TOOL, f"{program} is missing. Check the path in devices.toml"
            )
        with program.open("rb") as file:
            is_script = file.read(2) == b"#!" and not alone
        beside = program.parent.iterdir() if is_script else program.parent.glob("lib*.so*")
        others = sorted(path for path in beside if path.is_file())
        if len(others) > _MAX_FOLDER_FILES:
            raise CaseError(
                Cause.NO_USABLE_TOOL,
                f"{program.parent} holds over {_MAX_FOLDER_FILES} files. Give the tools their own folder",
            )
        bundle = await shop.cache.bundle({path.name: path for path in [program, *others]})
        libraries = (
            ("env", f"LD_LIBRARY_PATH={bundle.path('')}") if others and not is_script else ()
        )
        return Tool((*libraries, bundle.path(program.name)), {"tool": bundle}, flavour)

    tool = await shop.cache.once(("tool", program, flavour, alone), gather)
    if built_for := _mismatch(program, profile):
        raise CaseError(
            Cause.NO_USABLE_TOOL,
            f"wrong architecture: {program} is built for {built_for}, and the device is {profile.cpu.arch}. "
            + (NDK_ROUTE if profile.platform == "android" else "Rebuild it, or remove `tools`"),
        )
    return tool


async def iree_tool(
    shop: Workshop,
    device: Device,
    profile: Profile,
    name: str,
    *,
    build: str | None = None,
    traced: bool = False,
) -> Tool:
    android, folder = profile.platform == "android", device.traced_tools if traced else device.tools
    own = None if traced or android else in_build(build, name)
    if own and not _mismatch(own, profile):
        return await user_tool(shop, own, profile)
    if folder:
        return await user_tool(shop, in_build(folder, name) or Path(folder, name), profile)
    if traced and android and device.tools:
        raise CaseError(
            Cause.NO_USABLE_TOOL,
            "it has `tools` but no `traced_tools`. `ireebench tools build-android` builds both",
        )
    arch, system = profile.cpu.arch, "macos" if profile.platform == "macos" else "linux"
    if arch not in LOADERS:
        raise CaseError(
            Cause.NO_USABLE_TOOL,
            f"IREE has no wheel for {arch}. " + (NDK_ROUTE if android else "Set `tools`"),
        )
    if (arch, system) == (controller.arch(), "macos" if sys.platform == "darwin" else "linux"):
        digest = await shop.cache.keep(runtime_folder(traced=traced) / name)
    else:
        digest = (await foreign_programs(shop, arch, system)).get(
            f"{runtime_folder(traced=traced).name}/{name}", ""
        )
        if not digest:
            raise CaseError(
                Cause.NO_USABLE_TOOL,
                f"the wheel for {arch} has no such {name}. Set `{'traced_' * traced}tools`",
            )
    bundle = Bundle({name: digest})
    if not android:
        return Tool((bundle.path(name),), {"tool": bundle}, "wheel")
    glibc = await glibc_bundle(shop, arch, device.glibc_from)
    argv = (glibc.path(LOADERS[arch]), "--library-path", glibc.path(""), bundle.path(name))
    return Tool(argv, {"tool": bundle, "glibc": glibc}, GLIBC_FLAVOUR)


def pip_platform_flags(arch: str, system: str, python: str) -> list[str]:
    if system == "macos":
        platforms = [f"macosx_15_0_{'arm64' if arch == 'aarch64' else arch}"]
    else:
        platforms = [f"manylinux_2_28_{arch}", f"manylinux_2_27_{arch}", f"manylinux2014_{arch}"]
    return [
        "--only-binary=:all:",
        f"--python-version={python}",
        *(f"--platform={each}" for each in platforms),
    ]


async def foreign_programs(shop: Workshop, arch: str, system: str) -> dict[str, str]:
    """The programs of the runtime wheel for another machine, through the user's own pip settings."""
    requirement = f"iree-base-runtime=={package_version('iree-base-runtime')}"

    async def download() -> dict[str, str]:
        shop.say(f"downloading {requirement} for {system} on {arch}")
        with shop.cache.scratch() as folder:
            pip = [
                sys.executable,
                "-m",
                "pip",
                "download",
                "-q",
                "--no-deps",
                "--retries=1",
                "-d",
                str(folder),
            ]
            done = await shop.download(
                [*pip, *pip_platform_flags(arch, system, "3.12"), requirement], timeout=600
            )
            if done.status:
                raise CaseError(
                    Cause.DOWNLOAD,
                    f"cannot download {requirement} for {arch}: pip {done.problem}. Or set `tools`",
                )
            with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
                members = [
                    name
                    for name in wheel.namelist()
                    if name.endswith((f"/{BENCHMARK_TOOL}", f"/{RUN_TOOL}"))
                ]
                return {
                    m.removeprefix("iree/"): await shop.cache.take(Path(wheel.extract(m, folder)))
                    for m in members
                }

    return await shop.cache.memo("wheels", (requirement, arch, system), dict[str, str], download)
