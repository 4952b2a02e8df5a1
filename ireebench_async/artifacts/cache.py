"""The controller's cache: files by content (blobs), and notes on what some work produced (memos)."""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import anyio.from_thread
import anyio.to_thread
import msgspec

from ireebench_async.core.case import Bundle, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support import controller
from ireebench_async.support.files import replacing, write_atomically
from ireebench_async.support.tasks import Once

T = TypeVar("T")
BLOB_NAME = re.compile(rb"\b[0-9a-f]{64}\b")
_SETTLED_SECONDS = (
    0.05  # a file changed more recently could change again within one tick of its clock
)


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or controller.cache_root()
        self.once = Once()

    def blob(self, digest: str) -> Path:
        return self.root / "blobs" / digest

    def named(self, digest: str, name: str) -> Path:
        """A link to a blob, for programs and people that go by a file's name."""
        link = self.root / "named" / digest[:16] / name
        with replacing(link) as partial:
            partial.symlink_to(f"../../blobs/{digest}")
        return link

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self.root / "tmp" / secrets.token_hex(8)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def digest(self, path: Path, *, keep: bool = False) -> str:
        """A file's SHA-256, read once for as long as the file stays the same. `keep` also makes it a blob."""
        try:
            stat = path.stat()
        except OSError as error:
            raise CaseError(Cause.MISSING_FILE, f"{path}: {error.strerror}") from None
        seen = digest_of(
            os.fsencode(path), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        )
        note = self.root / "digests" / seen

        async def read() -> str:
            with suppress(OSError):
                known = note.read_text()
                if len(known) == 64 and (not keep or self._refresh(known)):
                    return known
            settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
            try:
                digest = await anyio.to_thread.run_sync(self._hash, path, keep)
                if settled:
                    write_atomically(note, digest)
            except OSError as error:
                raise CaseError(
                    Cause.DEVICE, f"cannot copy {path} to the cache {self.root}: {error.strerror}"
                ) from None
            return digest

        return await self.once((seen, keep), read)

    def _refresh(self, digest: str) -> bool:
        """Whether a blob is there. Its time is its last use, which pruning goes by."""
        try:
            os.utime(self.blob(digest))
        except PermissionError:
            return True
        except OSError:
            return False
        return True

    def _hash(self, path: Path, keep: bool) -> str:
        hasher = hashlib.sha256()
        with self.scratch() as folder, path.open("rb") as file:
            with (folder / "copy").open("wb") if keep else nullcontext() as copy:
                while chunk := file.read(1 << 20):
                    anyio.from_thread.check_cancelled()
                    hasher.update(chunk)
                    if copy:
                        copy.write(chunk)
            if keep:
                self.adopt(folder / "copy", hasher.hexdigest())
        return hasher.hexdigest()

    def adopt(self, path: Path, digest: str) -> None:
        self.blob(digest).parent.mkdir(exist_ok=True)
        os.replace(path, self.blob(digest))

    async def keep(self, path: Path) -> str:
        return await self.digest(path, keep=True)

    async def take(self, path: Path) -> str:
        """Move a file from a scratch folder into the blobs."""
        digest = await anyio.to_thread.run_sync(self._hash, path, False)
        self.adopt(path, digest)
        return digest

    async def bundle(self, files: Mapping[str, Path]) -> Bundle:
        return Bundle({name: await self.keep(path) for name, path in files.items()})

    def _memo_path(self, kind: str, key: object) -> Path:
        return self.root / "memos" / kind / digest_of(key)

    def recall(self, kind: str, key: object, shape: type[T]) -> T | None:
        """A memo, if every blob that it names is still there."""
        with suppress(OSError, msgspec.DecodeError):
            data = self._memo_path(kind, key).read_bytes()
            if all(self._refresh(name.decode()) for name in BLOB_NAME.findall(data)):
                return msgspec.json.decode(data, type=shape)
        return None

    def remember(self, kind: str, key: object, value: object) -> None:
        write_atomically(self._memo_path(kind, key), msgspec.json.encode(value))

    async def memo(
        self, kind: str, key: object, shape: type[T], make: Callable[[], Awaitable[T]]
    ) -> T:
        """What `make` produces for this key, made at most once, and never again while it is cached."""

        async def recall_or_make() -> T:
            if (known := self.recall(kind, key, shape)) is not None:
                return known
            try:
                value = await make()
                self.remember(kind, key, value)
            except OSError as error:
                raise CaseError(
                    Cause.DEVICE, f"cannot write to the cache {self.root}: {error}"
                ) from None
            return value

        return await self.once((kind, digest_of(key)), recall_or_make)
