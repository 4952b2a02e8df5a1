"""Files from Hugging Face."""

import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause

HUB_SOURCE = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<repo>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[^/]+|[^/]+))?/(?P<file>.+)"
)
_HUB_DIGESTS = "hub_digests"


def repository_of(source: str) -> str | None:
    address = HUB_SOURCE.fullmatch(source)
    return address["repo"] if address else None


def hub_neighbour(source: str, main: Path, name: str) -> str:
    """From the very commit that the main file is from. The client names a folder after that."""
    address = HUB_SOURCE.fullmatch(source)
    assert address
    file = PurePosixPath(address["file"])
    commit = main.parents[len(file.parts) - 1].name
    repository = source[: address.end("repo")]
    return f"{repository}@{commit}/{file.parent / name}"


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


async def from_hub(workshop: Workshop, source: str) -> Path:
    cache = workshop.cache
    known = cache.recall("hub", source, str)
    if known and await _is_intact(cache, source, cache.root / known):
        return cache.root / known

    address = HUB_SOURCE.fullmatch(source)
    assert address
    workshop.begin(f"downloading {source}")
    arguments = {"hub": str(cache.root / "hub"), **address.groupdict()}
    # In a process of its own, because the client's retries cannot be cancelled.
    with cache.scratch() as folder:
        downloaded = await workshop.call(
            download_from_hub, folder, str, Cause.DOWNLOAD, **arguments
        )
    path = Path(downloaded)
    cache.remember("hub", source, str(path.relative_to(cache.root)))
    cache.remember(_HUB_DIGESTS, source, await _short_digest(cache, path))
    return path


def download_from_hub(
    kind: str | None, repo: str, revision: str | None, file: str, hub: str
) -> str:
    import socket
    from urllib.request import getproxies

    import huggingface_hub
    from huggingface_hub.constants import ENDPOINT

    if not getproxies():
        # Offline this fails at once, where the client would retry for half a minute.
        socket.getaddrinfo(urlsplit(ENDPOINT).hostname, None)
    revision = revision and unquote(revision)  # as in refs%2Fpr%2F3
    return str(
        huggingface_hub.hf_hub_download(
            repo, file, repo_type=kind, revision=revision, cache_dir=hub
        )
    )
