"""Choosing devices: those in the file, and attached phones that it does not list."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

import anyio

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, UsageError, suggest
from ireebench_async.device.inventory import DEFAULT_FILE, LOCAL, Inventory
from ireebench_async.support.tasks import gather
from ireebench_async.transport.base import CONNECT_TIMEOUT
from ireebench_async.transport.connections import Connections

Warn = Callable[[str], None]
_LOOK_TIMEOUT = CONNECT_TIMEOUT + 2
_NO_FILE = f"this folder has no {DEFAULT_FILE} (see --devices-file)"


@dataclass(frozen=True)
class Choice:
    """The devices that the user asked for."""

    everything: bool = False  # also the attached phones that the file does not list
    patterns: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()

    @property
    def is_narrowed(self) -> bool:
        return bool(self.patterns or self.tags)

    def includes(self, device: Device) -> bool:
        if not self.is_narrowed:
            return True
        is_named = any(fits(device, pattern) for pattern in self.patterns)
        return is_named or any(tag in device.tags for tag in self.tags)

    def unmatched(self, devices: list[Device]) -> list[str]:
        """The patterns that fit none of these."""
        return [
            pattern
            for pattern in self.patterns
            if not any(fits(device, pattern) for device in devices)
        ]


def matches(name: str, pattern: str) -> bool:
    # A name with brackets in it does not match itself as a pattern.
    return name == pattern or fnmatchcase(name, pattern)


def fits(device: Device, pattern: str) -> bool:
    return matches(device.name, pattern) or pattern in (device.serial, device.pool)


def workstations(inventory: Inventory) -> tuple[Device, ...]:
    return tuple(device for device in inventory.devices if device.transport == "ssh")


def _is_open_to_discovery(host: Device, inventory: Inventory) -> bool:
    if host.discover is not None:
        return host.discover
    return host.gateway or any(device.via == host.name for device in inventory.devices)


async def unlisted_phones(inventory: Inventory, warn: Warn) -> list[Device]:
    """Phones on this machine's adb server, and behind each workstation open to discovery."""
    hosts = workstations(inventory)
    vias = [None, *(host.name for host in hosts if _is_open_to_discovery(host, inventory))]
    async with Connections(hosts) as connections:
        by_server = await gather(lambda via: _phones_on(via, connections, inventory, warn), vias)
    phones = [phone for attached in by_server for phone in attached]
    serial = os.environ.get("ANDROID_SERIAL")
    if serial:
        phones = [phone for phone in phones if phone.serial == serial]
    addresses = {device.address for device in inventory.devices}
    names = {device.name for device in inventory.devices}
    return [phone for phone in phones if phone.address not in addresses and phone.name not in names]


async def _phones_on(
    via: str | None, connections: Connections, inventory: Inventory, warn: Warn
) -> list[Device]:
    problem = "its adb server does not answer"
    with anyio.move_on_after(_LOOK_TIMEOUT):
        try:
            attached = await connections.adb_server(via).attached()
            return [inventory.unlisted_phone(phone.serial, via) for phone in attached]
        except DeviceError as error:
            problem = str(error)
    warn(f"not looking for phones on {via or 'this machine'}: {problem}")
    return []


async def choose_devices(inventory: Inventory, choice: Choice, warn: Warn) -> list[Device]:
    devices = [device for device in inventory.devices if not device.gateway]
    serial = os.environ.get("ANDROID_SERIAL")
    if serial and not choice.is_narrowed and not choice.everything:
        listed = [device for device in devices if device.serial == serial]
        return listed[:1] or [inventory.unlisted_phone(serial, None)]

    if LOCAL.name in choice.unmatched(devices):
        devices.append(LOCAL)
    if choice.everything or choice.unmatched(devices):
        devices += await unlisted_phones(inventory, warn)
    _check_patterns(choice, devices, inventory)
    _check_tags(choice, devices, inventory)
    chosen = [device for device in devices if choice.includes(device)]
    if not chosen:
        raise UsageError(_no_device_at_all(inventory, choice))
    return chosen


def _no_device_at_all(inventory: Inventory, choice: Choice) -> str:
    problem = f"{inventory.path} lists no device to measure"
    if choice.everything:
        problem += ", and no phone is attached"
    return f"{problem}. Add one, or use --device local for this machine."


def _check_patterns(choice: Choice, devices: list[Device], inventory: Inventory) -> None:
    for pattern in choice.unmatched(devices):
        if any(device.gateway and matches(device.name, pattern) for device in inventory.devices):
            raise UsageError(
                f"--device {pattern}: {inventory.path} marks it as a gateway, "
                "which is not measured."
            )
        hint = suggest(pattern, (device.name for device in devices))
        if not inventory.has_file:
            raise UsageError(f"--device {pattern}: it is not attached, and {_NO_FILE}. {hint}")
        raise UsageError(
            f"--device {pattern}: no such device in {inventory.path}, and none attached. {hint}"
        )


def _check_tags(choice: Choice, devices: list[Device], inventory: Inventory) -> None:
    known = {tag for device in devices for tag in device.tags}
    for tag in choice.tags:
        if tag not in known:
            if not inventory.has_file:
                raise UsageError(f"--tag {tag}: {_NO_FILE}.")
            hint = suggest(tag, known)
            raise UsageError(f"--tag {tag}: no device in {inventory.path} has it. {hint}")
