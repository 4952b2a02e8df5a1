"""An old config's cases through the ordinary sweep, and the old result file from any run."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import orjson
from msgspec.structs import replace

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_DRIVERS, GpuNeed, Group
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, UsageError
from ireebench_async.core.events import Emit, Event, Probed, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.text import file_name
from ireebench_async.legacy.config import OldCase
from ireebench_async.legacy.results import old_results
from ireebench_async.legacy.translate import Options, architectures, place, to_case
from ireebench_async.record.journal import read_state
from ireebench_async.record.request import REQUEST, Request, read_request
from ireebench_async.record.run_folder import RunFolder, is_running
from ireebench_async.suite.plans import Planner
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct, pack_traces
from ireebench_async.workflow.inspect_devices import Inspection, inspect_devices
from ireebench_async.workflow.requests import Fleet
from ireebench_async.workflow.sweeper import sweep_here

_CASES = "legacy.json"


@dataclass(frozen=True)
class OldPlan:
    cases: list[OldCase]
    options: Options

    async def planner(self, workshop: Workshop) -> Planner:
        translated = [(await to_case(workshop, old, self.options), old) for old in self.cases]

        def plan_for(device: Device, profile: Profile | None) -> list[Group]:
            return [Group((place(case, old, profile, self.options),)) for case, old in translated]

        on_gpus = any(old.driver not in CPU_DRIVERS for old in self.cases)
        return Planner(plan_for, GpuNeed.NAMED if on_gpus else GpuNeed.NONE)


@dataclass(frozen=True)
class OldFiles:
    """Where the old scripts put things, and what they leave behind."""

    tmp_dir: Path
    name: str  # of our own folder in it, which is all that is ever removed
    output: Path | None
    capture_tarball: Path | None
    device_info: dict[str, str]  # what the user says of the device, for the result file
    resume: bool
    keep: bool


@dataclass(frozen=True)
class OldRun:
    outcome: Outcome
    summary: str


def head_commit() -> str | None:
    """Of the git checkout that we are in."""
    if not shutil.which("git"):
        return None
    command = ["git", "rev-parse", "--verify", "-q", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _plain(name: str | None) -> str:
    return re.sub(r"[\W_]", "", (name or "").lower())


def _answers_to(inspection: Inspection, target: str) -> bool:
    device = inspection.device
    model = inspection.profile.model if inspection.profile else None
    return _plain(target) in map(_plain, (model, device.name, device.pool, *device.tags))


def of_kind(fleet: Fleet, *, android: bool) -> Fleet:
    devices = tuple(device for device in fleet.devices if (device.transport == "adb") == android)
    if not devices and android:
        raise DeviceError("no phone is attached or chosen. See `ireebench devices`")
    if not devices:
        raise DeviceError("no Linux host is chosen")
    return Fleet(devices, fleet.workstations)


def the_attached_phone(fleet: Fleet) -> Fleet:
    """As adb itself chooses."""
    serial = os.environ.get("ANDROID_SERIAL")
    phones = tuple(device for device in fleet.devices if not serial or device.serial == serial)
    if len(phones) > 1:
        raise UsageError(
            "there are several phones. Choose one with --device or ANDROID_SERIAL, "
            "or share the work with --all-devices."
        )
    return Fleet(phones, fleet.workstations)


async def those_that_fit(fleet: Fleet, target: str, emit: Emit) -> Fleet:
    """Those whose model, name, pool or tag is the config's device. If none is, all of them."""
    if len(fleet.devices) == 1:
        return fleet
    inspections = await inspect_devices(fleet.devices, fleet.workstations, emit)
    fitting = [inspection for inspection in inspections if _answers_to(inspection, target)]
    if fitting:
        return Fleet(tuple(inspection.device for inspection in fitting), fleet.workstations)
    models = {inspection.profile.model for inspection in inspections if inspection.profile}
    if len(models) > 1:
        raise UsageError(
            f"the devices are of different models, and none is a '{target}'. "
            "Choose with --device, or tag some with that name."
        )
    return fleet


def _open_folder(path: Path, request: Request, *, resume: bool) -> RunFolder:
    if is_running(path):
        raise UsageError(f"{path}: another run is using it. Choose another --tmp_dir.")
    if not (path / REQUEST).exists():
        return RunFolder.create(path, request)
    if not resume:
        shutil.rmtree(path)
        return RunFolder.create(path, request)
    # Unlike our own --resume, the old scripts go on with today's flags.
    earlier = read_request(path)
    request = replace(request, id=earlier.id, created=earlier.created)
    write_atomically(path / REQUEST, to_json(request, indent=True))
    return RunFolder.resume(path)


def _warn_of_other_architectures(folder: RunFolder, plan: OldPlan, event: Event) -> None:
    if not isinstance(event, Probed) or plan.options.compatible_only:
        return
    wanted = {old.architecture for old in plan.cases}
    for name in sorted(wanted - architectures(event.profile, plan.options.cpu_uarch)):
        warning = f"some cases are for {name}, which this device may not be"
        Reporter(folder.emit, event.device).note("warning", warning)


async def run_old_cases(
    request: Request, plan: OldPlan, files: OldFiles, front_end: FrontEnd
) -> OldRun:
    commit_dir = files.tmp_dir.absolute() / file_name(request.settings.commit or "")
    folder = _open_folder(commit_dir / file_name(files.name), request, resume=files.resume)
    described = {old.name: old.info | {"device_info": files.device_info} for old in plan.cases}
    write_atomically(folder.path / _CASES, to_json(described))
    folder.listeners.append(partial(_warn_of_other_architectures, folder, plan))
    outcome = await conduct(folder, front_end, partial(sweep_here, plan=plan, retry_failures=True))
    if files.output:
        write_atomically(files.output, old_results_of(folder.path)[0])
    if files.capture_tarball:
        # The old tarball held each trace under its absolute path.
        members = {
            f"{commit_dir}/captures/{result.case}.tracy".lstrip("/"): folder.path / result.trace
            for result in outcome.results
            if result.trace
        }
        pack_traces(files.capture_tarball, members)
    if outcome.status or files.keep or files.resume:
        return OldRun(outcome, outcome.summary())
    shutil.rmtree(folder.path)
    return OldRun(outcome, outcome.summary(where=files.output or "in the history"))


def old_results_of(folder: Path) -> tuple[bytes, int]:
    """The file's content, and how many timings it cannot hold."""
    state = read_state(folder)
    request = read_request(folder)
    results = state.results
    described = {}
    if (folder / _CASES).exists():
        described = orjson.loads((folder / _CASES).read_bytes())
        # A run that was continued with other filters also holds cases that are no longer wanted.
        results = [result for result in results if result.case in described]
    endings = {entry.model.name: entry.model.ending for entry in request.suite.entries}
    commit = request.settings.commit or "unknown"
    document, left_out = old_results(results, state.profiles, commit, described, endings)
    return to_json(document), left_out
