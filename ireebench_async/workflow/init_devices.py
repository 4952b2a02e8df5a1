"""Writing or extending `devices.toml`, keeping everything that its author wrote."""

import re
from collections import Counter
from pathlib import Path

import tomlkit

from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.text import plural
from ireebench_async.device.inventory import (
    DEFAULT_FILE,
    DEVICES_FORMAT,
    Inventory,
    parse_inventory,
)
from ireebench_async.device.selection import unlisted_phones, workstations
from ireebench_async.support.files import read_text, write_atomically
from ireebench_async.workflow.inspect_devices import inspect_devices

_NEW_FILE = f'format = {DEVICES_FORMAT}\n\n[devices.local]\ntransport = "local"\n'


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-") or "device"


class _Draft:
    def __init__(self, path: Path) -> None:
        self.path, self.added = path, list[str]()
        self.text = read_text(path) if path.exists() else _NEW_FILE
        self.inventory: Inventory = parse_inventory(path, self.text)

    def add(self, stem: str, fields: dict[str, object]) -> str:
        taken = {device.name for device in self.inventory.devices}
        name = next(
            n for n in (stem, *(f"{stem}-{i}" for i in range(2, len(taken) + 3))) if n not in taken
        )
        # Appended as text, so that no comment of the user's ends up under another table.
        self._become(f"{self.text.rstrip()}\n\n[devices.{name}]\n{tomlkit.dumps(fields)}".lstrip())
        self.added.append(name)
        return name

    def set_pool(self, name: str, pool: str) -> None:
        document = tomlkit.parse(self.text)
        document["devices"][name]["pool"] = pool
        self._become(tomlkit.dumps(document))

    def _become(self, text: str) -> None:
        self.inventory, self.text = parse_inventory(self.path, text), text


async def extend_devices_file(
    path: Path | None, hosts: list[str], gateways: list[str], emit: Emit, *, pool: bool
) -> str:
    """Returns what was done, in a sentence."""
    draft, report = _Draft(path or DEFAULT_FILE), Reporter(emit)
    original = draft.text if draft.path.exists() else ""
    for address in dict.fromkeys([*hosts, *gateways]):
        user, _, host = address.rpartition("@")
        host, port = (
            found.groups() if (found := re.fullmatch(r"([^:]+):(\d+)", host)) else (host, "")
        )
        if any(
            d.host == host and (not port or d.port == int(port)) for d in draft.inventory.devices
        ):
            continue
        role = {"discover" if address in hosts else "gateway": True} if address in gateways else {}
        fields = {"transport": "ssh", "host": host, "user": user, "port": int(port or 0), **role}
        draft.add(
            _slug(host.partition(".")[0] if host[:1].isalpha() else f"host-{host}"),
            {k: v for k, v in fields.items() if v},
        )

    new = await unlisted_phones(draft.inventory, lambda text: report.note("warning", text))
    old = [device for device in draft.inventory.devices if pool and device.transport == "adb"]
    phones = await inspect_devices([*old, *new], workstations(draft.inventory), emit)
    kinds = Counter((each.profile.model, each.profile.cpu) for each in phones if each.profile)
    pools = {
        (e.profile.model, e.profile.cpu): e.device.pool
        for e in phones
        if e.profile and e.device.pool
    }
    for each in phones:
        device, profile = each.device, each.profile
        if not profile:
            report.note("warning", f"{device.serial} is left out: {each.state}")
            continue
        name = device.name
        if device in new:
            name = draft.add(
                _slug(profile.model),
                {"transport": "adb", "serial": device.serial}
                | ({"via": device.via} if device.via else {}),
            )
        if pool and not device.pool and kinds[kind := (profile.model, profile.cpu)] > 1:
            if kind not in pools:
                stem = _slug(profile.model)
                pools[kind] = f"{stem}-{len(pools) + 1}" if stem in pools.values() else stem
            draft.set_pool(name, pools[kind])
    if draft.text == original:
        return f"{draft.path} already lists everything that was found."
    uses_crlf = original and b"\r\n" in draft.path.read_bytes()
    write_atomically(draft.path, draft.text.replace("\n", "\r\n") if uses_crlf else draft.text)
    return f"Wrote {draft.path} with {plural(len(draft.added), 'new device')}: {', '.join(draft.added) or 'none'}."
