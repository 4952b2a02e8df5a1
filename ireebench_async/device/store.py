"""Files on a device, by content: pushed once, whole or not at all, and within a size cap.

`store/ID/` holds a bundle. An empty `store/ID.STAMP` beside it vouches for it: STAMP hashes the
size and change time of each file as they were when checked, so a later change shows without reading
a byte. That voucher's own time is the bundle's last use.
"""

import posixpath
import re
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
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
# Of what later cases need, and goes along with a push.
_EARLY_BYTES = 32 << 20
_EARLY_BUNDLES = 128
_EARLY_SHARE_OF_THE_CAP = 8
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
        self._has_failed_to_stock = False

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

    def lacks(self, bundles: Iterable[Bundle]) -> bool:
        return not all(self._index.is_vouched(bundle.id) for bundle in bundles)

    @asynccontextmanager
    async def holding(self, bundles: Iterable[Bundle]) -> AsyncIterator[None]:
        """Have these on the device, safe from eviction, while the block runs."""
        wanted = {bundle.id: bundle for bundle in bundles}
        self._index.holders.update(wanted.keys())
        try:
            if not all(map(self._index.is_vouched, wanted)):
                async with self._lock:
                    await self._provide(wanted.values())
            self._index.used.update(wanted)
            yield
        finally:
            self._index.holders.subtract(wanted.keys())

    async def stock(self, needed: Iterable[Bundle], later: Iterable[Bundle]) -> None:
        """Push these together, and as many of the later ones as are worth it.

        It blames no case: what fails here is pushed again for each, by `holding`.
        """
        if self._has_failed_to_stock:
            return
        try:
            async with self.holding([*needed, *self._worth_pushing_early(later)]):
                pass
        except CaseError:
            self._has_failed_to_stock = True

    def _worth_pushing_early(self, bundles: Iterable[Bundle]) -> Iterator[Bundle]:
        """A large one gains nothing by it, and may crowd out what is needed sooner."""
        room = min(_EARLY_BYTES, self._limit_bytes // _EARLY_SHARE_OF_THE_CAP)
        for bundle in {each.id: each for each in islice(bundles, _EARLY_BUNDLES)}.values():
            if bundle.id not in self._index.bundles:
                room -= sum(self.sizes(bundle).values())
                if room < 0:
                    return
                yield bundle

    async def repair(self, bundles: Iterable[Bundle]) -> bool:
        """After a failed launch: replace what changed since it was checked. True if any had."""
        by_id = {bundle.id: bundle for bundle in bundles}
        async with self._lock:
            for bundle_id in by_id:
                await self._list_again(bundle_id)
            return await self._provide(by_id.values())

    async def _provide(self, bundles: Iterable[Bundle]) -> bool:
        """True if any had to be pushed. Call it with the lock held."""
        try:
            doubted = [bundle for bundle in bundles if not self._index.is_vouched(bundle.id)]
            missing = [bundle for bundle in doubted if not await self._recheck(bundle)]
            if missing:
                await self._push(missing)
        except DeviceLost:
            raise
        except (CaseError, DeviceError):
            if await self.read_identity() != self.identity:
                raise LeaseLost(WIPED) from None  # holding it anew opens the store anew
            raise
        return bool(missing)

    def _functions(self) -> str:
        """`hand_over` is for all that is made here, so that the usual user can remove it."""
        return f"hand_over() {{ {self._platform.hand_over_script}; }}\n{self._list_function()}"

    def _list_function(self) -> str:
        find = f'find "$@" -type f -exec {self._platform.stat_command} {{}} +'
        return f"list_files() {{ TZ=UTC {find}; }}\n"

    def _hash_function(self, names: Iterable[str]) -> str:
        """It prints what `_printed_hashes` reads."""
        paths = words(f"./{name}" for name in names)
        hashing = f"{self._platform.sha256_command} {paths}" if paths else ":"
        return f"hash_files() {{ {hashing}; }}\n"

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
            await self._vouch([bundle.id])
            return True
        self._report.note("warning", f"{_names(bundle)} changed on the device, and is pushed again")
        await self._remove([bundle.id])
        return False

    async def _vouch(self, bundle_ids: Iterable[str]) -> None:
        stored = {bundle_id: self._index.bundles[bundle_id] for bundle_id in bundle_ids}
        steps = [f"rm -f {bundle_id}.*" for bundle_id, it in stored.items() if it.vouched_stamp]
        for bundle_id, bundle in stored.items():
            steps += [f": >{bundle_id}.{bundle.stamp}", f"hand_over {bundle_id}.{bundle.stamp}"]
        script = f"{self._functions()}{self._enter}; {' && '.join(steps)}"
        await self._transport.check(script, "marking a pushed file")
        for bundle in stored.values():
            bundle.vouched_stamp = bundle.stamp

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

    async def _push(self, bundles: Sequence[Bundle]) -> None:
        """All in one exchange, and none unless all arrive whole."""
        ids = [bundle.id for bundle in bundles]
        digests: dict[str, str] = {}
        sizes: dict[str, int] = {}
        for bundle_id, bundle in zip(ids, bundles, strict=True):
            digests |= {f"{bundle_id}/{name}": it for name, it in bundle.files.items()}
            sizes |= {f"{bundle_id}/{name}": it for name, it in self.sizes(bundle).items()}
        await self._make_room(sum(sizes.values()))

        hashed = [path for path in digests if sizes[path] <= _HASH_ON_ARRIVAL_BYTES]
        try:
            output = await self._send(ids, digests, hashed)
        except DeviceLost:
            raise
        except DeviceError as error:
            raise CaseError(Cause.DEVICE, f"pushing {_names(*bundles)}: {error}") from None
        self._index.bundles |= {bundle_id: StoredBundle() for bundle_id in ids}
        self._index.take_listing(output)

        arrived = self._index.file_sizes(ids)
        if arrived != sizes or _printed_hashes(output) != [digests[path] for path in hashed]:
            await self._remove(ids)
            problem = f"{_names(*bundles)} arrived damaged. Check the cable and the storage"
            raise CaseError(Cause.DEVICE, problem)
        await self._vouch(ids)
        for bundle_id, bundle in zip(ids, bundles, strict=True):
            pushed = size(self._index.bundles[bundle_id].size)
            self._report.note("debug", f"pushed {_names(bundle)} ({pushed})")

    async def _send(self, ids: list[str], digests: dict[str, str], hashed: list[str]) -> str:
        """Copy files into the store. Returns their listing there, and the hashes of `hashed`."""
        partial = f"{self.scratch}/{secrets.token_hex(4)}"
        folders = words(["mkdir", "-p", *{posixpath.dirname(path) for path in digests}])
        making = f"mkdir -p {quote(partial)} && cd {quote(partial)} && {folders} && hand_over ."
        install = _INSTALL.with_variables(
            folder=self.folder, partial=partial, bundles=" ".join(ids)
        )
        functions = self._functions()
        try:
            await self._transport.check(functions + making, "making a folder")
            blobs = {path: self._blob(digest) for path, digest in digests.items()}
            await self._transport.put_all(partial, blobs)
            script = functions + self._hash_function(hashed) + install
            return await self._transport.check(script, "storing a pushed file", timeout=None)
        except DeviceLost:
            raise
        except DeviceError:
            await self._transport.run(f"rm -rf {quote(partial)}")
            raise


def _names(*bundles: Bundle) -> str:
    return ", ".join(name for bundle in bundles for name in bundle.files)


def _printed_hashes(output: str) -> list[str]:
    return re.findall(r"(?m)^\\?([0-9a-f]{64}) ", output)
