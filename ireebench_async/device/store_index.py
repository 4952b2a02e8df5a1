"""The controller's picture of a device's store. Pure."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ireebench_async.core.case import digest_of
from ireebench_async.core.text import integer

_ID_LENGTH = 32
_STAMP_LENGTH = 16
_LISTED_FIELDS = 4


class StoredFile(NamedTuple):
    size: int
    changed: str  # in whatever form the device's `stat` prints it


@dataclass
class StoredBundle:
    files: dict[str, StoredFile] = field(default_factory=dict)
    vouched_stamp: str | None = None
    last_used: int = 0

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    @property
    def stamp(self) -> str:
        """Changes whenever a file does. Other releases work out the same one."""
        return digest_of(self.files)[:_STAMP_LENGTH]


class StoreIndex:
    def __init__(self) -> None:
        self.identity = ""
        self.bundles: dict[str, StoredBundle] = {}
        self.holders: Counter[str] = Counter()  # how many cases need each bundle just now
        self.used: set[str] = set()  # since the store was opened

    @property
    def size(self) -> int:
        return sum(bundle.size for bundle in self.bundles.values())

    def take_listing(self, listing: str) -> None:
        """Learn from the lines of a platform's `stat_command`. Other lines are passed over."""
        for line in listing.splitlines():
            fields = line.split("|", _LISTED_FIELDS - 1)
            if len(fields) < _LISTED_FIELDS:
                continue
            size, changed, modified, path = fields
            top, _, name = path.removeprefix("./").partition("/")
            stem, _, suffix = top.partition(".")
            if stem == "identity":
                self.identity = suffix
            if len(stem) != _ID_LENGTH:
                continue
            bundle = self.bundles.setdefault(stem, StoredBundle())
            if name:
                bundle.files[name] = StoredFile(integer(size) or 0, changed)
            else:
                bundle.vouched_stamp = suffix
                bundle.last_used = integer(modified) or 0

    def is_vouched(self, bundle_id: str) -> bool:
        bundle = self.bundles.get(bundle_id)
        return bundle is not None and bundle.vouched_stamp == bundle.stamp

    def file_sizes(self, bundle_ids: Iterable[str]) -> dict[str, int]:
        """By their paths in the store."""
        return {
            f"{bundle_id}/{name}": file.size
            for bundle_id in bundle_ids
            for name, file in self.bundles[bundle_id].files.items()
        }

    def used_vouchers(self) -> list[str]:
        """The names of the files that vouch for the bundles that were used, and are still there."""
        return [
            f"{bundle_id}.{bundle.vouched_stamp}"
            for bundle_id, bundle in self.bundles.items()
            if bundle_id in self.used
        ]

    def choose_evictions(self, wanted_bytes: int) -> dict[str, int]:
        """Idle bundles and their sizes, from the longest unused. They may come to too little."""

        def recency(bundle_id: str) -> tuple[bool, int]:
            return bundle_id in self.used, self.bundles[bundle_id].last_used

        idle = [bundle_id for bundle_id in self.bundles if not self.holders[bundle_id]]
        chosen = {}
        for bundle_id in sorted(idle, key=recency):
            if wanted_bytes <= 0:
                break
            chosen[bundle_id] = self.bundles[bundle_id].size
            wanted_bytes -= chosen[bundle_id]
        return chosen
