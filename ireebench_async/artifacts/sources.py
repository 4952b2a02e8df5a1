"""Getting a file from a path, a URL or Hugging Face."""

import re
from pathlib import Path

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.limits import MAX_MODEL_BYTES
from ireebench_async.core.text import size
from ireebench_async.support import quiet

HUB_SOURCE = re.compile(r"hf://(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?/(?P<file>.+)")


def is_remote(source: str) -> bool:
    return source.startswith(("https://", "http://", "hf://"))


async def fetch(shop: Workshop, source: str, sha256: str | None = None) -> Path:
    """A local file with that content. Once downloaded, it needs no network."""
    if source.startswith("hf://"):
        path = await shop.cache.once(source, lambda: _from_hub(shop, source))
    elif is_remote(source):
        key = (source, sha256)
        return shop.cache.blob(
            await shop.cache.memo("downloads", key, str, lambda: _download(shop, source, sha256))
        )
    else:
        path = Path(source)
    if sha256:
        _check(source, await shop.cache.digest(path), sha256)
    return path


def _check(source: str, found: str, expected: str | None) -> None:
    if expected and found != expected.lower():
        raise CaseError(
            Cause.CHECKSUM,
            f"{source} has the SHA-256 checksum {found}, and not the expected {expected}",
        )


async def _download(shop: Workshop, url: str, sha256: str | None) -> str:
    import httpx

    shop.say(f"downloading {url}")
    with shop.cache.scratch() as folder:
        try:
            async with (
                quiet.working(),
                httpx.AsyncClient(follow_redirects=True, timeout=30) as client,
                client.stream("GET", url) as reply,
            ):
                if reply.status_code != 200:
                    raise CaseError(
                        Cause.DOWNLOAD, f"cannot download {url}: HTTP {reply.status_code}"
                    )
                with (folder / "file").open("wb") as file:
                    async for chunk in reply.aiter_bytes(1 << 20):
                        file.write(chunk)
                        if (
                            max(file.tell(), int(reply.headers.get("content-length", 0)))
                            > MAX_MODEL_BYTES
                        ):
                            raise CaseError(
                                Cause.MISSING_FILE,
                                f"{url} is larger than the limit of {size(MAX_MODEL_BYTES)}",
                            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CaseError(
                Cause.DOWNLOAD, f"cannot download {url}: {error or type(error).__name__}"
            ) from None
        digest = await shop.cache.take(folder / "file")
    _check(url, digest, sha256)
    if not sha256:
        shop.say(f'{url} has no checksum. To fix its content, set sha256 = "{digest}"')
    return digest


async def _from_hub(shop: Workshop, source: str) -> Path:
    known = shop.cache.recall("hub", source, str)
    if known and (shop.cache.root / known).exists():
        return shop.cache.root / known
    parts = HUB_SOURCE.fullmatch(source)
    assert parts
    shop.say(f"downloading {source}")

    # In a process of its own, because the client's retries cannot be cancelled.
    with shop.cache.scratch() as folder:
        hub = str(shop.cache.root / "hub")
        path = Path(
            await shop.call(
                "download_from_hub", folder, str, Cause.DOWNLOAD, hub=hub, **parts.groupdict()
            )
        )
    shop.cache.remember("hub", source, str(path.relative_to(shop.cache.root)))
    return path
