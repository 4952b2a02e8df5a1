"""Files on a device, by content: pushed once, whole or not at all, and within a size cap.

`store/ID/` holds a bundle. An empty `store/ID.STAMP` beside it vouches for it: STAMP hashes the size and
change time of each file as they were when checked, so a later change shows without reading a byte. That
file's own time is the bundle's last use.
"""

import posixpath
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote

import anyio

from ireebench_async.core.case import Bundle, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, DeviceError, DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import file_name, integer, size
from ireebench_async.support import controller
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import words

# A phone hashes more slowly than it receives. Larger files rely on their size and the link's own checks.
_HASH_ON_ARRIVAL_BYTES = 64 << 20
_SPARE_BYTES = 1 << 20


def work_folder(device: Device, profile: Profile) -> str:
    """Always a folder of our own inside `workdir`, so that cleaning cannot take anything else."""
    if device.workdir:
        parent = posixpath.join(
            profile.home, device.workdir.removeprefix("~/") if device.workdir != "~" else ""
        )
    elif profile.platform == "android":
        parent = "/data/local/tmp"
    else:  # named for the host, because a lab's hosts often share one home folder
        cache = (
            controller.cache_root()
            if device.transport == "local"
            else f"{profile.home}/.cache/ireebench"
        )
        parent = f"{cache}/{file_name(profile.hostname)}"
    return posixpath.join(parent, "ireebench-work")


@dataclass
class _Entry:
    files: dict[str, tuple[int, str]] = field(default_factory=dict)  # name to size and change time
    vouched: str | None = None
    used: int = 0

    @property
    def size(self) -> int:
        return sum(count for count, _ in self.files.values())

    @property
    def stamp(self) -> str:
        return digest_of(self.files)[:16]


