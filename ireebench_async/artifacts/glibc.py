"""A small glibc, so that the wheel's Linux programs run on a phone.

The libraries are LGPL, and GPL with the runtime exception: they are fetched on the user's machine and
never shipped.
"""

import io
import lzma
import re
import shutil
import tarfile
from pathlib import Path

from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support.process import run_program

LOADERS = {"aarch64": "ld-linux-aarch64.so.1", "x86_64": "ld-linux-x86-64.so.2"}
_LIBRARIES = (
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
    "libgcc_s.so.1",
)
_ELF_MACHINES = {"aarch64": b"\xb7\0", "x86_64": b"\x3e\0"}
SYSTEM_ROOT = Path("/usr")


def packages_for(arch: str) -> list[str]:
    return [
        f"{name}-{'arm64' if arch == 'aarch64' else 'amd64'}-cross"
        for name in ("libc6", "libstdc++6", "libgcc-s1")
    ]


def _libraries_in(folder: Path, arch: str, *, deep: bool) -> dict[str, Path] | None:
    """The whole set, if the folder has it for this architecture."""
    found = {}
    for name in (LOADERS[arch], *_LIBRARIES):
        for path in sorted(folder.rglob(name)) if deep else [folder / name]:
            if path.is_file():
                with path.open("rb") as file:
                    header = file.read(20)
                if header.startswith(b"\x7fELF") and header[18:] == _ELF_MACHINES[arch]:
                    found[name] = path
    return found if len(found) == len(_LIBRARIES) + 1 else None


async def glibc_bundle(shop: Workshop, arch: str, origin: str | None) -> Bundle:
    """`origin` is a folder of libraries or .deb files, or a Debian mirror. Without it: this machine, then apt."""

    async def gather() -> Bundle:
        installed = [SYSTEM_ROOT / f"{arch}-linux-gnu/lib", SYSTEM_ROOT / f"lib/{arch}-linux-gnu"]
        for folder in [Path(origin)] if origin else installed:
            if files := _libraries_in(folder, arch, deep=bool(origin)):
                return await shop.cache.bundle(files)
        debs = (
            [await shop.cache.digest(path) for path in sorted(Path(origin).glob("*.deb"))]
            if origin
            else []
        )
        return await shop.cache.memo(
            "glibc", (arch, origin, debs), Bundle, lambda: _from_packages(shop, arch, origin)
        )

    return await shop.cache.once(("glibc", arch, origin), gather)


async def _from_packages(shop: Workshop, arch: str, origin: str | None) -> Bundle:
    packages = packages_for(arch)
    advice = f"Install {' '.join(packages)}, or set glibc_from to a folder or a Debian mirror that has them, or set `tools`"
    with shop.cache.scratch() as folder:
        if origin and "://" in origin:
            debs = await _from_mirror(shop, origin, packages)
        elif origin:
            debs = sorted(Path(origin).glob("*.deb"))
        elif shutil.which("apt-get"):
            shop.say(
                f"downloading {', '.join(packages)} with apt"
            )  # which checks them against its signed lists
            done = await shop.download(
                ["apt-get", "download", "-qq", *packages], timeout=300, cwd=folder
            )
            if done.status:
                raise CaseError(
                    Cause.DOWNLOAD, f"no glibc for the phone: apt-get {done.problem}. {advice}"
                )
            debs = sorted(folder.glob("*.deb"))
        else:
            debs = []
        for deb in debs:
            try:
                await _unpack(deb, folder / "root")
            except (ValueError, EOFError, tarfile.TarError, lzma.LZMAError) as error:
                raise CaseError(
                    Cause.NO_USABLE_TOOL, f"{deb} is not a whole Debian package: {error}"
                ) from None
        if not (files := _libraries_in(folder / "root", arch, deep=True)):
            raise CaseError(
                Cause.NO_USABLE_TOOL,
                f"no complete glibc for {arch} in {origin or 'this machine'}. {advice}",
            )
        return await shop.cache.bundle(files)


async def _from_mirror(shop: Workshop, mirror: str, packages: list[str]) -> list[Path]:
    """`URL` or `URL#SUITE`. Each package is checked against the index, and the index against the release file."""
    base, _, suite = mirror.partition("#")
    dists, index = f"{base.rstrip('/')}/dists/{suite or 'stable'}", "main/binary-amd64/Packages.xz"
    release = (await fetch(shop, f"{dists}/Release")).read_text(errors="replace")
    if not (listed := re.search(rf"(?m)^ ([0-9a-f]{{64}}) +\d+ {index}$", release)):
        raise CaseError(
            Cause.DOWNLOAD, f"{dists}/Release does not list {index}. Is it a Debian mirror?"
        )
    text = lzma.decompress((await fetch(shop, f"{dists}/{index}", listed[1])).read_bytes()).decode(
        errors="replace"
    )
    debs = []
    for package in packages:
        stanza = re.search(rf"(?m)^Package: {re.escape(package)}\n(?:.+\n)*", text)
        fields = dict(re.findall(r"(?m)^(Filename|SHA256): (\S+)", stanza[0] if stanza else ""))
        if len(fields) < 2:
            raise CaseError(Cause.DOWNLOAD, f"{dists} has no package {package}")
        debs.append(await fetch(shop, f"{base.rstrip('/')}/{fields['Filename']}", fields["SHA256"]))
    return debs


async def _unpack(deb: Path, root: Path) -> None:
    """A .deb is an `ar` archive. Only the libraries are taken, into one flat folder."""
    data, at = deb.read_bytes(), 8
    root.mkdir(exist_ok=True)
    while not data[at : at + 16].startswith(b"data.tar"):
        length = int(data[at + 48 : at + 58])
        at += 60 + length + length % 2
    if data[at : at + 16].startswith(
        b"data.tar.zst"
    ):  # Ubuntu's, which Python cannot read before 3.14
        done = await run_program(["dpkg-deb", "-x", deb, root], timeout=60)
        if done.status:
            raise ValueError(f"dpkg-deb {done.problem}")
        return
    with tarfile.open(
        fileobj=io.BytesIO(data[at + 60 : at + 60 + int(data[at + 48 : at + 58])])
    ) as archive:
        for member in archive:
            name = re.sub(r"(libstdc\+\+\.so\.6)\.[\d.]+", r"\1", Path(member.name).name)
            if (
                member.isfile()
                and name in (*_LIBRARIES, *LOADERS.values())
                and (file := archive.extractfile(member))
            ):
                (root / name).write_bytes(file.read())
