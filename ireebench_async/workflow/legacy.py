"""Running an old config's cases through the ordinary sweep, and writing the old result file from any run."""

import os
import re
import shutil
from pathlib import Path

import orjson
from msgspec.structs import replace

from ireebench_async.core.case import CPU_DRIVERS, Group
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.legacy.config import OldCase
from ireebench_async.legacy.results import old_results
from ireebench_async.legacy.translate import Options, architectures, place, to_case
from ireebench_async.record.overview import read_overview
from ireebench_async.record.request import REQUEST, Request, read_request
from ireebench_async.record.run_folder import RunFolder, is_running
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.sweep.context import Planner
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.run import Outcome, execute, open_workshop

_CASES = "legacy.json"


def the_attached_phone(devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """As adb itself chooses."""
    return tuple(
        device
        for device in devices
        if os.environ.get("ANDROID_SERIAL") in (None, "", device.serial)
    )


async def that_fit(
    devices: tuple[Device, ...], hosts: tuple[Device, ...], target: str, emit: Emit
) -> tuple[Device, ...]:
    """Those whose model, name, pool or tag is the config's device. If none is, all of them."""
    if len(devices) == 1:
        return devices

    def plain(name: str | None) -> str:
        return re.sub(r"[\W_]", "", (name or "").lower())

    found = await inspect_devices(devices, hosts, emit, gpus=False)
    fitting = tuple(
        each.device
        for each in found
        if plain(target)
        in map(
            plain,
            (
                each.profile.model if each.profile else None,
                each.device.name,
                each.device.pool,
                *each.device.tags,
            ),
        )
    )
    if not fitting and len({each.profile.model for each in found if each.profile}) > 1:
        raise UsageError(
            f"the devices are of different models, and none is a '{target}'. Choose with --device, or tag some with that name."
        )
    return fitting or devices


def open_folder(path: Path, request: Request, *, resume: bool) -> RunFolder:
    if is_running(path):
        raise UsageError(f"{path}: another run is using it. Choose another --tmp_dir.")
    if resume and (path / REQUEST).exists():
        earlier = read_request(path)
        write_atomically(
            path / REQUEST,
            to_json(replace(request, id=earlier.id, created=earlier.created), indent=True),
        )
        return RunFolder.resume(path)
    if (path / REQUEST).exists():
        shutil.rmtree(path)
    return RunFolder.create(path, request)


def note_cases(folder: Path, cases: list[OldCase], device_info: dict[str, str]) -> None:
    write_atomically(
        folder / _CASES,
        to_json({case.name: case.info | {"device_info": device_info} for case in cases}),
    )


async def run_old_cases(outcome: Outcome, olds: list[OldCase], options: Options) -> None:
    emit = outcome.folder.emit
    shop = open_workshop(outcome.folder.request.settings, emit)
    cases = [await to_case(shop, old, options) for old in olds]

    def plan(device: Device, profile: Profile | None) -> list[Group]:
        if profile and not options.compatible_only:
            for name in sorted(
                {old.architecture for old in olds} - architectures(profile, options.cpu_uarch)
            ):
                Reporter(emit, device.name).note(
                    "warning", f"some cases are for {name}, which this device may not be"
                )
        return [
            Group((place(case, old, profile, options),))
            for case, old in zip(cases, olds, strict=True)
        ]

    gpus = any(old.driver not in CPU_DRIVERS for old in olds)
    await execute(outcome, Planner(plan, gpus, gpus), retry_failures=True)


def old_results_of(folder: Path) -> tuple[bytes, int]:
    """The file's content, and how many timings it cannot hold."""
    run = read_overview(folder)
    known = orjson.loads((folder / _CASES).read_bytes()) if (folder / _CASES).exists() else None
    results = [result for result in run.results if known is None or result.case in known]
    request = read_request(folder)
    formats = {entry.model.name: entry.model.ending for entry in request.suite.entries}
    document, left_out = old_results(
        results, run.profiles, request.settings.commit or "unknown", known or {}, formats
    )
    return to_json(document), left_out


def write_old_results(folder: Path, output: Path) -> None:
    write_atomically(output, old_results_of(folder)[0])