class Store:
    def __init__(
        self,
        transport: Transport,
        device: Device,
        profile: Profile,
        blob: Callable[[str], Path],
        report: Reporter,
    ) -> None:
        self._transport, self._blob, self._report = transport, blob, report
        self._limit = device.store_limit_mb << 20
        self.folder = work_folder(device, profile)
        self.scratch = f"{self.folder}/tmp"
        self.identity = ""  # tells this device from another that later takes its address
        self._enter = f"cd {quote(self.folder)}/store || exit"
        self._is_mac = profile.platform == "macos"
        self._stat = "stat -f '%z|%Fc|%m|%N'" if self._is_mac else "stat -c '%s|%z|%Y|%n'"
        self._entries: dict[str, _Entry] = {}
        self._in_use: Counter[str] = Counter()
        self._used: set[str] = set()
        self._lock = anyio.Lock()

    def _list(self, where: str) -> str:
        return f"TZ=UTC find {where} -type f -exec {self._stat} {{}} +"

    def _take_listing(self, listing: str) -> None:
        for line in listing.splitlines():
            if len(fields := line.split("|", 3)) < 4:
                continue
            head, _, name = fields[3].removeprefix("./").partition("/")
            bundle, _, suffix = head.partition(".")
            if bundle == "identity":
                self.identity = suffix
            elif len(bundle) == 32:
                entry = self._entries.setdefault(bundle, _Entry())
                if name:
                    entry.files[name] = (integer(fields[0]) or 0, fields[1])
                else:
                    entry.vouched, entry.used = suffix, integer(fields[2]) or 0

    async def open(self, *, tidy: bool) -> None:
        """Learn what is there. `tidy` removes what an interrupted holder left half done."""
        folder = quote(self.folder)
        script = f"""{f"rm -rf {folder}/tmp" if tidy else ""}
            [ -d {folder}/store ] && [ -d {folder}/tmp ] || mkdir -p {folder}/store {folder}/tmp || exit
            {self._enter}; set -- identity.*; [ -e "$1" ] || : >identity.{secrets.token_hex(8)}
            {self._list(".")}"""
        self._take_listing(
            await self._transport.check(script, f"opening the work folder {self.folder}")
        )

    async def read_identity(self) -> str:
        """Without writing anything."""
        listed = (await self._transport.run(f"{self._enter}; echo identity.*")).text.split()
        return listed[-1].removeprefix("identity.") if listed else ""

    def closing_script(self) -> str:
        marks = [
            f"{each}.{entry.vouched}" for each in self._used if (entry := self._entries.get(each))
        ]
        return (
            f"({self._enter}; for mark in {' '.join(marks)}; do : >$mark; done; "
            'set -- ../tmp/*; [ ! -e "$1" ] || rm -rf "$@")'
        )

    async def free_bytes(self) -> int | None:
        script = (
            "df -Pk . | awk 'NR == 2 { print $4, 1024 }'"
            if self._is_mac
            else "stat -f -c '%a %S' ."
        )
        nearest = (
            f'd={quote(self.folder)}; until cd "$d" 2>/dev/null; do d=${{d%/*}}; d=${{d:-/}}; done'
        )
        numbers = [
            integer(word)
            for word in (await self._transport.run(f"{nearest}; {script}")).text.split()
        ]
        return (numbers[0] or 0) * (numbers[1] or 0) if len(numbers) == 2 else None

    @asynccontextmanager
    async def holding(self, bundles: Iterable[Bundle]) -> AsyncIterator[None]:
        """Have these on the device, safe from eviction, while the block runs."""
        wanted = {bundle.id: bundle for bundle in bundles}
        self._in_use.update(wanted.keys())
        try:
            for bundle_id, bundle in wanted.items():
                if not self._is_vouched(bundle_id):
                    async with self._lock:
                        if not self._is_vouched(bundle_id) and not await self._recheck(bundle):
                            await self._push(bundle)
                self._used.add(bundle_id)
            yield
        finally:
            self._in_use.subtract(wanted.keys())

    async def repair(self, bundles: Iterable[Bundle]) -> bool:
        """After a failed launch: replace what changed since it was checked. True if anything had."""
        repaired = False
        async with self._lock:
            for bundle in bundles:
                known = self._entries.pop(bundle.id, _Entry())
                self._take_listing(
                    (await self._transport.run(f"{self._enter}; {self._list(bundle.id)}")).text
                )
                self._entries.setdefault(bundle.id, _Entry()).vouched = known.vouched
                if not self._is_vouched(bundle.id) and not await self._recheck(bundle):
                    await self._push(bundle)
                    repaired = True
        return repaired

    def _is_vouched(self, bundle_id: str) -> bool:
        entry = self._entries.get(bundle_id)
        return entry is not None and entry.vouched == entry.stamp

    def _hash_script(self, names: Iterable[str]) -> str:
        program = "shasum -a 256" if self._is_mac else "sha256sum"
        return "".join(f"echo hash $({program} <{quote(name)})\n" for name in names)

    @staticmethod
    def _hashes(output: str) -> list[str]:
        return [[*line.split(), ""][1] for line in output.splitlines() if line.startswith("hash")]

    async def _vouch(self, bundle_id: str) -> None:
        entry = self._entries[bundle_id]
        old = f"rm -f {bundle_id}.*; " if entry.vouched else ""
        await self._transport.check(
            f"{self._enter}; {old}: >{bundle_id}.{entry.stamp}", "marking a pushed file"
        )
        entry.vouched = entry.stamp

    async def _recheck(self, bundle: Bundle) -> bool:
        """Whether a bundle that nothing vouches for is intact all the same."""
        if bundle.id not in self._entries:
            return False
        script = f"{self._enter}; cd {bundle.id} || exit\nchmod -R 755 .\n{self._hash_script(bundle.files)}"
        output = (
            await self._transport.run(f"{script}cd ..; {self._list(bundle.id)}", timeout=None)
        ).text
        self._take_listing(output)
        if self._hashes(output) == list(bundle.files.values()):
            await self._vouch(bundle.id)
            return True
        self._report.note(
            "warning", f"{', '.join(bundle.files)} changed on the device, and is pushed again"
        )
        await self._remove([bundle.id])
        return False

    async def _remove(self, ids: list[str]) -> None:
        await self._transport.check(
            f"{self._enter}; rm -rf {' '.join(f'{each}*' for each in ids)}", "evicting"
        )
        for each in ids:
            del self._entries[each]

    async def _make_room(self, needed: int) -> None:
        free = await self.free_bytes()
        over_cap = sum(entry.size for entry in self._entries.values()) + needed - self._limit
        short = 0 if free is None else needed + _SPARE_BYTES - free
        idle = [each for each in self._entries if not self._in_use[each]]
        evicted, freed = [], 0
        for each in sorted(idle, key=lambda each: (each in self._used, self._entries[each].used)):
            if freed >= max(over_cap, short):
                break
            evicted.append(each)
            freed += self._entries[each].size
        if freed < over_cap:
            raise CaseError(
                Cause.DEVICE,
                f"its files exceed the store's cap of {size(self._limit)}. Raise store_limit_mb",
            )
        if freed < short:
            raise CaseError(
                Cause.DEVICE,
                f"no space left on the device: {size(needed)} to push and {size(free or 0)} free in {self.folder}. "
                "Free some, or set `workdir`",
            )
        if evicted:
            await self._remove(evicted)

    async def _push(self, bundle: Bundle) -> None:
        try:
            sizes = {
                name: self._blob(digest).stat().st_size for name, digest in bundle.files.items()
            }
        except FileNotFoundError:
            raise CaseError(
                Cause.MISSING_FILE, f"{', '.join(bundle.files)} is no longer in the cache"
            ) from None
        await self._make_room(sum(sizes.values()))
        partial = f"{self.scratch}/{bundle.id}.{secrets.token_hex(4)}"
        hashed = [name for name in bundle.files if sizes[name] <= _HASH_ON_ARRIVAL_BYTES]
        try:
            folders = {posixpath.dirname(f"{partial}/{name}") for name in bundle.files}
            await self._transport.check(words(["mkdir", "-p", *folders]), "making a folder")
            for name, digest in bundle.files.items():
                await self._transport.put(self._blob(digest), f"{partial}/{name}")
            output = await self._transport.check(
                f"cd {quote(partial)} || exit\n{self._hash_script(hashed)}chmod -R 755 . && "
                f"{self._enter}; rm -rf {bundle.id}; mv {quote(partial)} {bundle.id} && {self._list(bundle.id)}",
                "storing a pushed file",
                timeout=None,
            )
        except DeviceLost:
            raise
        except DeviceError as error:
            await self._transport.run(f"rm -rf {quote(partial)}")
            raise CaseError(Cause.DEVICE, f"pushing {', '.join(bundle.files)}: {error}") from None
        self._entries[bundle.id] = _Entry()
        self._take_listing(output)
        arrived = {name: count for name, (count, _) in self._entries[bundle.id].files.items()}
        if arrived != sizes or self._hashes(output) != [bundle.files[name] for name in hashed]:
            await self._remove([bundle.id])
            raise CaseError(
                Cause.DEVICE,
                f"{', '.join(bundle.files)} arrived damaged. Check the cable and the storage",
            )
        await self._vouch(bundle.id)
        self._report.note(
            "debug", f"pushed {', '.join(bundle.files)} ({size(sum(sizes.values()))})"
        )
