"""`--mirror`: another server, or a folder, in the place of a suite's addresses."""

import os
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from msgspec.structs import replace

from ireebench_async.artifacts.model_files import with_moved_files
from ireebench_async.artifacts.sources import is_remote
from ireebench_async.core.errors import UsageError
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import plural
from ireebench_async.suite.entries import Entry

_SERVER = re.compile(r"https?://[^/]+")


class _Mirror(NamedTuple):
    prefix: str  # empty for any server
    place: str

    def location_for(self, url: str) -> str | None:
        server = _SERVER.match(url)
        prefix = self.prefix or (server and server[0])
        if not prefix or not url.startswith(f"{prefix}/"):
            return None
        # A query may be a signature, which is for the first server's eyes.
        rest = url.removeprefix(prefix).partition("?")[0]
        return self.place + (rest if is_remote(self.place) else unquote(rest))


def _mirror(typed: str) -> _Mirror:
    prefix, equals, place = typed.partition("=")
    if not equals or not is_remote(prefix):
        prefix = ""
        place = typed
    if not is_remote(place):
        place = os.path.abspath(os.path.expanduser(place))
        if not os.path.isdir(place):
            raise UsageError(f"--mirror {typed}: {place} is neither a folder nor an http address.")
    return _Mirror(prefix.rstrip("/"), place.rstrip("/"))


def mirrored(
    entries: Sequence[Entry], typed: Sequence[str], warn: Callable[[str], None]
) -> list[Entry]:
    """The first mirror that has a file wins. A server is taken to have them all."""
    mirrors = list(map(_mirror, typed))
    lacking: dict[str, None] = {}

    def move(location: str) -> str:
        if not is_remote(location):
            return location
        for place in filter(None, (mirror.location_for(location) for mirror in mirrors)):
            if is_remote(place) or os.path.isfile(place):
                return place
        lacking[location] = None
        return location

    moved = [replace(entry, model=with_moved_files(entry.model, move)) for entry in entries]
    if lacking:
        first = without_secrets(next(iter(lacking)))
        warn(f"no mirror has {plural(len(lacking), 'file')} of the suite, such as {first}")
    return moved
