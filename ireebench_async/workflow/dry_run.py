"""What would run where, and why not."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import anyio

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.model_files import files_of
from ireebench_async.artifacts.sources import bytes_to_download, is_remote
from ireebench_async.core.case import Case
from ireebench_async.core.events import Emit
from ireebench_async.record.conclusion import models_run_nowhere, unmatched_patterns
from ireebench_async.record.request import Request
from ireebench_async.support.tasks import gather
from ireebench_async.sweep.foresight import foresee
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.sweeper import open_workshop

_QUESTIONS_AT_ONCE = 16


@dataclass(frozen=True)
class Preview:
    """The first two are by device."""

    cases: dict[str, list[Case]]
    problems: dict[str, str]  # why it could not be asked, so that its cases are a guess
    nowhere: dict[str, str] = field(default_factory=dict)  # why, for each model that no device runs
    unmatched: list[str] = field(default_factory=list)  # patterns of --only
    downloads: dict[str, int | None] = field(default_factory=dict)  # bytes, by address


async def _downloads(cache: Cache, cases: Iterable[Case]) -> dict[str, int | None]:
    """What those that would run still lack."""
    models = {
        case.model.name: case.model
        for case in cases
        if not (case.skip or case.error or case.recipe)
    }
    checksums = {model.source: model.sha256 for model in models.values()}
    addresses = sorted({it for model in models.values() for it in files_of(model) if is_remote(it)})
    limiter = anyio.Semaphore(_QUESTIONS_AT_ONCE)

    async def weigh(address: str) -> int | None:
        async with limiter:
            return await bytes_to_download(cache, address, checksums.get(address))

    sizes = zip(addresses, await gather(weigh, addresses), strict=True)
    return {address: count for address, count in sizes if count != 0}


async def preview(request: Request, emit: Emit) -> Preview:
    workshop = open_workshop(request.settings, emit)
    planner = await request.chosen_plan.planner(workshop)
    inspections = await inspect_devices(request.devices, request.workstations, emit, planner.gpus)
    cases = {}
    problems = {}
    for inspection in inspections:
        name = inspection.device.name
        groups = planner.plan(inspection.device, inspection.profile)
        groups = await foresee(workshop, groups, inspection.device, inspection.profile)
        cases[name] = [case for group in groups for case in group.cases]
        if not inspection.profile:
            problems[name] = inspection.state
    planned = [case for its_cases in cases.values() for case in its_cases]
    skips = [(case.model.name, case.skip) for case in planned]
    unmatched = unmatched_patterns(request, [(case.key, case.model.name) for case in planned])
    downloads = await _downloads(workshop.cache, planned)
    return Preview(cases, problems, models_run_nowhere(request, skips), unmatched, downloads)
