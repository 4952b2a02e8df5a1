"""A small glibc, so that the wheel's Linux programs run on a phone.

The libraries are LGPL, and GPL with the runtime exception: they are fetched on the user's machine
and never shipped.
"""

import io
import lzma
import re
import shutil
import tarfile
from collections.abc import Iterator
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
_ELF_MACHINES = {"aarch64": b"\xb7\0", "x86_64": b"\x3e\0"}  # bytes 18 and 19 of the header
_DEBIAN_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}
SYSTEM_ROOT = Path("/usr")
# The cross packages hold another architecture's libraries, so one index has those of both.
_INDEX = "main/binary-amd64/Packages.xz"
_AR_MAGIC = b"!<arch>\n"
_AR_HEADER_BYTES = 60
_AR_NAME = slice(0, 16)
_AR_LENGTH = slice(48, 58)


def packages_for(arch: str) -> list[str]:
    debian_arch = _DEBIAN_ARCHITECTURES[arch]
    return [f"{name}-{debian_arch}-cross" for name in ("libc6", "libstdc++6", "libgcc-s1")]


def _advice(arch: str) -> str:
    return (
        f"Install {' '.join(packages_for(arch))}, or set glibc_from to a folder or a Debian mirror "
        "that has them, or set `tools`"
    )


