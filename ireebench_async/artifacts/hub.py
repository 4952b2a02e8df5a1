"""Files from Hugging Face."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import quote

from msgspec import Struct

from ireebench_async.artifacts import transformers_files
from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError

T = TypeVar("T")
_REPOSITORY = r"(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>refs/pr/\d+|refs/convert/[^/]+|[^/]+))?"
HUB_SOURCE = re.compile(rf"hf://(?:(?P<kind>model|dataset|space)s/)?{_REPOSITORY}/(?P<file>.+)")
HUB_MODEL = re.compile(rf"hf://{_REPOSITORY}/?")  # a whole transformers model
_CLIENT = "ireebench_async.artifacts.hub_client"
_HUB_DIGESTS = "hub_digests"
_SNAPSHOTS = "snapshots"


def repository_of(source: str) -> str | None:
    address = HUB_MODEL.fullmatch(source) or HUB_SOURCE.fullmatch(source)
    return address["repo"] if address else None


def hub_neighbour(source: str, main: Path, name: str) -> str:
    """From the very commit that the main file is from. The client names a folder after that."""
    address = HUB_SOURCE.fullmatch(source)
    assert address
    file = PurePosixPath(address["file"])
    commit = main.parents[len(file.parts) - 1].name
    repository = source[: address.end("repo")]
    return f"{repository}@{commit}/{file.parent / name}"


def hub_url(source: str) -> str | None:
    """Of one file. None for a whole model."""
    address = HUB_SOURCE.fullmatch(source)
    if not address:
        return None
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    if address["kind"] in ("dataset", "space"):
        hub += f"/{address['kind']}s"
    revision = quote(address["revision"] or "main", safe="%")
    return f"{hub}/{address['repo']}/resolve/{revision}/{quote(address['file'])}"


def is_downloaded(cache: Cache, source: str) -> bool:
    if whole := HUB_MODEL.fullmatch(source):
        return bool(cache.recall(_SNAPSHOTS, whole.groups(), Snapshot))
    known = cache.recall("hub", source, str)
    return bool(known and (cache.root / known).is_file())


async def _short_digest(cache: Cache, path: Path) -> str:
    """A whole one in a memo would be taken for the name of a blob."""
    return (await cache.digest(path))[:32]


async def _is_intact(cache: Cache, source: str, path: Path) -> bool:
    """Removes a damaged download, which the hub's client would otherwise give out again."""
    if not os.path.isfile(path):
        return False
    expected = cache.recall(_HUB_DIGESTS, source, str)
    if expected in (None, await _short_digest(cache, path)):
        return True
    path.resolve().unlink()
    return False


async def _call_client(
    workshop: Workshop, source: str, job: str, shape: type[T], **address: object
) -> T:
    workshop.begin(f"downloading {source}")
    hub = str(workshop.cache.root / "hub")
    with workshop.cache.scratch() as folder:
        try:
            return await workshop.call(
                f"{_CLIENT}:{job}", folder, shape, Cause.DOWNLOAD, hub=hub, **address
            )
        except CaseError as error:
            raise CaseError(Cause.DOWNLOAD, f"cannot download {source}: {error}") from None


async def _recall(cache: Cache, source: str) -> Path | None:
    known = cache.recall("hub", source, str)
    if known and await _is_intact(cache, source, cache.root / known):
        return cache.root / known
    return None


async def _remember(cache: Cache, source: str, path: Path) -> None:
    cache.remember("hub", source, str(path.relative_to(cache.root)))
    cache.remember(_HUB_DIGESTS, source, await _short_digest(cache, path))


async def from_hub(workshop: Workshop, source: str) -> Path:
    if known := await _recall(workshop.cache, source):
        return known
    address = HUB_SOURCE.fullmatch(source)
    assert address
    path = Path(
        await _call_client(workshop, source, "download_from_hub", str, **address.groupdict())
    )
    await _remember(workshop.cache, source, path)
    return path


class Snapshot(Struct, frozen=True):
    """Of a transformers model. Each file is an address of its own, at the commit."""

    commit: str
    files: dict[str, str]


async def snapshot_of(workshop: Workshop, source: str) -> Snapshot:
    """The commit that a branch had at the first download stays, so that nights are comparable."""
    address = HUB_MODEL.fullmatch(source)
    assert address

    async def download() -> Snapshot:
        paths = await _call_client(
            workshop, source, "download_model", dict[str, str], **address.groupdict()
        )
        commit = Path(paths[transformers_files.CONFIG]).parent.name
        files = {name: f"hf://{address['repo']}@{commit}/{name}" for name in paths}
        for name, path in paths.items():
            await _remember(workshop.cache, files[name], Path(path))
        return Snapshot(commit, files)

    return await workshop.cache.memo(_SNAPSHOTS, address.groups(), Snapshot, download)
