"""Files from a URL. A download that is cut off goes on where it stopped, now or in a later run."""

import base64
import fcntl
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, Self

import anyio
import msgspec
from msgspec import Struct

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.limits import MAX_MODEL_BYTES
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import integer, progress, size
from ireebench_async.support import quiet

if TYPE_CHECKING:
    import httpx

_AS_STORED = {"accept-encoding": "identity"}  # a range counts the bytes that travel
_ANSWERS_TO_A_RANGE = (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
_SILENCE_SECONDS = 30
_QUESTION_SECONDS = 5
_TRIES_WITHOUT_PROGRESS = 3
_PAUSE_SECONDS = 0.3


class Remote(Struct, frozen=True):
    """What a server says of a whole file."""

    size: int | None = None
    version: str = ""  # stands for its entity tag, or else its time
    md5: str = ""  # in base 64

    @classmethod
    def of(cls, reply: "httpx.Response") -> Self:
        headers = reply.headers
        if headers.get("content-encoding", "identity") != "identity":
            return cls()
        tag = headers.get("etag", "")
        if not tag or tag.startswith("W/"):  # a weak one may stand for other bytes
            tag = headers.get("last-modified", "")
        tag = tag and digest_of(tag)  # the cache would take some tags for the names of blobs
        if reply.status_code == HTTPStatus.PARTIAL_CONTENT:
            return cls(integer(headers.get("content-range", "").partition("/")[2]), tag)
        return cls(integer(headers.get("content-length")), tag, headers.get("content-md5", ""))

    def is_same(self, other: "Remote") -> bool:
        return (self.size, self.version) == (other.size, other.version)


async def ask_about(url: str) -> Remote | None:
    """None if the server does not say."""
    import httpx

    with suppress(httpx.HTTPError, httpx.InvalidURL), anyio.move_on_after(_QUESTION_SECONDS):
        async with httpx.AsyncClient(follow_redirects=True, headers=_AS_STORED) as client:
            reply = await client.head(url)
        if reply.status_code == HTTPStatus.OK:
            return Remote.of(reply)
    return None


@contextmanager
def _folder_for(cache: Cache, url: str) -> Iterator[Path]:
    """It outlives a failure. If another process is at that file, this one starts its own copy."""
    folder = cache.root / "tmp" / f"download-{digest_of(url)}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("wb") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with cache.scratch() as own:
                yield own
        else:
            yield folder


class _Transfer:
    def __init__(self, url: str, folder: Path) -> None:
        self._url = url
        self._shown = without_secrets(url)
        self._note = folder / "remote.json"
        self.file = folder / "file"
        self.remote = Remote()
        self._done = 0
        with suppress(OSError, msgspec.DecodeError):
            earlier = msgspec.json.decode(self._note.read_bytes(), type=Remote)
            # Without a version, nothing shows that an old part belongs to today's file.
            if earlier.version:
                self._done = self.file.stat().st_size
                self.remote = earlier

    def so_far(self) -> str:
        return f"downloading {self._shown}: {progress(self._done, self.remote.size or 0)}"

    def _failure(self, why: str) -> CaseError:
        return CaseError(Cause.DOWNLOAD, f"cannot download {self._shown}: {without_secrets(why)}")

    async def run(self) -> None:
        import httpx

        furthest = self._done
        tries = 0
        async with httpx.AsyncClient(
            follow_redirects=True, timeout=_SILENCE_SECONDS, headers=_AS_STORED
        ) as client:
            while True:
                try:
                    await self._receive(client)
                    return
                except (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError) as error:
                    tries = 1 if self._done > furthest else tries + 1
                    furthest = max(furthest, self._done)
                    if not furthest or tries >= _TRIES_WITHOUT_PROGRESS:
                        raise self._failure(str(error) or "the server fell silent") from None
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    raise self._failure(str(error)) from None
                await anyio.sleep(_PAUSE_SECONDS)

    async def _receive(self, client: "httpx.AsyncClient") -> None:
        wants_the_rest = 0 < self._done < (self.remote.size or 0)
        headers = {"range": f"bytes={self._done}-"} if wants_the_rest else {}
        async with client.stream("GET", self._url, headers=headers) as reply:
            if reply.status_code == HTTPStatus.OK:
                self._start_over(Remote.of(reply))
            elif not wants_the_rest or reply.status_code not in _ANSWERS_TO_A_RANGE:
                raise self._failure(f"HTTP {reply.status_code}")
            elif not self._is_the_rest(reply):  # the file has changed
                self._start_over(Remote())
                await self._receive(client)
                return
            await self._append(reply)

    def _start_over(self, remote: Remote) -> None:
        self.file.write_bytes(b"")
        self._done = 0
        self.remote = remote
        self._note.write_bytes(msgspec.json.encode(remote))

    def _is_the_rest(self, reply: "httpx.Response") -> bool:
        starts_right = reply.headers.get("content-range", "").startswith(f"bytes {self._done}-")
        is_part = reply.status_code == HTTPStatus.PARTIAL_CONTENT
        return is_part and starts_right and self.remote.is_same(Remote.of(reply))

    async def _append(self, reply: "httpx.Response") -> None:
        with self.file.open("ab") as file:
            async for chunk in reply.aiter_bytes():
                self._done += file.write(chunk)
                if max(self._done, self.remote.size or 0) > MAX_MODEL_BYTES:
                    message = f"{self._shown} is larger than the limit of {size(MAX_MODEL_BYTES)}"
                    raise CaseError(Cause.MISSING_FILE, message)
        if self.remote.size not in (None, self._done):
            raise self._failure(f"the server sent {progress(self._done, self.remote.size or 0)}")

    def check(self) -> None:
        if not self.remote.md5:
            return
        with self.file.open("rb") as file:
            md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        if base64.b64encode(md5.digest()).decode() != self.remote.md5:
            self.file.unlink()
            raise self._failure("it does not have the MD5 that the server gives for it")


async def download(workshop: Workshop, url: str) -> tuple[str, Remote]:
    """Into the blobs. Returns its digest, and what the server said of it."""
    with _folder_for(workshop.cache, url) as folder:
        transfer = _Transfer(url, folder)
        async with quiet.working(workshop.say):
            async with workshop.showing_progress(transfer.so_far):
                await transfer.run()
            await anyio.to_thread.run_sync(transfer.check)
        digest = await workshop.cache.take(transfer.file)
        shutil.rmtree(folder, ignore_errors=True)
    return digest, transfer.remote
