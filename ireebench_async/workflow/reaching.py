"""A request for bytes that have run before, on the devices that ran them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import listed
from ireebench_async.device.inventory import load_inventory
from ireebench_async.device.selection import workstations
from ireebench_async.record.request import Request, check_has_secrets, read_request
from ireebench_async.suite.suite import Suite

_HOW_IT_MEASURED = ("repetitions", "min_time", "timeout", "pin_cpu", "pin_gpu", "sustain")


def measuring_as(folders: Sequence[Path], asked: Settings) -> Settings:
    """With the clocks and the lengths of the last of those runs, which its numbers depend on."""
    if not folders:
        return asked
    earlier = read_request(folders[-1]).settings
    kept = {name: getattr(earlier, name) for name in _HOW_IT_MEASURED}
    if asked.cooldown is None:
        kept["cooldown"] = earlier.cooldown
    return replace(asked, **kept)


def stored_request(
    command: str,
    folders: Sequence[Path],
    names: set[str],
    devices_file: Path | None,
    settings: Settings,
) -> Request:
    """For stored bytes. The devices are reached as they were then, unless a file knows better."""
    devices: dict[str, Device] = {}
    hosts: dict[str, Device] = {}
    for folder in folders:
        earlier = read_request(folder)
        devices |= _by_name(earlier.devices)
        hosts |= _by_name(earlier.workstations)
    if devices_file or not names <= devices.keys():
        inventory = load_inventory(devices_file)
        devices |= _by_name(inventory.devices)
        hosts |= _by_name(workstations(inventory))
    if absent := sorted(names - devices.keys()):
        raise UsageError(f"nothing says how to reach {listed(absent)}. Give --devices-file.")
    chosen = tuple(devices[name] for name in sorted(names))
    in_use = tuple(host for host in hosts.values() if any(host.name == each.via for each in chosen))
    if folders:
        check_has_secrets(folders[-1], (chosen, in_use))
    return Request(
        command=command,
        settings=settings,
        suite=Suite(entries=()),
        devices=chosen,
        workstations=in_use,
    )


def _by_name(devices: Sequence[Device]) -> Mapping[str, Device]:
    return {device.name: device for device in devices}
