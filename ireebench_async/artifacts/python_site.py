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


def _pack_installed(package: str, archive: Path) -> None:
    from importlib import metadata

    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        for file in metadata.files(package) or ():
            if not {"..", "__pycache__", "tests"} & set(file.parts):
                packed.write(str(file.locate()), str(file))


async def site_bundle(shop: Workshop, package: str, arch: str, python: str) -> Bundle:
    version = package_version(package)
    here = (
        controller.arch(),
        "linux" if sys.platform == "linux" else "",
        "{}.{}".format(*sys.version_info),
    )

    async def gather() -> Bundle:
        with shop.cache.scratch() as folder:
            if (
                version and (arch, "linux", python) == here
            ):  # what is installed fits, and needs no network
                async with shop.busy():
                    for name in (package, "numpy"):
                        await anyio.to_thread.run_sync(
                            _pack_installed, name, folder / f"{name}.zip"
                        )
            else:
                shop.say(f"downloading {package} for Python {python} on {arch}")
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
                wanted = [f"{package}=={version}" if version else package, "numpy"]
                done = await shop.download(
                    [*pip, *pip_platform_flags(arch, "linux", python), *wanted], timeout=600
                )
                if done.status:
                    raise CaseError(
                        Cause.DOWNLOAD,
                        f"cannot get {package} for Python {python} on {arch}: pip {done.problem}",
                    )
            return Bundle(
                {path.name: await shop.cache.take(path) for path in sorted(folder.iterdir())}
            )

    return await shop.cache.memo("sites", (package, version, arch, python), Bundle, gather)
