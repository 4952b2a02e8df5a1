"""The store that submitters and workers share: a folder, or an fsspec URL such as a bucket's."""

import re
import secrets
import time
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
# fsspec's sftp takes any host key, and the others cannot be written, or not by several at once.
_UNFIT_SCHEMES = {"sftp", "ssh", "ftp", "http", "https"}
_RENEW_AFTER_SECONDS = 6 * 3600  # an expiry rule counts from an object's writing, not its last use


def store_url(given: str | None) -> str:
    """A URL or an absolute path, which means the same to a process in another folder."""
    if not given:
        return str(controller.cache_root() / "lab-store")
    if "://" in given:
        return given
    return str(Path(given).expanduser().absolute())


def blobs_of(recipes: Iterable[Recipe | None]) -> set[str]:
    """The digests of all their files."""
    digests: set[str] = set()
    for recipe in filter(None, recipes):
        for bundle in recipe.bundles.values():
            digests.update(bundle.files.values())
    return digests


class SharedStore:
    """Files by name, and blobs by digest. A reader never sees half of one."""

    def __init__(self, url: str) -> None:
        if unfit := _UNFIT_SCHEMES.intersection(re.findall(r"(\w+)://", url.lower())):
            raise UsageError(
                f"--store: {min(unfit)}:// cannot be a store. "
                "Use a folder that every machine has mounted, or s3://, gs:// or az://."
            )
        try:
            self._fs, self._root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UsageError(f"--store {url}: {error}") from None
        self.url = url
        self._is_folder = not self._fs.async_impl  # which those of object stores all are
        self._stored_blobs: set[str] = set()

    async def write(self, name: str, data: bytes) -> None:
        await self._call(self._publish, name, lambda path: self._fs.pipe_file(path, data))

    async def upload(self, name: str, file: Path) -> None:
        await self._call(self._publish, name, lambda path: self._fs.put_file(str(file), path))

    async def read(self, name: str) -> bytes | None:
        """None if the store does not have it."""
        return await self._call(self._read, name)

    async def need(self, name: str) -> bytes:
        data = await self.read(name)
        if data is None:
            raise UsageError(
                f"the store {self.url} has no {name}. Every machine must reach the same --store."
            )
        return data

    async def put_blob(self, digest: str, file: Path) -> None:
        if digest in self._stored_blobs:
            return
        name = f"blobs/{digest}"
        if not await self._call(self._is_recent, name):
            await self.upload(name, file)
        self._stored_blobs.add(digest)

    async def renew_blob(self, digest: str, cache: Cache) -> None:
        """So that it does not expire while it is in use."""
        if not await self._call(self._is_recent, f"blobs/{digest}"):
            await self.put_blob(digest, await self.get_blob(digest, cache))

    def _is_recent(self, name: str) -> bool:
        try:
            written: float = self._fs.modified(self._path(name)).timestamp()
        except (FileNotFoundError, NotImplementedError):
            return False
        return time.time() - written < _RENEW_AFTER_SECONDS

    async def get_blob(self, digest: str, cache: Cache) -> Path:
        """Its file in the cache, downloaded if it is not there yet."""
        if await anyio.to_thread.run_sync(cache.has, digest):
            return cache.blob(digest)
        name = f"blobs/{digest}"
        with cache.scratch() as folder:
            await self._call(self._fs.get_file, self._path(name), str(folder / "blob"))
            if await cache.take(folder / "blob") != digest:
                raise CaseError(Cause.DOWNLOAD, f"{name} in {self.url} is damaged")
        return cache.blob(digest)

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        """In a thread, since fsspec blocks."""
        try:
            return await anyio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
        except Exception as error:  # each of fsspec's back ends has exceptions of its own
            problem = error or type(error).__name__
            raise IreebenchError(f"the store {self.url}: {problem}") from error

    def _read(self, name: str) -> bytes | None:
        try:
            return bytes(self._fs.cat_file(self._path(name)))
        except FileNotFoundError:
            return None

    def _publish(self, name: str, write: Callable[[str], object]) -> None:
        path = self._path(name)
        if not self._is_folder:
            write(path)  # an object store shows an object only once it is whole
            return
        self._fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        write(partial)
        self._fs.mv(partial, path)