def _is_built_for(path: Path, arch: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(20)
    return header.startswith(b"\x7fELF") and header[18:] == _ELF_MACHINES[arch]


def _libraries_in(folder: Path, arch: str, *, deep: bool = False) -> dict[str, Path] | None:
    """The whole set, if the folder has it for this architecture. `deep` looks in subfolders."""
    libraries = {}
    for name in (LOADERS[arch], *_LIBRARIES):
        candidates = sorted(folder.rglob(name)) if deep else [folder / name]
        fitting = [path for path in candidates if _is_built_for(path, arch)]
        if not fitting:
            return None
        libraries[name] = fitting[-1]
    return libraries


def _unpacked_libraries(arch: str, origin: str | None) -> dict[str, Path] | None:
    if origin:
        return _libraries_in(Path(origin), arch, deep=True)
    cross = SYSTEM_ROOT / f"{arch}-linux-gnu/lib"
    native = SYSTEM_ROOT / f"lib/{arch}-linux-gnu"
    return _libraries_in(cross, arch) or _libraries_in(native, arch)


def _debs_in(folder: str | Path | None) -> list[Path]:
    if not folder:
        return []
    return sorted(Path(folder).glob("*.deb"))


async def glibc_bundle(workshop: Workshop, arch: str, origin: str | None) -> Bundle:
    """`origin` is a folder of libraries or .deb files, or a Debian mirror.

    Without it they come from this machine, or else from apt.
    """
    cache = workshop.cache

    async def gather() -> Bundle:
        libraries = _unpacked_libraries(arch, origin)
        if libraries:
            return await cache.bundle(libraries)
        key = (arch, origin, [await cache.digest(deb) for deb in _debs_in(origin)])
        return await cache.memo("glibc", key, Bundle, lambda: _from_debs(workshop, arch, origin))

    return await cache.once(("glibc", arch, origin), gather)


async def _from_debs(workshop: Workshop, arch: str, origin: str | None) -> Bundle:
    with workshop.cache.scratch() as folder:
        if not origin:
            debs = await _download_with_apt(workshop, arch, folder)
        elif "://" in origin:
            debs = await _download_from_mirror(workshop, arch, origin)
        else:
            debs = _debs_in(origin)
        for deb in debs:
            try:
                await _unpack(deb, folder / "root")
            except (ValueError, EOFError, tarfile.TarError, lzma.LZMAError) as error:
                message = f"{deb} is not a whole Debian package: {error}"
                raise CaseError(Cause.NO_USABLE_TOOL, message) from None
        libraries = _libraries_in(folder / "root", arch, deep=True)
        if not libraries:
            problem = f"no complete glibc for {arch} in {origin or 'this machine'}"
            raise CaseError(Cause.NO_USABLE_TOOL, f"{problem}. {_advice(arch)}")
        return await workshop.cache.bundle(libraries)


async def _download_with_apt(workshop: Workshop, arch: str, folder: Path) -> list[Path]:
    """apt checks each package against its signed lists."""
    if not shutil.which("apt-get"):
        return []
    packages = packages_for(arch)
    workshop.begin(f"downloading {', '.join(packages)} with apt")
    argv = ["apt-get", "download", "-qq", *packages]
    done = await workshop.download(argv, timeout=300, cwd=folder)
    if done.status:
        problem = f"no glibc for the phone: apt-get {done.problem}"
        raise CaseError(Cause.DOWNLOAD, f"{problem}. {_advice(arch)}")
    return _debs_in(folder)


async def _download_from_mirror(workshop: Workshop, arch: str, mirror: str) -> list[Path]:
    """`mirror` is `URL` or `URL#SUITE`. Each package is checked against the index."""
    url, _, suite = mirror.partition("#")
    url = url.rstrip("/")
    dists = f"{url}/dists/{suite or 'stable'}"
    index = await _package_index(workshop, dists)
    debs = []
    for package in packages_for(arch):
        fields = _fields_of(package, index)
        if "Filename" not in fields or "SHA256" not in fields:
            raise CaseError(Cause.DOWNLOAD, f"{dists} has no package {package}")
        debs.append(await fetch(workshop, f"{url}/{fields['Filename']}", fields["SHA256"]))
    return debs


async def _package_index(workshop: Workshop, dists: str) -> str:
    """The index's text, checked against the release file."""
    release = await fetch(workshop, f"{dists}/Release")
    line = rf"(?m)^ (?P<sha256>[0-9a-f]{{64}}) +\d+ {_INDEX}$"
    listed = re.search(line, release.read_text(errors="replace"))
    if not listed:
        message = f"{dists}/Release does not list {_INDEX}. Is it a Debian mirror?"
        raise CaseError(Cause.DOWNLOAD, message)
    packed = await fetch(workshop, f"{dists}/{_INDEX}", listed["sha256"])
    return lzma.decompress(packed.read_bytes()).decode(errors="replace")


def _fields_of(package: str, index: str) -> dict[str, str]:
    stanza = re.search(rf"(?m)^Package: {re.escape(package)}\n(?:.+\n)*", index)
    if not stanza:
        return {}
    return dict(re.findall(r"(?m)^(Filename|SHA256): (\S+)", stanza[0]))


def _ar_members(archive: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each member's name and content. Raises `ValueError` at the end, or at damage."""
    offset = len(_AR_MAGIC)
    while True:
        start = offset + _AR_HEADER_BYTES
        header = archive[offset:start]
        length = int(header[_AR_LENGTH])
        yield header[_AR_NAME], archive[start : start + length]
        offset = start + length + length % 2  # members start at even offsets


async def _unpack(deb: Path, root: Path) -> None:
    """A .deb is an `ar` archive, whose member `data.tar.*` holds the files."""
    members = _ar_members(deb.read_bytes())
    name, content = next(member for member in members if member[0].startswith(b"data.tar"))
    root.mkdir(exist_ok=True)
    if not name.startswith(b"data.tar.zst"):
        _extract_libraries(content, root)
        return
    # Ubuntu's compression, which Python cannot read before 3.14.
    done = await run_program(["dpkg-deb", "-x", deb, root], timeout=60)
    if done.status:
        raise ValueError(f"dpkg-deb {done.problem}")


def _extract_libraries(tar: bytes, folder: Path) -> None:
    """Only the libraries, into one flat folder."""
    wanted = (*_LIBRARIES, *LOADERS.values())
    with tarfile.open(fileobj=io.BytesIO(tar)) as archive:
        for member in archive:
            # libstdc++.so.6 is only a link, to a file with a longer version in its name.
            name = re.sub(r"(libstdc\+\+\.so\.6)\.[\d.]+", r"\1", Path(member.name).name)
            if member.isfile() and name in wanted:
                file = archive.extractfile(member)
                assert file
                (folder / name).write_bytes(file.read())
