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
from ireebench_async.device.root import Root, find_root, how_to_get_root
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.transport.adb import AdbTransport
from ireebench_async.transport.base import Transport

_CONTROLS = (
    r"(scaling_)?(governor|m(in|ax)_freq)|m(in|ax)_pwrlevel|force_clk_on|idle_timer|power_policy"
    r"|power_dpm_force_performance_level"
)
_SUBJECTS = {
    "file": rf"/sys/(devices|class)(/\w[\w.:,@+-]*)+/({_CONTROLS})",
    "nvidia": r"GPU-[0-9a-f-]+|\d+",
    "forward": r"\d+",
    "screen": "",
    "adb_root": "",
}


class Undo(Struct, frozen=True):
    kind: Literal["file", "nvidia", "forward", "screen", "adb_root"]
    subject: str = ""
    value: str = ""

    @property
    def is_valid(self) -> bool:
        return bool(
            re.fullmatch(_SUBJECTS[self.kind], self.subject) and re.fullmatch(r"[\w-]*", self.value)
        )


def current_value(text: str) -> str:
    """A control's value. Some list every choice, with the current one in brackets."""
    return found[1] if (found := re.search(r"\[(.+?)\]", text)) else text.strip()


class Changes:
    def __init__(
        self, transport: Transport, profile: Profile, lease: Lease, report: Reporter
    ) -> None:
        self._transport, self._profile, self._lease, self._report = (
            transport,
            profile,
            lease,
            report,
        )
        self._pending: list[Undo] = []
        self._root: Root | None = None
        self._looked_for_root = False
        self._written = False  # the device's record holds more than is pending

    def inherit(self, lines: Iterable[str]) -> None:
        self._pending = [undo for line in lines if (undo := decode(line, Undo)) and undo.is_valid]

    async def record(self, undos: Iterable[Undo]) -> None:
        """Note how to undo what is about to be done. The oldest value of a control is the one kept."""
        known = {(undo.kind, undo.subject) for undo in self._pending}
        new = [undo for undo in undos if (undo.kind, undo.subject) not in known]
        if new:
            self._pending += new
            lines = "; ".join(f"echo {encode(undo)}" for undo in new)
            await self._lease.guarded(f"umask 0; {{ {lines}; }} >>{self._lease.folder}/undo")

    def forget(self, undo: Undo) -> None:
        """For an undo that is done, and harmless to repeat."""
        self._pending = [each for each in self._pending if each != undo]
        self._written = True

    async def root(self, *, may_restart_adbd: bool = False) -> Root | None:
        if not self._looked_for_root:
            self._root, self._looked_for_root = (
                await find_root(self._transport, self._profile),
                True,
            )
        if (
            not self._root
            and may_restart_adbd
            and self._profile.properties.get("ro.debuggable") == "1"
        ):
            await self.record([Undo("adb_root")])
            await self._switch_adbd(as_root=True)
            self._root = await find_root(self._transport, self._profile)
        return self._root

    async def _switch_adbd(self, *, as_root: bool) -> None:
        assert isinstance(self._transport, AdbTransport)
        if await self._transport.restart_adbd(as_root=as_root):
            with anyio.move_on_after(15):
                while True:
                    await anyio.sleep(0.3)
                    with suppress(DeviceLost):
                        await self._transport.connect()
                        if (
                            (await self._transport.run("id -u", timeout=3)).text.strip() == "0"
                        ) == as_root:
                            return

    async def read(self, patterns: Iterable[str]) -> dict[str, str]:
        """As root where possible, since some controls are hidden from other users."""
        script = read_files_script(patterns)
        return parse_files(
            (await self._transport.run(self._root.wrap(script) if self._root else script)).text
        )

    async def write(self, root: Root, values: Iterable[tuple[str, str]]) -> dict[str, str]:
        """Write in order, and return what each control then reads."""
        writes = list(values)
        script = "".join(f"{{ echo {value} >{path}; }} 2>/dev/null\n" for path, value in writes)
        script += read_files_script(dict(writes))
        found = parse_files(await self._lease.guarded(root.wrap(script) + "; true"))
        return {path: current_value(text) for path, text in found.items()}

    async def undo_all(self) -> None:
        if not self._pending and not self._written:
            return
        undos = self._pending[::-1]
        files = {undo.subject: undo.value for undo in undos if undo.kind == "file"}
        failed = await self._restore_files(files) if files else set()
        for undo in undos:
            if undo.kind == "nvidia":
                root = await self.root()
                reset = root and root.wrap(
                    f"nvidia-smi -i {undo.subject} -rgc >/dev/null && echo done"
                )
                if not reset or "done" not in await self._lease.guarded(f"{reset}; true"):
                    failed.add(undo.subject)
            elif undo.kind == "screen":
                await self._lease.guarded("input keyevent KEYCODE_WAKEUP; true")
            elif undo.kind == "forward":
                await self._transport.remove_forwards(int(undo.subject))
        left = [undo for undo in self._pending if undo.subject in failed]
        if left:
            self._report.note(
                "error",
                f"could not restore {', '.join(sorted(failed))}. The next run tries again; "
                f"if root is missing, {how_to_get_root(self._profile)}",
            )
        record = f"{self._lease.folder}/undo"
        await self._lease.guarded(
            f"umask 0; rm -f {record}; " + "".join(f"echo {encode(u)} >>{record}; " for u in left)
        )
        self._pending, self._written = left, False
        if Undo("adb_root") in undos and isinstance(self._transport, AdbTransport):
            await self._switch_adbd(as_root=False)
            self._root, self._looked_for_root = None, False

    async def _restore_files(self, files: Mapping[str, str]) -> set[str]:
        # Twice, because a minimum cannot be written above the maximum of the moment.
        root = await self.root()
        found = await self.write(root, [*files.items()] * 2) if root else await self.read(files)
        return {
            path for path, value in files.items() if current_value(found.get(path, "")) != value
        }
