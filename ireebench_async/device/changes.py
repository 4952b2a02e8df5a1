"""Changes to a device. What undoes each is written on the device first, for whoever comes next.

The record is data, never commands: every user can write it, and it is applied as root.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Literal

import anyio
from msgspec import Struct

from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.lease import Lease, decode, encode
from ireebench_async.device.root import find_root
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.platforms.base import Root
from ireebench_async.platforms.table import platform_of
from ireebench_async.transport.adb import AdbTransport
from ireebench_async.transport.base import Transport

_CONTROLS = (
    r"(scaling_)?(governor|m(in|ax)_freq)|m(in|ax)_pwrlevel|force_clk_on|idle_timer|power_policy"
    r"|power_dpm_force_performance_level"
)
# All that a record of each kind may name.
_SUBJECTS = {
    "file": rf"/sys/(devices|class)(/\w[\w.:,@+-]*)+/({_CONTROLS})",
    "nvidia": r"GPU-[0-9a-f-]+|\d+",
    "forward": r"\d+",
    "screen": "",
    "adb_root": "",
}
_VALUE = r"[\w-]*"
_ADBD_RESTART_SECONDS = 15.0
_ADBD_POLL_SECONDS = 0.3


class Undo(Struct, frozen=True):
    kind: Literal["file", "nvidia", "forward", "screen", "adb_root"]
    subject: str = ""  # a control's path, a card or a port
    value: str = ""  # what the control held

    @property
    def is_valid(self) -> bool:
        if not re.fullmatch(_SUBJECTS[self.kind], self.subject):
            return False
        return bool(re.fullmatch(_VALUE, self.value))


def valid_undos(lines: Iterable[str]) -> list[Undo]:
    """Those of a device's record that are safe to apply."""
    decoded = (decode(line, Undo) for line in lines)
    return [undo for undo in decoded if undo and undo.is_valid]


def current_value(text: str) -> str:
    """A control's value. Some list every choice, with the current one in brackets."""
    bracketed = re.search(r"\[(?P<choice>.+?)\]", text)
    if bracketed:
        return bracketed["choice"]
    return text.strip()


class Changes:
    def __init__(
        self, transport: Transport, profile: Profile, lease: Lease, report: Reporter
    ) -> None:
        self._transport = transport
        self._profile = profile
        self._platform = platform_of(profile)
        self._lease = lease
        self._report = report
        self._record_file = f"{lease.folder}/undo"
        self._pending: list[Undo] = []
        self._record_is_stale = False  # it holds more than is pending
        self._root: Root | None = None
        self._looked_for_root = False

    def inherit(self, lines: Iterable[str]) -> None:
        """Take on what an earlier holder did not undo."""
        self._pending = valid_undos(lines)

    async def record(self, undos: Iterable[Undo]) -> None:
        """Note how to undo what is about to be done. A control's oldest value is the one kept."""
        known = {(undo.kind, undo.subject) for undo in self._pending}
        new = [undo for undo in undos if (undo.kind, undo.subject) not in known]
        if new:
            self._pending += new
            await self._lease.guarded(f"umask 0; {self._append_script(new)}")

    def _append_script(self, undos: Iterable[Undo]) -> str:
        lines = "; ".join(f"echo {encode(undo)}" for undo in undos)
        return f"{{ {lines}; }} >>{self._record_file}"

    def forget(self, undo: Undo) -> None:
        """For an undo that is done, and harmless to repeat."""
        self._pending = [pending for pending in self._pending if pending != undo]
        self._record_is_stale = True

    async def root(self, *, may_restart_adbd: bool = False) -> Root | None:
        if not self._looked_for_root:
            self._root = await find_root(self._transport, self._platform)
            self._looked_for_root = True
        if not self._root and may_restart_adbd and self._platform.allows_adb_root(self._profile):
            await self.record([Undo("adb_root")])
            await self._switch_adbd(as_root=True)
            self._root = await find_root(self._transport, self._platform)
        return self._root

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
        writes = list(values)
        script = "".join(f"{{ echo {value} >{path}; }} 2>/dev/null\n" for path, value in writes)
        script += read_files_script(dict(writes).keys())
        listing = await self._lease.guarded(f"{root.wrap(script)}; true")
        return {path: current_value(text) for path, text in parse_files(listing).items()}

    async def undo_all(self) -> None:
        """Newest first. What fails stays in the record, for the next holder."""
        if not self._pending and not self._record_is_stale:
            return
        undos = list(reversed(self._pending))
        files = {undo.subject: undo.value for undo in undos if undo.kind == "file"}
        failed = await self._restore_files(files)
        for undo in undos:
            if undo.kind == "nvidia" and not await self._unlock_nvidia(undo.subject):
                failed.add(undo.subject)
            elif undo.kind == "screen" and self._platform.screen:
                await self._lease.guarded(f"{self._platform.screen.turn_on}; true")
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
            now = await self.write(root, [*files.items(), *files.items()])
        else:
            now = await self.read(files)
        return {path for path, value in files.items() if current_value(now.get(path, "")) != value}

    async def _unlock_nvidia(self, card: str) -> bool:
        root = await self.root()
        if root is None:
            return False
        unlock = root.wrap(f"nvidia-smi -i {card} -rgc >/dev/null && echo done")
        return "done" in await self._lease.guarded(f"{unlock}; true")

    async def _keep_only(self, failed_subjects: set[str]) -> None:
        left = [undo for undo in self._pending if undo.subject in failed_subjects]
        script = f"umask 0; rm -f {self._record_file}"
        if left:
            script += f"; {self._append_script(left)}"
            self._report.note(
                "error",
                f"could not restore {', '.join(sorted(failed_subjects))}. "
                f"The next run tries again; if root is missing, {self._platform.root_advice}",
            )
        await self._lease.guarded(script)
        self._pending = left
        self._record_is_stale = False
