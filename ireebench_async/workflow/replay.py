"""Repeating stored results with the same bytes, flags, cores and settings."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.core.case import Group
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.result import Result
from ireebench_async.device.inventory import load_inventory
from ireebench_async.device.selection import Choice, workstations
from ireebench_async.metrics.table import STUDIES, metric_names
from ireebench_async.record.journal import read_results
from ireebench_async.record.request import Request, check_has_secrets, read_request
from ireebench_async.record.trends import is_selected
from ireebench_async.suite.plans import StoredPlan, stored_case


def stored_results(folder: Path, case: str, choice: Choice) -> list[Result]:
    """`case` may be a model's name or a pattern. `choice` is among the devices as they were."""
    devices = {device.name: device for device in read_request(folder).devices}

    def is_chosen(result: Result) -> bool:
        bare = Device(name=result.device, transport="local", pool=result.pool)
        return choice.includes(devices.get(result.device, bare))

    stored = read_results(folder)
    chosen = [result for result in stored if is_selected(result.case, [case]) and is_chosen(result)]
    if not chosen:
        hint = suggest(case, {result.case for result in stored})
        raise UsageError(f"{folder} has no case '{case}' on those devices. {hint}")
    return chosen


def _plan_for(results: Sequence[Result]) -> StoredPlan:
    groups: dict[str, list[Group]] = {}
    for result in results:
        if result.recipe:
            studied = metric_names(result.studies.keys() & STUDIES.keys())
            group = Group((replace(stored_case(result, result.recipe), metrics=studied),))
            groups.setdefault(result.device, []).append(group)
    if not groups:
        raise UsageError(f"{results[0].case} never got as far as a launch: {results[0].error}")
    return StoredPlan(groups)


def replay_request(
    folder: Path,
    results: Sequence[Result],
    *,
    devices_file: Path | None = None,
    launches: int | None = None,
    trace: bool = False,
    dispatches: bool = False,
    timeline: bool = False,
) -> Request:
    """The devices are reached as they were then, unless `devices_file` knows better."""
    earlier = read_request(folder)
    plan = _plan_for(results)
    devices = {device.name: device for device in earlier.devices}
    hosts = earlier.workstations
    if devices_file:
        inventory = load_inventory(devices_file)
        devices |= {device.name: device for device in inventory.devices}
        hosts = workstations(inventory)
    if absent := sorted(plan.groups.keys() - devices.keys()):
        raise UsageError(
            f"{folder} does not say how to reach {', '.join(absent)}. Give --devices-file."
        )
    check_has_secrets(folder, (plan.devices_among(devices.values()), hosts))
    settings = replace(
        earlier.settings,
        launches=launches or earlier.settings.launches,
        trace=("*",) if trace else (),
        dispatches=dispatches,
        timeline=timeline,
        capture_tarball=None,
        shard=None,
        budget=None,
    )
    return replace(
        earlier,
        id="",
        command="replay",
        plan=plan,
        settings=settings,
        devices=plan.devices_among(devices.values()),
        workstations=hosts,
        night=None,
        tune=None,
    )
