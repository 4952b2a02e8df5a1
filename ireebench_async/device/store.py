"""Files on a device, by content: pushed once, whole or not at all, and within a size cap.

`store/ID/` holds a bundle. An empty `store/ID.STAMP` beside it vouches for it: STAMP hashes the
size and change time of each file as they were when checked, so a later change shows without reading
a byte. That voucher's own time is the bundle's last use.
"""

import posixpath
import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from shlex import quote

import anyio

from ireebench_async.core.case import Bundle
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, DeviceError, DeviceLost, LeaseLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.paths import check_names
from ireebench_async.core.text import integer, size
from ireebench_async.device.store_index import StoredBundle, StoreIndex
from ireebench_async.platforms.table import platform_of
from ireebench_async.support.scripts import Script
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import words

# A phone hashes more slowly than it receives. Larger files rely on their size and on the link's
# own checks.
_HASH_ON_ARRIVAL_BYTES = 64 << 20
_SPARE_BYTES = 1 << 20
WIPED = "its work folder has gone"

_OPEN = Script(__file__, "store_open.sh")
_INSTALL = Script(__file__, "store_install.sh")
_RECHECK = Script(__file__, "store_recheck.sh")
_CLOSE = Script(__file__, "store_close.sh")


def work_folder(device: Device, profile: Profile) -> str:
    """Always a folder of our own inside `workdir`, so that cleaning cannot take anything else."""
    if not device.workdir:
        parent = platform_of(profile).work_parent(device, profile)
    elif device.workdir == "~":
        parent = profile.home
    else:
        parent = posixpath.join(profile.home, device.workdir.removeprefix("~/"))
    return posixpath.join(parent, "ireebench-work")


