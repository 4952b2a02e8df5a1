"""From what a user asked for to a request: the suite, the devices, and files that must be there."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ireebench_async.artifacts.toolchain import check_build
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.settings import Settings
from ireebench_async.device.inventory import load_inventory
from ireebench_async.device.selection import Choice, choose_devices, workstations
from ireebench_async.record.request import Request
from ireebench_async.suite.iree.table import is_iree_suite
from ireebench_async.suite.reach import models_left_out
from ireebench_async.suite.suite import Suite, load_suite
from ireebench_async.support.config import Table

_ALWAYS_NEEDED = ("tools", "identity_file", "litert_tool", "onnxruntime_tool", "glibc_from")
_NEEDED_TO_TRACE = ("traced_tools", "capture_tool")


@dataclass(frozen=True)
class SuiteOptions:
    """What the user lays over whichever suites or models are loaded."""

    overrides: Table = field(default_factory=dict)
    iree_build: str | None = None
    warn: Callable[[str], None] = lambda _: None
    takes_tests: bool = True  # IREE's own. A command that would not keep to their flags takes none

    def load(self, sources: Sequence[str]) -> Suite:
        tests = next(filter(is_iree_suite, sources), None)
        if tests and not self.takes_tests:
            raise UsageError(
                f"{tests} is for run, ab, nightly, bisect and lab. Give this command a model."
            )
        build = check_build(self.iree_build) if self.iree_build else None
        return load_suite(sources, self.overrides, build, self.warn)


@dataclass(frozen=True)
class Fleet:
    devices: tuple[Device, ...]
    workstations: tuple[Device, ...] = ()  # that some of the devices are attached to
    others: tuple[Device, ...] = ()  # in the devices file, and not chosen

    def check_files(self, settings: Settings) -> None:
        """Refuse a missing file at once, and not case by case."""
        keys = list(_ALWAYS_NEEDED)
        if settings.trace:
            keys += _NEEDED_TO_TRACE
        for device in (*self.devices, *self.workstations):
            _check_paths(device, keys)


def _check_paths(device: Device, keys: Iterable[str]) -> None:
    for key in keys:
        path = getattr(device, key)
        if path and "://" not in path and not os.path.exists(path):
            raise UsageError(
                f"[devices.{device.name}]: {key}: {path} does not exist. "
                "Paths are relative to the devices file."
            )


async def choose_fleet(
    devices_file: Path | None, choice: Choice, warn: Callable[[str], None]
) -> Fleet:
    inventory = load_inventory(devices_file)
    devices = await choose_devices(inventory, choice, warn)
    in_use = {device.via for device in devices}
    hosts = tuple(host for host in workstations(inventory) if host.name in in_use)
    chosen = {device.name for device in devices}
    others = tuple(device for device in inventory.devices if device.name not in chosen)
    return Fleet(tuple(devices), hosts, others)


def new_request(
    command: str, fleet: Fleet, settings: Settings, suite: Suite | None = None
) -> Request:
    """Without a suite, the command brings a plan of its own."""
    suite = suite or Suite(entries=())
    return Request(
        command=command,
        settings=settings,
        suite=suite,
        devices=fleet.devices,
        workstations=fleet.workstations,
        left_out=models_left_out(suite, fleet.devices, fleet.others),
    )
