"""The store that submitters and workers share: any fsspec URL, such as a folder or an S3 bucket."""

import secrets
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import anyio.to_thread
import fsspec

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, IreebenchError, UsageError
from ireebench_async.support import controller

T = TypeVar("T")


def store_url(given: str | None) -> str:
    if given and "://" in given:
        return given
    return str(
        Path(given).expanduser().absolute() if given else controller.cache_root() / "lab-store"
    )


def blobs_of(recipes: Iterable[Recipe | None]) -> set[str]:
    return {
        digest
        for recipe in recipes
        if recipe
        for bundle in recipe.bundles.values()
        for digest in bundle.files.values()
    }


class SharedStore:
    def __init__(self, url: str) -> None:
        try:
            self._fs, self._root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UsageError(f"--store {url}: {error}") from None
        self.url, self._is_folder = url, "file" in self._fs.protocol
        self._uploaded: set[str] = set()

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
        except Exception as error:  # each of fsspec's back ends has exceptions of its own
            raise IreebenchError(
                f"the store {self.url}: {error or type(error).__name__}"
            ) from error

    async def _publish(self, name: str, write: Callable[[str], object]) -> None:
        """An object store shows an object only once it is whole. A folder needs a rename for that."""

        def publish() -> None:
            path = f"{self._root}/{name}"
            if not self._is_folder:
                write(path)
                return
            self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            write(partial := f"{path}.{secrets.token_hex(4)}.partial")
            Path(partial).replace(path)

        await self._call(publish)

    async def write(self, name: str, data: bytes) -> None:
        await self._publish(name, lambda path: self._fs.pipe_file(path, data))

    async def upload(self, name: str, file: Path) -> None:
        await self._publish(name, lambda path: self._fs.put_file(str(file), path))

    async def read(self, name: str) -> bytes | None:
        def read() -> bytes | None:
            try:
                return bytes(self._fs.cat_file(f"{self._root}/{name}"))
            except FileNotFoundError:
                return None

        return await self._call(read)

    async def need(self, name: str) -> bytes:
        if (data := await self.read(name)) is None:
            raise UsageError(
                f"the store {self.url} has no {name}. Every machine must reach the same --store."
            )
        return data

    async def put_blob(self, digest: str, file: Path) -> None:
        if digest not in self._uploaded and not await self._call(
            self._fs.exists, f"{self._root}/blobs/{digest}"
        ):
            await self.upload(f"blobs/{digest}", file)
        self._uploaded.add(digest)

    async def get_blob(self, digest: str, cache: Cache) -> Path:
        if not cache.blob(digest).exists():
            with cache.scratch() as folder:
                await self._call(
                    self._fs.get_file, f"{self._root}/blobs/{digest}", str(folder / "blob")
                )
                if await cache.take(folder / "blob") != digest:
                    raise CaseError(Cause.DOWNLOAD, f"blobs/{digest} in {self.url} is damaged")
        return cache.blob(digest)
