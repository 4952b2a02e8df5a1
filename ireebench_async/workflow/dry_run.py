"""What would run where, and why not."""

from dataclasses import dataclass, field

from ireebench_async.core.case import Case
from ireebench_async.core.events import Emit
from ireebench_async.record.conclusion import models_run_nowhere, unmatched_patterns
from ireebench_async.record.request import Request
from ireebench_async.sweep.foresight import foresee
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.sweeper import open_workshop


@dataclass(frozen=True)
class Preview:
    """The first two are by device."""

    cases: dict[str, list[Case]]
    problems: dict[str, str]  # why it could not be asked, so that its cases are a guess
    nowhere: dict[str, str] = field(default_factory=dict)  # why, for each model that no device runs
    unmatched: list[str] = field(default_factory=list)  # patterns of --only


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
    return Preview(cases, problems, models_run_nowhere(request, skips), unmatched)
