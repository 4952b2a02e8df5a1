"""The controller's own copy of what undoes a device's pinned clocks.

The record on the device goes when someone wipes its /data/local/tmp, and the pinned values would
then pass for the original ones.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from ireebench_async.core.case import digest_of
from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.device.undo import Undo
from ireebench_async.support import controller
from ireebench_async.support.files import write_atomically


class _Record(Struct):
    format: int = 1
    undos: list[Undo] = []
    pinned: dict[str, str] = {}  # what was written to each control, by its path


class Originals:
    """Kept in memory too, so that one sweep needs no file to get over a wipe."""

    def __init__(self, device: Device, profile: Profile) -> None:
        # Another machine may take the address, and cheap phones share a serial number.
        machine = profile.properties.get("ro.serialno") or profile.boot_id
        self._path = controller.cache_root() / "originals" / digest_of(device.address, machine)
        self._record = _Record()

    def load(self) -> None:
        """Once the device is held, since another sweep may have had it until now."""
        with suppress(OSError, ValueError, msgspec.DecodeError):
            stored = msgspec.json.decode(self._path.read_bytes(), type=_Record)
            if not self._record.undos and all(undo.is_valid for undo in stored.undos):
                self._record = stored

    @property
    def are_on_file(self) -> bool:
        return self._path.is_file()

    @property
    def undos(self) -> list[Undo]:
        return self._record.undos

    @property
    def pinned(self) -> Mapping[str, str]:
        return self._record.pinned

    def keep(self, undos: Iterable[Undo], pinned: Mapping[str, str] | None = None) -> None:
        clocks = [undo for undo in undos if undo.is_of_a_clock]
        if not clocks and not self.undos and not self.are_on_file:
            return
        written = {**self.pinned, **(pinned or {})}
        subjects = {undo.subject for undo in clocks}
        still_pinned = {path: value for path, value in written.items() if path in subjects}
        self._record = _Record(undos=clocks, pinned=still_pinned)
        with suppress(OSError):  # the device has the same record
            if clocks:
                write_atomically(self._path, msgspec.json.encode(self._record))
            else:
                self._path.unlink(missing_ok=True)

    @property
    def complaint(self) -> str | None:
        """Names what is not restored, if anything."""
        if not self.undos:
            return None
        subjects = dict.fromkeys(undo.subject for undo in self.undos)
        left = [subject if subject.startswith("/") else f"GPU {subject}" for subject in subjects]
        return f"not restored: {', '.join(left)}. Run `ireebench clean` on it"
