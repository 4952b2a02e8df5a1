"""Getting a file from a path, a URL or Hugging Face."""

import posixpath
from pathlib import Path
from urllib.parse import quote, urlsplit

from ireebench_async.artifacts.hub import from_hub, hub_neighbour
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.limits import MAX_MODEL_BYTES
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import progress, size
from ireebench_async.support import quiet

_CHUNK_BYTES = 1 << 20


def is_remote(source: str) -> bool:
    return source.startswith(("https://", "http://", "hf://"))


async def fetch(workshop: Workshop, source: str, sha256: str | None = None) -> Path:
    """A local file with that content. Once downloaded, it needs no network."""
    cache = workshop.cache
    if source.startswith("hf://"):
        path = await cache.once(source, lambda: from_hub(workshop, source))
    elif is_remote(source):
        key = (source, sha256)
        digest = await cache.memo("downloads", key, str, lambda: _from_url(workshop, *key))
        return cache.blob(digest)
    else:
        path = Path(source)
    if sha256:
        _check(source, await cache.digest(path), sha256)
    return path


async def fetch_beside(workshop: Workshop, source: str, main: Path, name: str) -> Path:
    """A file that a model names. `main` is where `fetch` has put the model itself."""
    if source.startswith("hf://"):
        return await fetch(workshop, hub_neighbour(source, main, name))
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
    shown = without_secrets(url)
    workshop.begin(f"downloading {shown}")
    with workshop.cache.scratch() as folder:
        async with quiet.working(workshop.say):
            await _download(workshop, url, folder / "file")
        digest = await workshop.cache.take(folder / "file")
    if sha256:
        _check(shown, digest, sha256)
    elif advise:
        workshop.say(f'{shown} has no checksum. To fix its content, set sha256 = "{digest}"')
    return digest


async def _download(workshop: Workshop, url: str, path: Path) -> None:
    import httpx

    shown = without_secrets(url)
    done = 0
    announced = 0

    async def receive() -> None:
        nonlocal done, announced
        async with (
            httpx.AsyncClient(follow_redirects=True, timeout=30) as client,
            client.stream("GET", url) as reply,
        ):
            if reply.status_code != httpx.codes.OK:
                message = f"cannot download {shown}: HTTP {reply.status_code}"
                raise CaseError(Cause.DOWNLOAD, message)
            announced = int(reply.headers.get("content-length", 0))
            with path.open("wb") as file:
                async for chunk in reply.aiter_bytes(_CHUNK_BYTES):
                    done += file.write(chunk)
                    _check_size(shown, max(done, announced))

    def so_far() -> str:
        return f"downloading {shown}: {progress(done, announced)}"

    async with workshop.showing_progress(so_far):
        try:
            await receive()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            message = f"cannot download {shown}: {without_secrets(str(error))}"
            raise CaseError(Cause.DOWNLOAD, message) from None


def _check_size(shown: str, count: int) -> None:
    if count > MAX_MODEL_BYTES:
        message = f"{shown} is larger than the limit of {size(MAX_MODEL_BYTES)}"
        raise CaseError(Cause.MISSING_FILE, message)
