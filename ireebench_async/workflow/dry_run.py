"""What would run where, and why not."""

from dataclasses import dataclass

from ireebench_async.core.case import Case
from ireebench_async.core.events import Emit
from ireebench_async.record.request import Request
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.sweeper import open_workshop


@dataclass(frozen=True)
class Preview:
    """Both are by device."""

    cases: dict[str, list[Case]]
    problems: dict[str, str]  # why it could not be asked, so that its cases are a guess


async def preview(request: Request, emit: Emit) -> Preview:
    planner = await request.chosen_plan.planner(open_workshop(request.settings, emit))
    inspections = await inspect_devices(request.devices, request.workstations, emit, planner.gpus)
    cases = {}
    problems = {}
    for inspection in inspections:
        name = inspection.device.name
        groups = planner.plan(inspection.device, inspection.profile)
        cases[name] = [case for group in groups for case in group.cases]
        if not inspection.profile:
            problems[name] = inspection.state
    return Preview(cases, problems)
