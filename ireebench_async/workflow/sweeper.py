"""Filling a run's folder: the one step of a workflow that may happen here or on the queue."""

import os
from functools import partial
from typing import Protocol

import anyio

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.events import Emit, Reporter, RunStarted
from ireebench_async.core.settings import Settings
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plans import Plan
from ireebench_async.support import controller, log
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.scheduler import run_sweep


class Sweeper(Protocol):
    async def __call__(self, folder: RunFolder) -> None:
        """Measure what the folder's request asks for, and emit all that happens into it."""


def open_workshop(settings: Settings, emit: Emit) -> Workshop:
    report = Reporter(emit)
    say = partial(report.note, "info")
    return Workshop(timeout=settings.compile_timeout, say=say, warn=report.warn)


def _earlier_fingerprints(folder: RunFolder, *, only_ok: bool) -> dict[str, dict[str, str]]:
    by_slot: dict[str, dict[str, str]] = {}
    for result in folder.state.briefs:
        if result.fingerprint and (result.status == "ok" or not only_ok):
            by_slot.setdefault(result.slot, {})[result.case] = result.fingerprint
    return by_slot


async def sweep_here(
    folder: RunFolder, plan: Plan | None = None, *, retry_failures: bool = False
) -> None:
    """`plan` is for a command whose plan is of a kind that a request does not hold."""
    request = folder.request
    controller.raise_open_file_limit()
    workshop = open_workshop(request.settings, folder.emit)
    with anyio.CancelScope() as scope, log.using(folder.logs.logger):
        folder.on_write_error = scope.cancel  # what cannot be kept is not worth measuring
        names = tuple(device.name for device in request.devices)
        folder.emit(RunStarted(request.id, names, folder.resumed))
        briefs = folder.state.by_identity.briefs
        sweep = Sweep(
            request.settings,
            await (plan or request.chosen_plan).planner(workshop),
            workshop,
            folder.emit,
            folder.path,
            purpose=f"ireebench {request.command}, pid {os.getpid()}, run {request.id}",
            run_id=request.id,
            is_resumed=folder.resumed,
            earlier=_earlier_fingerprints(folder, only_ok=retry_failures),
            measured_before={identity for identity, each in briefs.items() if each.status == "ok"},
        )
        await run_sweep(sweep, request.devices, request.workstations)
