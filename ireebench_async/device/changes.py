"""Changes to a device. What undoes each is written on the device first, for whoever comes next."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from shlex import quote

import anyio

from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.lease import Lease, encode
from ireebench_async.device.originals import Originals
from ireebench_async.device.root import find_root
from ireebench_async.device.undo import Undo, current_value, valid_undos
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.platforms.base import Root
from ireebench_async.platforms.table import platform_of
from ireebench_async.transport.adb import AdbTransport
from ireebench_async.transport.base import Transport

_ADBD_RESTART_SECONDS = 15.0
_ADBD_POLL_SECONDS = 0.3
_TAKEN = "taken"


def _values_in(listing: str) -> dict[str, str]:
    return {path: current_value(text) for path, text in parse_files(listing).items()}


def _taken_in(listing: str) -> set[str]:
    return set(re.findall(rf"(?m)^{_TAKEN} (\S+)", listing))


def _without(undos: Iterable[Undo], others: Iterable[Undo]) -> list[Undo]:
    known = {(undo.kind, undo.subject) for undo in others}
    return [undo for undo in undos if (undo.kind, undo.subject) not in known]


class Changes:
    def __init__(
        self,
        transport: Transport,
        profile: Profile,
        lease: Lease,
        report: Reporter,
        originals: Originals,
    ) -> None:
        self._transport = transport
        self._profile = profile
        self._platform = platform_of(profile)
        self._lease = lease
        self._report = report
        self._originals = originals
        self._pending: list[Undo] = []
        self._record_is_stale = False  # it holds more than is pending
        self._root: Root | None = None
        self._looked_for_root = False
        self.restored_clocks = 0

    async def inherit(self, lines: Iterable[str]) -> None:
        """Take on what an earlier holder did not undo, by the device's record and by our own."""
        theirs = self._pending = valid_undos(lines)  # at once, in case the rest is cut short
        self._originals.load()
        ours = self._originals.undos if await self._are_our_pins_in_place() else []
        # Whoever came after a wipe has recorded our pins as the original values.
        self._pending = [*_without(theirs, ours), *ours]
        self._originals.keep(self._pending)

    async def _are_our_pins_in_place(self) -> bool:
        """If none is, someone has restored the device since, and may have set it up anew."""
        originals = {undo.subject: undo.value for undo in self._originals.undos}
        pinned = self._originals.pinned
        changed = [path for path in pinned if pinned[path] != originals.get(path)]
        if not changed:
            return True
        await self.root()
        now = await self.read(changed)
        return any(path not in now or current_value(now[path]) == pinned[path] for path in changed)

    @property
    def has_clocks_to_restore(self) -> bool:
        return any(undo.is_of_a_clock for undo in self._pending)

    async def record(self, undos: Iterable[Undo], pinned: Mapping[str, str] | None = None) -> None:
        """Note how to undo what is about to be done. A control's oldest value is the one kept."""
        if new := _without(undos, self._pending):
            await self._lease.write_undos(map(encode, [*self._pending, *new]))
            self._pending += new
        self._originals.keep(self._pending, pinned)

    def forget(self, undo: Undo) -> None:
        """For an undo that is done, and harmless to repeat."""
        self._pending = [pending for pending in self._pending if pending != undo]
        self._originals.keep(self._pending)
        self._record_is_stale = True

    async def root(self, *, may_restart_adbd: bool = False, may_prompt: bool = True) -> Root | None:
        """An unanswered prompt may be kept as a refusal, so we never open one unasked."""
        if not self._looked_for_root and (may_prompt or await self._is_root_silent()):
            await self._look_for_root()
        if not self._root and may_restart_adbd and self._platform.allows_adb_root(self._profile):
            await self.record([Undo("adb_root")])
            await self._switch_adbd(as_root=True)
            await self._look_for_root()
        return self._root

    async def _is_root_silent(self) -> bool:
        done = await self._transport.run(self._platform.root_is_silent_script)
        return not done.status

    async def _look_for_root(self) -> None:
        self._root = await find_root(self._transport, self._platform, self._lease, self._report)
        self._looked_for_root = True

    async def _switch_adbd(self, *, as_root: bool) -> None:
        assert isinstance(self._transport, AdbTransport)
        if not await self._transport.restart_adbd(as_root=as_root):
            return
        with anyio.move_on_after(_ADBD_RESTART_SECONDS):
            while True:
                await anyio.sleep(_ADBD_POLL_SECONDS)
                with suppress(DeviceLost):
                    await self._transport.connect()
                    done = await self._transport.run("id -u", timeout=3)
                    is_root = done.text.strip() == "0"
                    if is_root == as_root:
                        return

    async def read(self, patterns: Iterable[str]) -> dict[str, str]:
        """As root where possible, since some controls are hidden from other users."""
        script = read_files_script(patterns)
        if self._root:
            script = self._root.wrap(script)
        done = await self._transport.run(script)
        return parse_files(done.text)

    async def write(self, root: Root, values: Iterable[tuple[str, str]]) -> dict[str, str]:
        """Write each value to its path, in order, and return what each control then reads."""
        return _values_in(await self._write(root, list(values)))

    async def _write(self, root: Root, writes: Sequence[tuple[str, str]]) -> str:
        """Returns a line for each write that was taken, and then a listing of the controls."""
        lines = [
            f"{{ echo {quote(value)} >{path} && echo {_TAKEN} {path}; }} 2>/dev/null"
            for path, value in writes
        ]
        script = "\n".join([*lines, read_files_script(dict(writes).keys())])
        return await self._lease.guarded(f"{root.wrap(script)}; true")

    async def tunables(self, root: Root, patterns: Sequence[str]) -> list[Undo]:
        """What puts these settings of governors back, with their owners."""
        if not patterns:
            return []
        values = await self.read(patterns)
        listing = await self._transport.run(root.wrap(f"stat -c %n:%u:%g {' '.join(patterns)}"))
        owners = parse_files(listing.text)
        undos = [Undo("tunable", path, value) for path, value in values.items()]
        undos += [Undo("owner", path, owner) for path, owner in owners.items() if owner != "0:0"]
        return [undo for undo in undos if undo.is_valid]

    async def undo_all(self) -> None:
        """Newest first. What fails stays in the record, for the next holder."""
        if not self._pending and not self._record_is_stale:
            return
        undos = list(reversed(self._pending))

        def of_kind(kind: str) -> dict[str, str]:
            return {undo.subject: undo.value for undo in undos if undo.kind == kind}

        failed = await self._restore_files(of_kind("file"))
        if failed:  # a governor that is not back has no settings
            failed |= {*of_kind("tunable"), *of_kind("owner")}
        else:
            failed = await self._restore_tunables(of_kind("tunable"), of_kind("owner"))
        failed |= await self._tell_nvidia(set(of_kind("nvidia")), "-rgc")
        failed |= await self._tell_nvidia(set(of_kind("persistence")) - failed, "-pm 0")
        screen = self._platform.screen
        for undo in undos:
            if undo.kind == "screen" and screen:
                await self._lease.guarded(f"{screen.turn_on}; true")
            elif undo.kind == "wake_lock" and screen:
                await self._lease.guarded(f"{screen.let_sleep}; true")
            elif undo.kind == "forward":
                await self._transport.remove_forwards(int(undo.subject))
        await self._keep_only(failed)
        # Last, since the others may have needed root.
        if Undo("adb_root") in undos and isinstance(self._transport, AdbTransport):
            await self._switch_adbd(as_root=False)
            self._root = None
            self._looked_for_root = False

    async def _restore_files(self, files: Mapping[str, str]) -> set[str]:
        """Returns the paths that still hold another value."""
        if not files:
            return set()
        root = await self.root()
        if root:
            # Twice, because a minimum cannot be written above the maximum of the moment.
            listing = await self._write(root, [*files.items(), *files.items()])
        else:
            listing = (await self._transport.run(read_files_script(files))).text
        now = _values_in(listing)
        differing = {path for path, value in files.items() if now.get(path) != value}
        # A limit reads as what is in force, with any cap or boost, and not as what was asked for.
        return differing - {path for path in _taken_in(listing) if path.endswith("_freq")}

    async def _restore_tunables(
        self, values: Mapping[str, str], owners: Mapping[str, str]
    ) -> set[str]:
        """Returns the paths that failed. One that refuses root's write is a counter."""
        if not values:
            return set()
        root = await self.root()
        if root is None:
            return {*values, *owners}
        listing = await self._write(root, list(values.items()))
        if owners:
            script = "; ".join(f"chown -h {owner} {path}" for path, owner in owners.items())
            await self._lease.guarded(f"{root.wrap(script)}; true")
        now = _values_in(listing)
        return {path for path in _taken_in(listing) if now.get(path) != values.get(path)}

    async def _tell_nvidia(self, cards: set[str], flags: str) -> set[str]:
        """All at once, since each can take a second. Returns those that did not take it."""
        root = await self.root() if cards else None
        if root is None:
            return cards
        jobs = "".join(
            f"{{ nvidia-smi -i {card} {flags} >/dev/null && echo {card}; }} & " for card in cards
        )
        told = await self._lease.guarded(f"{self._lease.renewal}; {root.wrap(jobs + 'wait')}; true")
        return cards - set(told.split())

    async def _keep_only(self, failed_subjects: set[str]) -> None:
        left = [undo for undo in self._pending if undo.subject in failed_subjects]
        self.restored_clocks += sum(undo.is_of_a_clock for undo in _without(self._pending, left))
        if left:
            self._report.note(
                "error",
                f"could not restore {', '.join(sorted(failed_subjects))}. "
                f"The next run tries again; if root is missing, {self._platform.root_advice}",
            )
        self._pending = left
        self._originals.keep(left)
        await self._lease.write_undos(map(encode, left))
        self._record_is_stale = False
