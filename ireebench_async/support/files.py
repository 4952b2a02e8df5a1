"""Writing files so that a crash never leaves half of one, and reading them as people save them."""

import codecs
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_IMODE, S_ISREG
from typing import BinaryIO

import msgspec

from ireebench_async.core.errors import UsageError
from ireebench_async.core.limits import MAX_CONFIG_BYTES
from ireebench_async.core.text import size

BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_DESCRIPTOR_PATH = re.compile(r"/(dev|proc/\w+)/fd/\d+")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _stream_at(path: Path, stat: os.stat_result) -> BinaryIO | None:
    """For what cannot be replaced: a pipe, a device, or a file that the shell has opened for us."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(stat, os.fstat(descriptor)):
                return open(descriptor, "wb", closefd=False)
    if not S_ISREG(stat.st_mode) or _DESCRIPTOR_PATH.fullmatch(str(path)):
        return path.open("ab")
    return None


@contextmanager
def output_file(path: Path) -> Iterator[BinaryIO]:
    """A file is replaced once the block succeeds, and keeps its mode and its owner."""
    old = None
    with suppress(FileNotFoundError, NotADirectoryError):
        old = path.stat()
    if stream := old and _stream_at(path, old):
        with stream:
            yield stream
        return
    with replacing(path.resolve()) as partial, partial.open("wb") as file:
        if old:
            with suppress(OSError):  # only root may give a file away
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            with suppress(OSError):
                os.fchmod(file.fileno(), S_IMODE(old.st_mode))
        yield file


def write_atomically(path: Path, data: bytes | str) -> None:
    if isinstance(data, str):
        data = data.encode()
    with output_file(path) as file:
        file.write(data)


def to_json(value: object, *, indent: bool = False) -> bytes:
    """One JSON document and a newline."""
    data = msgspec.json.encode(value)
    if indent:
        data = msgspec.json.format(data, indent=2)
    return data + b"\n"


def read_text(path: Path, limit: int = MAX_CONFIG_BYTES) -> str:
    """A user's text file, whatever its byte order mark and line endings."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"{path}: cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > limit:
        raise UsageError(f"{path}: larger than the limit of {size(limit)}. Is it the right file?")
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def absolute(path: str, base: Path) -> str:
    """From a path as a user wrote it, which may start with `~` or be relative to `base`."""
    return os.path.abspath(base / os.path.expanduser(path))
