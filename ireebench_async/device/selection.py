"""Choosing devices: those in the file, and attached phones that it does not list."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, UsageError, suggest
from ireebench_async.device.inventory import LOCAL, Inventory
from ireebench_async.support.tasks import gather
from ireebench_async.transport.base import CONNECT_TIMEOUT
from ireebench_async.transport.connections import Connections


@dataclass(frozen=True)
class Choice:
    everything: bool = False
    patterns: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()

    def includes(self, device: Device) -> bool:
        named = any(fits(device, pattern) for pattern in self.patterns) or set(self.tags) & set(
            device.tags
        )
        return bool(named) or not (self.patterns or self.tags)


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def fits(device: Device, pattern: str) -> bool:
    return matches(device.name, pattern) or pattern in (device.serial, device.pool)


def workstations(inventory: Inventory) -> tuple[Device, ...]:
    return tuple(device for device in inventory.devices if device.transport == "ssh")


async def unlisted_phones(inventory: Inventory, warn: Callable[[str], None]) -> list[Device]:
    """Phones on this machine's adb server, and behind each workstation that is open to discovery."""
    in_use = {device.via for device in inventory.devices}
    places: list[str | None] = [None]
    for host in workstations(inventory):
        if host.discover or (host.discover is None and (host.gateway or host.name in in_use)):
            places.append(host.name)
    only = os.environ.get("ANDROID_SERIAL")

    async with Connections(workstations(inventory)) as connections:

        async def look(via: str | None) -> list[Device]:
            problem = "its adb server does not answer"
            with anyio.move_on_after(CONNECT_TIMEOUT + 2):
                try:
                    attached = await connections.adb_server(via).attached()
                    return [inventory.unlisted_phone(phone.serial, via) for phone in attached]
                except DeviceError as error:
                    problem = str(error)
            warn(f"not looking for phones on {via or 'this machine'}: {problem}")
            return []

        found = [phone for phones in await gather(look, places) for phone in phones]
    listed = {device.address for device in inventory.devices}
    names = {device.name for device in inventory.devices}
    return [
        phone
        for phone in found
        if phone.address not in listed
        and phone.name not in names
        and only in (None, "", phone.serial)
    ]


async def choose_devices(
    inventory: Inventory, choice: Choice, warn: Callable[[str], None]
) -> list[Device]:
    devices = [device for device in inventory.devices if not device.gateway]
    narrowed = bool(choice.patterns or choice.tags)
    if not narrowed and not choice.everything and (serial := os.environ.get("ANDROID_SERIAL")):
        listed = [device for device in devices if device.serial == serial]
        return listed[:1] or [inventory.unlisted_phone(serial, None)]

    def unmatched() -> list[str]:
        return [
            pattern
            for pattern in choice.patterns
            if not any(fits(each, pattern) for each in devices)
        ]

    if "local" in unmatched():
        devices.append(LOCAL)
    if choice.everything or unmatched():
        devices += await unlisted_phones(inventory, warn)
    for pattern in unmatched():
        if any(device.gateway and matches(device.name, pattern) for device in inventory.devices):
            raise UsageError(
                f"--device {pattern}: {inventory.path} marks it as a gateway, which is not measured."
            )
        hint = suggest(pattern, (device.name for device in devices))
        raise UsageError(
            f"--device {pattern}: no such device in {inventory.path}, and none attached. {hint}"
        )
    tags = {tag for device in devices for tag in device.tags}
    for tag in choice.tags:
        if tag not in tags:
            raise UsageError(
                f"--tag {tag}: no device in {inventory.path} has it. {suggest(tag, tags)}"
            )
    return [device for device in devices if choice.includes(device)] or [LOCAL]
