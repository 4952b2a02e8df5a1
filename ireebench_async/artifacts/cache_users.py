"""Who is using the cache just now, so that pruning spares their files."""

import fcntl
import os
import secrets
import time
from contextlib import suppress
from pathlib import Path

_SEALING_SECONDS = 3  # a blob's time can be this far before its use


class CacheUser:
    """A locked file in `users/`, for as long as this object lives. Its time is the start."""

    _descriptor: int | None = None

    def __init__(self, root: Path) -> None:
        self._path = root / "users" / secrets.token_hex(8)
        with suppress(OSError):  # nobody can prune a cache that nobody can write
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o644)
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def __del__(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            with suppress(OSError):
                self._path.unlink()


def in_use_since(root: Path) -> float:
    """No living process has used a file whose time is earlier than this."""
    earliest = now = time.time()
    for path in root.glob("users/*"):
        with suppress(OSError), path.open("rb") as file:
            started = path.stat().st_mtime
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                earliest = min(earliest, started - _SEALING_SECONDS)
            else:
                if started < now - _SEALING_SECONDS:  # and not one that is about to lock it
                    path.unlink()
    return earliest
