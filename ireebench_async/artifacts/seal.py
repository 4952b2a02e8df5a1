"""Telling at a glance that a blob still holds what its name says.

A sealed blob's modification time is that of its last use, with a fraction of a second that follows
from its name and size. Whatever writes to the file breaks that, and the file is then read again.
"""

import hashlib
import os
import time
import zlib
from pathlib import Path

_NANOSECONDS = 10**9
_MICROSECONDS = 10**6
# To set a file's time moves its ctime to now, so a time that was put back shows.
_MOST_SECONDS_APART = 3


def _fraction_ns(digest: str, size: int) -> int:
    return (1 + zlib.crc32(f"{digest} {size}".encode()) % (_MICROSECONDS - 1)) * 1000


def seal(path: Path, digest: str) -> None:
    """For a file that is known to be right."""
    moment = (int(time.time()) - 1) * _NANOSECONDS + _fraction_ns(digest, path.stat().st_size)
    os.utime(path, ns=(moment, moment))


def is_sealed(stat: os.stat_result, digest: str) -> bool:
    if stat.st_mtime_ns % _NANOSECONDS != _fraction_ns(digest, stat.st_size):
        return False
    return abs(stat.st_ctime - stat.st_mtime) < _MOST_SECONDS_APART


def holds(path: Path, digest: str) -> bool:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == digest
