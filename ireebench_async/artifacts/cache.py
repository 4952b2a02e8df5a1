"""The controller's cache: files by content (blobs), and notes on what work produced (memos).

Under its root:

    blobs/DIGEST        a file, named by its SHA-256. Its time is its last use, and its seal
    memos/KIND/KEY      JSON, which counts only while every blob that it names is there
    digests/STATE       the SHA-256 of a file elsewhere, by its path, inode, size and times
    named/.../NAME      links to blobs
    tmp/                scratch folders, from which a file becomes a blob by a rename
    users/              a locked file for each process that is using the cache

Whatever is damaged counts as absent, and so is made again.
"""

import hashlib
import os
import re
import secrets
import shutil
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import anyio.from_thread
import anyio.to_thread
import msgspec

from ireebench_async.artifacts import seal
from ireebench_async.artifacts.cache_users import CacheUser
from ireebench_async.core.case import Bundle, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support import controller, log
from ireebench_async.support.files import replacing, write_atomically
from ireebench_async.support.tasks import Once

T = TypeVar("T")
BLOB_NAME = re.compile(rb"\b[0-9a-f]{64}\b")
_LFS_POINTER = b"version https://git-lfs."
_LONGEST_POINTER = 1024
_CHUNK_BYTES = 1 << 20
# A file changed more recently than this could change again within one tick of its clock.
_SETTLED_SECONDS = 0.05


def _sha256(path: Path, copy: BinaryIO | None = None) -> str:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            anyio.from_thread.check_cancelled()
            hasher.update(chunk)
            if copy:
                copy.write(chunk)
    return hasher.hexdigest()


def _refuse_pointer(path: Path, size: int) -> None:
    with suppress(OSError):
        if size < _LONGEST_POINTER and path.read_bytes().startswith(_LFS_POINTER):
            message = f"{path} is a Git LFS pointer, and not the file itself. Run `git lfs pull`"
            raise CaseError(Cause.IMPORT, message)


