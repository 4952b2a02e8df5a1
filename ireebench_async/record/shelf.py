"""A run's results, each case's latest. Those of a large run wait in a temporary file."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import IO

import msgspec

from ireebench_async.core.brief import Brief
from ireebench_async.core.result import Identity, Result
from ireebench_async.support.files import to_json

_MOST_IN_MEMORY = 2_000
_RESULTS = msgspec.json.Decoder(Result)
_LENGTH_BITS = 32  # a place in the file is one number: its start, and then its length


class Shelf(Mapping[Identity, Result]):
    def __init__(self) -> None:
        self.briefs: dict[Identity, Brief] = {}
        self._places: dict[Identity, Result | int] = {}
        self._in_memory = 0
        self._file: IO[bytes] | None = None
        self._end = 0

    def put(self, result: Result) -> None:
        brief = Brief.of(result)
        identity = brief.identity
        self.briefs[identity] = brief
        self._places[identity] = self._stowed(result)

    def _stowed(self, result: Result) -> Result | int:
        if self._in_memory >= _MOST_IN_MEMORY:
            with suppress(OSError):  # on a full disk it stays in memory
                if not self._file:
                    self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                line = to_json(result)
                start = self._end
                if os.pwrite(self._file.fileno(), line, start) == len(line):
                    self._end += len(line)
                    return start << _LENGTH_BITS | len(line)
        self._in_memory += 1
        return result

    def _read(self, place: int) -> bytes:
        assert self._file
        start, length = divmod(place, 1 << _LENGTH_BITS)
        return os.pread(self._file.fileno(), length, start)

    def __getitem__(self, identity: Identity) -> Result:
        place = self._places[identity]
        if isinstance(place, Result):
            return place
        return _RESULTS.decode(self._read(place))

    def __contains__(self, identity: object) -> bool:
        return identity in self._places

    def __iter__(self) -> Iterator[Identity]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def lines(self) -> Iterator[bytes]:
        """As `results.jsonl` has them."""
        for place in self._places.values():
            yield to_json(place) if isinstance(place, Result) else self._read(place)

    def load_all(self) -> list[Result]:
        """They stay in memory, since whoever needs them all at once asks more than once."""
        results = list(self.values())
        self._places = dict(zip(self._places, results, strict=True))
        return results

    def keep_only(self, is_kept: Callable[[Brief], bool]) -> None:
        for identity in [identity for identity, brief in self.briefs.items() if not is_kept(brief)]:
            del self.briefs[identity]
            del self._places[identity]
