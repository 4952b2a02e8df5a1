"""Getting a file from a path, a URL or Hugging Face."""

import os
import posixpath
import re
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.limits import MAX_MODEL_BYTES
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import size
from ireebench_async.support import quiet

HUB_SOURCE = re.compile(
    r"hf://(?:(?P<kind>model|dataset|space)s/)?(?P<repo>[^/@]+/[^/@]+)"
    r"(?:@(?P<revision>refs/pr/\d+|refs/convert/[^/]+|[^/]+))?/(?P<file>.+)"
)
_CHUNK_BYTES = 1 << 20
_HUB_DIGESTS = "hub_digests"


def is_remote(source: str) -> bool:
    return source.startswith(("https://", "http://", "hf://"))


async def fetch(workshop: Workshop, source: str, sha256: str | None = None) -> Path:
    """A local file with that content. Once downloaded, it needs no network."""
    cache = workshop.cache
    if source.startswith("hf://"):
        path = await cache.once(source, lambda: _from_hub(workshop, source))
    elif is_remote(source):
        key = (source, sha256)
        digest = await cache.memo("downloads", key, str, lambda: _from_url(workshop, *key))
        return cache.blob(digest)
    else:
        path = Path(source)
    if sha256:
        _check(source, await cache.digest(path), sha256)
    return path


def repository_of(source: str) -> str | None:
    address = HUB_SOURCE.fullmatch(source)
    return address["repo"] if address else None


def _hub_neighbour(source: str, main: Path, name: str) -> str:
    """From the very commit that the main file is from. The client names a folder after that."""
    address = HUB_SOURCE.fullmatch(source)
    assert address
    file = PurePosixPath(address["file"])
    commit = main.parents[len(file.parts) - 1].name
    repository = source[: address.end("repo")]
    return f"{repository}@{commit}/{file.parent / name}"


async def fetch_beside(workshop: Workshop, source: str, main: Path, name: str) -> Path:
    """A file that a model names. `main` is where `fetch` has put the model itself."""
    if source.startswith("hf://"):
        return await fetch(workshop, _hub_neighbour(source, main, name))
    if is_remote(source):
        address = urlsplit(source)  # its query may be what lets us in
        path = f"{address.path.rpartition('/')[0]}/{quote(posixpath.normpath(name))}"
        url = address._replace(path=path).geturl()
        key = (url, await workshop.cache.digest(main))
        digest = await workshop.cache.memo(
            "downloads", key, str, lambda: _from_url(workshop, url, None, advise=False)
        )
        return workshop.cache.blob(digest)
    for folder in (main.parent, main.resolve().parent):  # the model itself may be a link
        if (folder / name).is_file():
            return folder / name
    raise CaseError(
        Cause.MISSING_FILE, f"{source} has its weights in {name}, which is not beside it"
    )


def _check(source: str, actual: str, expected: str) -> None:
    if actual != expected.lower():
        message = f"{source} has the SHA-256 checksum {actual}, and not the expected {expected}"
        raise CaseError(Cause.CHECKSUM, message)


async def _from_url(
    workshop: Workshop, url: str, sha256: str | None, *, advise: bool = True
) -> str:
    """Download a file into the blobs, and return its digest."""
    import httpx

    shown = without_secrets(url)
    workshop.begin(f"downloading {shown}")
    with workshop.cache.scratch() as folder:
        try:
            async with quiet.working(workshop.say):
                await _download(url, folder / "file")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CaseError(
                Cause.DOWNLOAD, f"cannot download {shown}: {without_secrets(str(error))}"
            ) from None
        digest = await workshop.cache.take(folder / "file")
    if sha256:
        _check(shown, digest, sha256)
    elif advise:
        workshop.say(f'{shown} has no checksum. To fix its content, set sha256 = "{digest}"')
    return digest


async def _download(url: str, path: Path) -> None:
    import httpx

    shown = without_secrets(url)
    async with (
        httpx.AsyncClient(follow_redirects=True, timeout=30) as client,
        client.stream("GET", url) as reply,
    ):
        if reply.status_code != httpx.codes.OK:
            raise CaseError(Cause.DOWNLOAD, f"cannot download {shown}: HTTP {reply.status_code}")
        with path.open("wb") as file:
            async for chunk in reply.aiter_bytes(_CHUNK_BYTES):
                file.write(chunk)
                announced = int(reply.headers.get("content-length", 0))
                if max(file.tell(), announced) > MAX_MODEL_BYTES:
                    message = f"{shown} is larger than the limit of {size(MAX_MODEL_BYTES)}"
                    raise CaseError(Cause.MISSING_FILE, message)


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


async def _from_hub(workshop: Workshop, source: str) -> Path:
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