class Cache:
    def __init__(
        self, root: Path | None = None, warn: Callable[[str], None] = lambda _: None
    ) -> None:
        self.root = root or controller.cache_root()
        self.once = Once()  # in memory, so for this object's life only
        self._warn = warn
        self._unwritable: set[str] = set()  # kinds of memo
        self._user: CacheUser | None = None
        self._read_whole: set[tuple[str, int]] = set()  # blobs, with their ctimes
        self._first_digests: dict[Path, str] = {}

    def blob(self, digest: str) -> Path:
        return self.root / "blobs" / digest

    def has(self, digest: str) -> bool:
        """Whether a blob is there, and whole. This counts as a use, which pruning goes by."""
        self._register()
        path = self.blob(digest)
        try:
            stat = path.stat()
            is_trusted = (
                seal.is_sealed(stat, digest) or (digest, stat.st_ctime_ns) in self._read_whole
            )
            if not is_trusted and not seal.holds(path, digest):
                path.unlink()
                return False
        except OSError:
            return False
        with suppress(OSError):  # it may be another user's, or on a disk with coarse times
            self._read_whole.add((digest, stat.st_ctime_ns))
            seal.seal(path, digest)
            self._read_whole.add((digest, path.stat().st_ctime_ns))
        return True

    def has_all(self, digests: Iterable[str]) -> bool:
        return all(map(self.has, digests))

    def _register(self) -> None:
        self._user = self._user or CacheUser(self.root)

    def sound_blob(self, digest: str) -> Path:
        """Its path, where a damaged blob is no longer."""
        self.has(digest)
        return self.blob(digest)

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
        """A file's SHA-256, read once while the file stays the same. `keep` makes it a blob too."""
        try:
            stat = path.stat()
        except OSError as error:
            raise CaseError(Cause.MISSING_FILE, f"{path}: {error.strerror}") from None
        times = (stat.st_mtime_ns, stat.st_ctime_ns)
        state = digest_of(os.fsencode(path), stat.st_ino, stat.st_size, *times)
        note = self.root / "digests" / state

        async def read() -> str:
            _refuse_pointer(path, stat.st_size)
            if noted := await anyio.to_thread.run_sync(self._noted_digest, note, keep):
                return noted
            settled = time.time() - stat.st_ctime > _SETTLED_SECONDS
            try:
                digest = await anyio.to_thread.run_sync(self._hash, path, keep)
            except OSError as error:
                message = f"cannot copy {path} to the cache {self.root}: {error.strerror}"
                raise CaseError(Cause.DEVICE, message) from None
            if settled:
                self._note("digests", note, digest.encode())
            return digest

        digest = await self.once((state, keep), read)
        self._first_digests.setdefault(path, digest)
        return digest

    async def check_unchanged(self, *paths: Path) -> None:
        """Call it after work on files, before that is cached under the digests that they had."""
        for path in paths:
            first = self._first_digests.get(path)
            if first and path != self.blob(first) and await self.digest(path) != first:
                raise CaseError(Cause.IMPORT, f"{path} has changed since it was read. Run again")

    def _noted_digest(self, note: Path, needs_blob: bool) -> str | None:
        try:
            noted = BLOB_NAME.fullmatch(note.read_bytes())
        except OSError:
            return None
        if not noted:
            return None
        digest = noted[0].decode()
        if needs_blob and not self.has(digest):
            return None
        return digest

    def _hash(self, path: Path, keep: bool) -> str:
        """Runs in a thread. It copies as it reads, so a blob holds exactly what was hashed."""
        with self.scratch() as folder:
            if not keep:
                return _sha256(path)
            with (folder / "copy").open("wb") as copy:
                digest = _sha256(path, copy)
            self.adopt(folder / "copy", digest)
            return digest

    def adopt(self, path: Path, digest: str) -> None:
        """Move a file whose digest is known into the blobs."""
        self._register()
        self.blob(digest).parent.mkdir(exist_ok=True)
        seal.seal(path, digest)
        os.replace(path, self.blob(digest))

    async def keep(self, path: Path) -> str:
        """Copy a file into the blobs, unless it is there already."""
        if path == self.blob(path.name) and await anyio.to_thread.run_sync(self.has, path.name):
            return path.name  # a download, which may be too large to be here twice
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
        with suppress(OSError, UnicodeDecodeError, msgspec.DecodeError):
            data = self._memo_path(kind, key).read_bytes()
            if all(self.has(name.decode()) for name in BLOB_NAME.findall(data)):
                return msgspec.json.decode(data, type=shape)
        return None

    def remember(self, kind: str, key: object, value: object) -> None:
        self._note(kind, self._memo_path(kind, key), msgspec.json.encode(value))

    def forget(self, kind: str, key: object) -> None:
        self._memo_path(kind, key).unlink(missing_ok=True)

    def _note(self, kind: str, path: Path, data: bytes) -> None:
        """To do without a note costs only time."""
        try:
            write_atomically(path, data)
        except OSError as error:
            if kind not in self._unwritable:
                self._unwritable.add(kind)
                self._warn(f"cannot keep notes in {path.parent}: {error.strerror}")

    async def memo(
        self,
        kind: str,
        key: object,
        shape: type[T],
        make: Callable[[], Awaitable[T]],
        *,
        is_final: Callable[[T], object] = lambda _: True,
    ) -> T:
        """What `make` produces for this key, made once and never again while it is cached.

        A value that fails `is_final` serves this run only.
        """

        async def recall_or_make() -> T:
            # In a thread, since a blob without its seal has to be read.
            known = await anyio.to_thread.run_sync(self.recall, kind, key, shape)
            if known is not None and is_final(known):
                return known
            log.debug("cache miss", kind=kind, key=digest_of(key))
            try:
                value = await make()
                self.remember(kind, key, value)
            except OSError as error:
                message = f"cannot write to the cache {self.root}: {error}"
                raise CaseError(Cause.DEVICE, message) from None
            return value

        return await self.once((kind, digest_of(key)), recall_or_make)
