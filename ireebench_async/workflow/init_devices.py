"""Writing or extending `devices.toml`, keeping everything that its author wrote."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import tomlkit

from ireebench_async.core.device import Device
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.hardware import Cpu, Profile
from ireebench_async.core.text import plural
from ireebench_async.device.inventory import DEFAULT_FILE, DEVICES_FORMAT, parse_inventory
from ireebench_async.device.selection import unlisted_phones, workstations
from ireebench_async.support.files import read_text, write_atomically
from ireebench_async.workflow.inspect_devices import Inspection, inspect_devices

_NEW_FILE = f'format = {DEVICES_FORMAT}\n\n[devices.local]\ntransport = "local"\n'
_HOST_AND_PORT = re.compile(r"(?P<host>[^:]+):(?P<port>\d+)")


async def extend_devices_file(
    path: Path | None, hosts: list[str], gateways: list[str], emit: Emit, *, pool: bool
) -> str:
    """Adds these ssh machines, and every phone that is not listed yet. `pool` also pools twins.

    Returns what was done, in a sentence.
    """
    draft = _Draft(path or DEFAULT_FILE)
    _add_ssh_machines(draft, hosts, gateways)
    await _add_phones(draft, emit, pool=pool)
    if not draft.is_changed:
        return f"{draft.path} already lists everything that was found."
    draft.save()
    if not draft.added:
        return f"Wrote {draft.path}, and found no new device to add."
    names = ", ".join(draft.added)
    return f"Wrote {draft.path} with {plural(len(draft.added), 'new device')}: {names}."


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-") or "device"


class _Draft:
    """The file's text. It is parsed again after each edit, so a bad file is never saved."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.added: list[str] = []
        self._original: str | None = None
        if path.exists():
            self._original = read_text(path)
            self._become(self._original)
        else:
            self._become(_NEW_FILE)

    @property
    def is_changed(self) -> bool:
        return self._text != self._original

    def add(self, stem: str, fields: dict[str, object]) -> str:
        """Returns the new device's name. Fields without a value are left out."""
        name = self._free_name(stem)
        body = tomlkit.dumps({key: value for key, value in fields.items() if value})
        # Appended as text, so that no comment of the user's ends up under another table.
        self._become(f"{self._text.rstrip()}\n\n[devices.{name}]\n{body}".lstrip())
        self.added.append(name)
        return name

    def set_pool(self, name: str, pool: str) -> None:
        document = tomlkit.parse(self._text)
        document["devices"][name]["pool"] = pool
        self._become(tomlkit.dumps(document))

    def save(self) -> None:
        text = self._text
        if self._original and b"\r\n" in self.path.read_bytes():
            text = text.replace("\n", "\r\n")
        write_atomically(self.path, text)

    def _free_name(self, stem: str) -> str:
        taken = {device.name for device in self.inventory.devices}
        name = stem
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}-{number}"
        return name

    def _become(self, text: str) -> None:
        self.inventory = parse_inventory(self.path, text)
        self._text = text


@dataclass(frozen=True)
class _SshAddress:
    user: str
    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From [USER@]HOST[:PORT]."""
        user, _, machine = text.rpartition("@")
        if match := _HOST_AND_PORT.fullmatch(machine):
            return cls(user, match["host"], int(match["port"]))
        return cls(user, machine)

    @property
    def device_name(self) -> str:
        if self.host[:1].isalpha():
            return _slug(self.host.partition(".")[0])
        return _slug(f"host-{self.host}")

    def is_of(self, device: Device) -> bool:
        return device.host == self.host and self.port in (None, device.port)


def _add_ssh_machines(draft: _Draft, hosts: list[str], gateways: list[str]) -> None:
    for text in dict.fromkeys([*hosts, *gateways]):
        address = _SshAddress.parse(text)
        if any(address.is_of(device) for device in draft.inventory.devices):
            continue
        fields: dict[str, object] = {
            "transport": "ssh",
            "host": address.host,
            "user": address.user,
            "port": address.port,
            # Both look for phones on the machine, but a gateway is not measured itself.
            "discover": text in gateways and text in hosts,
            "gateway": text in gateways and text not in hosts,
        }
        draft.add(address.device_name, fields)


class _Twins:
    """Phones of one model with the same CPU, which can share a pool."""

    def __init__(self, phones: Iterable[Inspection]) -> None:
        self._counts: Counter[tuple[str, Cpu]] = Counter()
        self._pools: dict[tuple[str, Cpu], str] = {}
        for phone in phones:
            if not phone.profile:
                continue
            kind = (phone.profile.model, phone.profile.cpu)
            self._counts[kind] += 1
            if phone.device.pool:
                self._pools[kind] = phone.device.pool

    def pool_for(self, profile: Profile) -> str | None:
        """The pool that its twins are in, or a new one. None for a phone without a twin."""
        kind = (profile.model, profile.cpu)
        if self._counts[kind] < 2:
            return None
        if kind not in self._pools:
            name = _slug(profile.model)
            if name in self._pools.values():
                name = f"{name}-{len(self._pools) + 1}"
            self._pools[kind] = name
        return self._pools[kind]


async def _add_phones(draft: _Draft, emit: Emit, *, pool: bool) -> None:
    warn = partial(Reporter(emit).note, "warning")
    new = await unlisted_phones(draft.inventory, warn)
    listed = []
    if pool:  # they may be twins of the new ones, or of one another
        listed = [device for device in draft.inventory.devices if device.transport == "adb"]
    phones = await inspect_devices([*listed, *new], workstations(draft.inventory), emit)
    twins = _Twins(phones)
    for phone in phones:
        device = phone.device
        if not phone.profile:
            warn(f"{device.serial} is left out: {phone.state}")
            continue
        name = device.name
        if device in new:
            stem = _slug(phone.profile.model)
            name = draft.add(stem, {"transport": "adb", "serial": device.serial, "via": device.via})
        if not pool or device.pool:
            continue
        if twins_pool := twins.pool_for(phone.profile):
            draft.set_pool(name, twins_pool)
