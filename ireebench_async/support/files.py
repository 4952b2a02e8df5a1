"""Writing files so that a crash never leaves half of one, and reading them as people save them."""

import codecs
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import orjson

from ireebench_async.core.errors import UsageError
from ireebench_async.core.limits import MAX_CONFIG_BYTES
from ireebench_async.core.text import size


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


def write_atomically(path: Path, data: bytes | str) -> None:
    if isinstance(data, str):
        data = data.encode()
    if path.exists() and not path.is_file():  # /dev/stdout and pipes cannot be replaced
        path.write_bytes(data)
        return
    with replacing(path.resolve()) as partial:
        partial.write_bytes(data)


def to_json(value: object, *, indent: bool = False) -> bytes:
    """One JSON document and a newline."""
    options = orjson.OPT_APPEND_NEWLINE
    if indent:
        options |= orjson.OPT_INDENT_2
    return orjson.dumps(msgspec.to_builtins(value), option=options)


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
