"""Another runtime's wheel, with numpy, as archives that a host's own Python can unpack."""

import sys
import zipfile
from pathlib import Path

import anyio.to_thread

from ireebench_async.artifacts.tools import pip_platform_flags
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support import controller
from ireebench_async.support.packages import package_version

_LEFT_OUT = {"..", "__pycache__", "tests"}  # ".." leads to a package's programs


async def site_bundle(workshop: Workshop, package: str, arch: str, python: str) -> Bundle:
    """For a Linux host with this architecture and this `major.minor` of Python."""
    version = package_version(package)

    async def gather() -> Bundle:
        with workshop.cache.scratch() as folder:
            if version and _is_like_this_machine(arch, python):
                await _pack_installed(workshop, package, folder)  # which needs no network
            else:
                await _download_wheels(workshop, package, arch, python, folder)
            archives = sorted(folder.iterdir())
            return Bundle({path.name: await workshop.cache.take(path) for path in archives})

    return await workshop.cache.memo("sites", (package, version, arch, python), Bundle, gather)


def _is_like_this_machine(arch: str, python: str) -> bool:
    our_python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return sys.platform == "linux" and arch == controller.arch() and python == our_python


async def _pack_installed(workshop: Workshop, package: str, folder: Path) -> None:
    async with workshop.busy():
        for name in (package, "numpy"):
            await anyio.to_thread.run_sync(_zip_package, name, folder / f"{name}.zip")


def _zip_package(package: str, archive: Path) -> None:
    from importlib import metadata

    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for file in metadata.files(package) or ():
            if _LEFT_OUT.isdisjoint(file.parts):
                packed.write(str(file.locate()), str(file))


async def _download_wheels(
    workshop: Workshop, package: str, arch: str, python: str, folder: Path
) -> None:
    wanted = f"{package} for Python {python} on {arch}"
    workshop.begin(f"downloading {wanted}")
    version = package_version(package)
    requirement = f"{package}=={version}" if version else package
    platform = pip_platform_flags(arch, "linux", python)
    done = await workshop.download_wheels(folder, *platform, requirement, "numpy")
    if done.status:
        raise CaseError(Cause.DOWNLOAD, f"cannot get {wanted}: pip {done.problem}")
