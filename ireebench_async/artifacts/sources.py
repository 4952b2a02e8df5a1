"""Getting a file from a path, a URL or Hugging Face."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.downloads import Remote, ask_about, download
from ireebench_async.artifacts.hub import from_hub, hub_neighbour, hub_url, is_downloaded
from ireebench_async.artifacts.inputs.specs import file_in
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import ending_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.secrets import without_secrets

_DOWNLOADS = "downloads"
_REMOTES = "remotes"


def is_remote(source: str) -> bool:
    return source.startswith(("https://", "http://", "hf://"))


async def fetch(
    workshop: Workshop, source: str, sha256: str | None = None, *, advise: bool = True
) -> Path:
    """A local file with that content. Once downloaded, it needs no network.

    `advise` is for a file whose checksum the user could state.
    """
    cache = workshop.cache
    if source.startswith("hf://"):
        path = await cache.once(source, lambda: from_hub(workshop, source))
    elif is_remote(source):
        key = (source, sha256)
        digest = await cache.memo(
            _DOWNLOADS, key, str, lambda: _from_url(workshop, *key, advise=advise)
        )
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
            _DOWNLOADS, key, str, lambda: _from_url(workshop, url, None, advise=False)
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


async def _from_url(workshop: Workshop, url: str, sha256: str | None, *, advise: bool) -> str:
    """Download a file into the blobs, and return its digest."""
    shown = without_secrets(url)
    workshop.begin(f"downloading {shown}")
    digest, remote = await download(workshop, url)
    workshop.cache.remember(_REMOTES, url, remote)
    if sha256:
        _check(shown, digest, sha256)
    elif advise:
        workshop.say(f'{shown} has no checksum. To fix its content, set sha256 = "{digest}"')
    return digest


async def _has_changed(cache: Cache, url: str) -> bool | None:
    """Since it was downloaded. None if its server does not say."""
    then = cache.recall(_REMOTES, url, Remote)
    now = await ask_about(url)
    if not then or not now:
        return None
    if not now.is_same(then):
        return True
    if not now.version:  # new weights have the size of the old ones
        return None
    return False


async def renew(workshop: Workshop, source: str) -> None:
    """Forget a download that its server has replaced. Call it before `fetch`."""
    cache = workshop.cache

    async def ask() -> None:
        if not cache.recall(_DOWNLOADS, (source, None), str):
            return
        has_changed = await _has_changed(cache, source)
        if has_changed:
            cache.forget(_DOWNLOADS, (source, None))
        elif has_changed is None:
            server = urlsplit(source).hostname
            workshop.warn_once(
                f"{server} does not say whether its files have changed since their download"
            )

    if is_remote(source) and not workshop.is_dry:
        await cache.once(("renew", source), ask)


async def bytes_to_download(cache: Cache, source: str, sha256: str | None = None) -> int | None:
    """0 for a file that is here. None if it cannot be known."""
    if not is_remote(source) or is_downloaded(cache, source):
        return 0
    if cache.recall(_DOWNLOADS, (source, sha256), str):
        return 0
    url = hub_url(source) if source.startswith("hf://") else source
    remote = url and await ask_about(url)
    return remote.size if remote else None


async def with_local_files(workshop: Workshop, specs: Sequence[str]) -> tuple[str, ...]:
    """Specs such as `2xf32=@URL`, with their files downloaded."""
    localized = []
    for head, location in map(file_in, specs):
        if is_remote(location):
            digest = await workshop.cache.keep(await fetch(workshop, location, advise=False))
            location = str(workshop.cache.named(digest, f"file.{ending_of(location)}"))
        localized.append(head + location)
    return tuple(localized)
