"""An ordinary sweep, from a request to a finished run folder."""

import os
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from ireebench_async.artifacts.compiler import inspect_module
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Group, Model
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.events import (
    Compared,
    DeviceState,
    Emit,
    Event,
    Planned,
    Reporter,
    RunFinished,
    RunStarted,
)
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Comparison, Result
from ireebench_async.core.settings import Settings
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plan import needs_gpus, plan
from ireebench_async.suite.suite import Suite
from ireebench_async.support import controller
from ireebench_async.support.files import replacing
from ireebench_async.support.tasks import gather
from ireebench_async.sweep.context import Planner, Sweep
from ireebench_async.sweep.scheduler import run_sweep


@dataclass
class Outcome:
    """A sweep's state, kept up to date from its events, so that it is also right after an interruption."""

    folder: RunFolder
    failed_devices: dict[str, str] = field(default_factory=dict)
    comparisons: list[Comparison] = field(default_factory=list)
    planned: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.folder.listeners.append(self._observe)

    def _observe(self, event: Event) -> None:
        if isinstance(event, DeviceState) and event.state == "failed":
            self.failed_devices[event.device] = event.detail
        elif isinstance(event, Compared):
            self.comparisons.append(event.comparison)
        elif isinstance(event, Planned):
            self.planned.update((event.slot, key) for key in event.cases)

    @property
    def results(self) -> list[Result]:
        return list(self.folder.results.values())

    @property
    def unfinished(self) -> int:
        return len(self.planned - self.folder.results.keys())

    @property
    def is_incomplete(self) -> bool:
        """Whether a resume would find something to do."""
        return bool(self.unfinished) or any(
            result.retryable for result in self.folder.results.values()
        )

    @property
    def status(self) -> int:
        troubled = any(
            result.status == "failed" or result.trace_error
            for result in self.folder.results.values()
        )
        return int(bool(troubled or self.failed_devices or self.folder.write_error))


def check_files(devices: Iterable[Device], settings: Settings) -> None:
    """Refuse a missing file at once, and not case by case."""
    for device in devices:
        keys = ["tools", "identity_file", "litert_tool", "onnxruntime_tool", "glibc_from"]
        for key in keys + ["traced_tools", "capture_tool"] * bool(settings.trace):
            if (path := getattr(device, key)) and "://" not in path and not os.path.exists(path):
                raise UsageError(
                    f"[devices.{device.name}]: {key}: {path} does not exist. Paths are relative to the devices file."
                )


def open_workshop(settings: Settings, emit: Emit) -> Workshop:
    return Workshop(
        timeout=settings.compile_timeout, say=lambda text: Reporter(emit).note("info", text)
    )


async def ready_modules(shop: Workshop, suite: Suite) -> dict[str, ModuleInfo]:
    """What each .vmfb was compiled for. One that cannot be read fails later, as a case."""
    found = {}

    async def read(model: Model) -> None:
        try:
            found[model.source] = await inspect_module(
                shop, (await open_source(shop, model)).digest, suite.iree_build
            )
        except CaseError:
            return

    models = list(
        {
            entry.model.source: entry.model
            for entry in suite.entries
            if format_of(entry.model).is_compiled
        }.values()
    )
    for start in range(0, len(models), 16):
        await gather(read, models[start : start + 16])
    return found


def narrowed(
    groups: list[Group], device: Device, request: Request, only: frozenset[tuple[str, str]] | None
) -> list[Group]:
    if shard := request.settings.shard:
        groups = groups[shard[0] - 1 :: shard[1]]
    if only is None:
        return groups
    kept = (
        tuple(case for case in group.cases if (device.slot, case.key) in only) for group in groups
    )
    return [Group(cases) for cases in kept if cases]


async def suite_planner(shop: Workshop, request: Request) -> Planner:
    ready = await ready_modules(shop, request.suite)
    only = None if request.only is None else frozenset(request.only)

    def plan_for(device: Device, profile: Profile | None) -> list[Group]:
        return narrowed(plan(request.suite, ready, device, profile), device, request, only)

    return Planner(plan_for, *needs_gpus(request.suite, ready))


async def execute(
    outcome: Outcome, planner: Planner | None = None, *, retry_failures: bool = False
) -> None:
    """Sweep into the outcome's folder. Without a planner, the request's suite says what to run."""
    folder, request = outcome.folder, outcome.folder.request
    controller.raise_open_file_limit()
    shop = open_workshop(request.settings, folder.emit)
    with anyio.CancelScope() as scope:
        folder.on_write_error = scope.cancel
        folder.emit(
            RunStarted(request.id, tuple(device.name for device in request.devices), folder.resumed)
        )
        planner = planner or await suite_planner(shop, request)
        purpose = f"ireebench {request.command}, pid {os.getpid()}, run {request.id}"
        kept = {
            key: result
            for key, result in folder.results.items()
            if result.status == "ok" or not retry_failures
        }
        sweep = Sweep(request.settings, planner, shop, folder.emit, folder.path, purpose, kept)
        await run_sweep(sweep, request.devices, request.workstations)


def finish(outcome: Outcome, status: int) -> None:
    """Close the journal, however the sweep ended."""
    folder = outcome.folder
    folder.settle()
    folder.emit(RunFinished(status))
    if tarball := folder.request.settings.capture_tarball:
        pack_traces(
            Path(tarball),
            {
                result.trace: folder.path / result.trace
                for result in outcome.results
                if result.trace
            },
        )


def pack_traces(tarball: Path, members: dict[str, Path]) -> None:
    try:
        with (
            replacing(tarball) as partial,
            tarfile.open(partial, "w:gz", compresslevel=1) as archive,
        ):
            for name, path in members.items():
                archive.add(path, name)
    except OSError as error:
        raise UsageError(
            f"{tarball}: cannot be written: {error.strerror}. The traces are in the run's folder."
        ) from None