class Store:
    def __init__(
        self,
        transport: Transport,
        device: Device,
        profile: Profile,
        blob: Callable[[str], Path],
        report: Reporter,
    ) -> None:
        """`blob` gives the controller's file for a digest."""
        self.folder = work_folder(device, profile)
        self.scratch = f"{self.folder}/tmp"
        self._transport = transport
        self._platform = platform_of(profile)
        self._blob = blob
        self._report = report
        self._limit_bytes = device.store_limit_mb << 20
        self._enter = f"cd {quote(self.folder)}/store || exit"
        self._index = StoreIndex()
        self._lock = anyio.Lock()

    @property
    def identity(self) -> str:
        """Tells this device from another that later takes its address. Empty until `open`."""
        return self._index.identity

    async def read_identity(self) -> str:
        """Without writing anything."""
        done = await self._transport.run(f"{self._enter}; echo identity.*")
        names = done.text.split()
        if not names:
            return ""
        return names[-1].removeprefix("identity.")

    async def open(self, *, tidy: bool) -> None:
        """Learn what is there. `tidy` removes what an interrupted holder left half done."""
        script = _OPEN.with_variables(folder=self.folder, new_identity=secrets.token_hex(8))
        if tidy:
            script = f"rm -rf {quote(self.scratch)}\n{script}"
        listing = await self._transport.check(
            self._functions() + script, f"opening the work folder {self.folder}"
        )
        self._index.take_listing(listing)

    def closing_script(self) -> str:
        vouchers = " ".join(self._index.used_vouchers())
        # In a subshell, so that its failure does not stop the release of the lease that follows.
        return f"({_CLOSE.with_variables(folder=self.folder, vouchers=vouchers)})"

    async def free_bytes(self) -> int | None:
        # The work folder may not be there yet, so its nearest parent is asked.
        climb = 'until cd "$d" 2>/dev/null; do d=${d%/*}; d=${d:-/}; done'
        script = f"d={quote(self.folder)}; {climb}; {self._platform.free_space_script}"
        done = await self._transport.run(script)
        match done.text.split():
            case [blocks, block_bytes]:
                return (integer(blocks) or 0) * (integer(block_bytes) or 0)
        return None

    @asynccontextmanager
    async def holding(self, bundles: Iterable[Bundle]) -> AsyncIterator[None]:
        """Have these on the device, safe from eviction, while the block runs."""
        wanted = {bundle.id: bundle for bundle in bundles}
        self._index.holders.update(wanted.keys())
        try:
            for bundle_id, bundle in wanted.items():
                if not self._index.is_vouched(bundle_id):
                    async with self._lock:
                        await self._provide(bundle)
                self._index.used.add(bundle_id)
            yield
        finally:
            self._index.holders.subtract(wanted.keys())

    async def repair(self, bundles: Iterable[Bundle]) -> bool:
        """After a failed launch: replace what changed since it was checked. True if any had."""
        repaired = False
        async with self._lock:
            for bundle in bundles:
                await self._list_again(bundle.id)
                if await self._provide(bundle):
                    repaired = True
        return repaired

    async def _provide(self, bundle: Bundle) -> bool:
        """True if it had to be pushed. Call it with the lock held."""
        try:
            if self._index.is_vouched(bundle.id) or await self._recheck(bundle):
                return False
            await self._push(bundle)
        except DeviceLost:
            raise
        except (CaseError, DeviceError):
            if await self.read_identity() != self.identity:
                raise LeaseLost(WIPED) from None  # holding it anew opens the store anew
            raise
        return True

    def _functions(self) -> str:
        """`hand_over` is for all that is made here, so that the usual user can remove it."""
        return f"hand_over() {{ {self._platform.hand_over_script}; }}\n{self._list_function()}"

    def _list_function(self) -> str:
        find = f'find "$1" -type f -exec {self._platform.stat_command} {{}} +'
        return f"list_files() {{ TZ=UTC {find}; }}\n"

    def _hash_function(self, names: Iterable[str]) -> str:
        """It prints what `_printed_hashes` reads: a line for each file, even one that is gone."""
        hash_one = f'echo hash $({self._platform.sha256_command} <"$name")'
        return f"hash_files() {{ for name in {words(names)}; do {hash_one}; done; }}\n"

    async def _list_again(self, bundle_id: str) -> None:
        before = self._index.bundles.pop(bundle_id, StoredBundle())
        script = f"{self._list_function()}{self._enter}; list_files {bundle_id}"
        done = await self._transport.run(script)
        self._index.take_listing(done.text)
        now = self._index.bundles.setdefault(bundle_id, StoredBundle())
        now.vouched_stamp = before.vouched_stamp

    async def _recheck(self, bundle: Bundle) -> bool:
        """Whether a bundle that nothing vouches for is intact all the same."""
        if bundle.id not in self._index.bundles:
            return False
        functions = self._list_function() + self._hash_function(bundle.files)
        script = _RECHECK.with_variables(folder=self.folder, bundle=bundle.id)
        done = await self._transport.run(functions + script, timeout=None)
        self._index.take_listing(done.text)
        if _printed_hashes(done.text) == list(bundle.files.values()):
            await self._vouch(bundle.id)
            return True
        self._report.note("warning", f"{_names(bundle)} changed on the device, and is pushed again")
        await self._remove([bundle.id])
        return False

    async def _vouch(self, bundle_id: str) -> None:
        stored = self._index.bundles[bundle_id]
        voucher = f"{bundle_id}.{stored.stamp}"
        script = f": >{voucher} && hand_over {voucher}"
        if stored.vouched_stamp:
            script = f"rm -f {bundle_id}.*; {script}"
        await self._transport.check(
            f"{self._functions()}{self._enter}; {script}", "marking a pushed file"
        )
        stored.vouched_stamp = stored.stamp

    async def _remove(self, bundle_ids: list[str]) -> None:
        with_vouchers = " ".join(f"{bundle_id}*" for bundle_id in bundle_ids)
        await self._transport.check(f"{self._enter}; rm -rf {with_vouchers}", "evicting")
        for bundle_id in bundle_ids:
            del self._index.bundles[bundle_id]

    async def _make_room(self, needed: int) -> None:
        free = await self.free_bytes()
        over_cap = self._index.size + needed - self._limit_bytes
        over_disk = 0 if free is None else needed + _SPARE_BYTES - free
        evictions = self._index.choose_evictions(max(over_cap, over_disk))
        freed = sum(evictions.values())
        if freed < over_cap:
            total = size(self._index.size + needed - freed)
            raise CaseError(
                Cause.DEVICE,
                f"with those of the cases that are timed beside it, its files take {total}, and "
                f"the store's cap is {size(self._limit_bytes)}. Raise store_limit_mb",
            )
        if freed < over_disk:
            raise CaseError(
                Cause.DEVICE,
                f"no space left on the device: {size(needed)} to push and {size(free or 0)} free "
                f"in {self.folder}. Free some, or set `workdir`",
            )
        if evictions:
            await self._remove(list(evictions))

    def sizes(self, bundle: Bundle) -> dict[str, int]:
        check_names(bundle.files, "a bundle")
        blobs = {name: self._blob(digest) for name, digest in bundle.files.items()}
        try:
            return {name: blob.stat().st_size for name, blob in blobs.items()}
        except FileNotFoundError:
            problem = f"{_names(bundle)} is no longer in the cache, or was damaged there"
            raise CaseError(Cause.MISSING_FILE, problem) from None

    async def _push(self, bundle: Bundle) -> None:
        sizes = self.sizes(bundle)
        total = sum(sizes.values())
        await self._make_room(total)

        hashed = [name for name in bundle.files if sizes[name] <= _HASH_ON_ARRIVAL_BYTES]
        output = await self._send(bundle, hashed)
        stored = StoredBundle()
        self._index.bundles[bundle.id] = stored
        self._index.take_listing(output)

        arrived_sizes = {name: file.size for name, file in stored.files.items()}
        expected_hashes = [bundle.files[name] for name in hashed]
        if arrived_sizes != sizes or _printed_hashes(output) != expected_hashes:
            await self._remove([bundle.id])
            raise CaseError(
                Cause.DEVICE, f"{_names(bundle)} arrived damaged. Check the cable and the storage"
            )
        await self._vouch(bundle.id)
        self._report.note("debug", f"pushed {_names(bundle)} ({size(total)})")

    async def _send(self, bundle: Bundle, hashed: list[str]) -> str:
        """Copy it into the store. Returns its listing there, and the hashes of `hashed`."""
        partial = f"{self.scratch}/{bundle.id}.{secrets.token_hex(4)}"
        folders = {posixpath.dirname(f"{partial}/{name}") for name in bundle.files}
        functions = self._functions() + self._hash_function(hashed)
        making = f"{words(['mkdir', '-p', *folders])} && hand_over {quote(partial)}"
        install = _INSTALL.with_variables(folder=self.folder, partial=partial, bundle=bundle.id)
        try:
            await self._transport.check(self._functions() + making, "making a folder")
            for name, digest in bundle.files.items():
                await self._transport.put(self._blob(digest), f"{partial}/{name}")
            return await self._transport.check(
                functions + install, "storing a pushed file", timeout=None
            )
        except DeviceLost:
            raise
        except DeviceError as error:
            await self._transport.run(f"rm -rf {quote(partial)}")
            raise CaseError(Cause.DEVICE, f"pushing {_names(bundle)}: {error}") from None


def _names(bundle: Bundle) -> str:
    return ", ".join(bundle.files)


def _printed_hashes(output: str) -> list[str]:
    return re.findall(r"(?m)^hash *(\S*)", output)
