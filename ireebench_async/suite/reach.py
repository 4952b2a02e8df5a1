"""Which devices a suite's models are for."""

from collections.abc import Sequence

from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.matrix import Matrix
from ireebench_async.device.selection import matches
from ireebench_async.suite.suite import Suite


def _is_named(matrix: Matrix, device: Device) -> bool:
    names = (device.name, device.pool or "")
    is_matched = any(matches(name, pattern) for pattern in matrix.devices for name in names)
    return is_matched or not matrix.devices


def is_for(matrix: Matrix, device: Device) -> bool:
    is_tagged = bool(set(matrix.tags) & set(device.tags))
    return _is_named(matrix, device) and (is_tagged or not matrix.tags)


def _why_for_none(matrix: Matrix, devices: Sequence[Device]) -> str:
    named = [device for device in devices if _is_named(matrix, device)]
    if named:
        hint = suggest(matrix.tags[0], {tag for device in named for tag in device.tags})
        problem = f"no device has the tag '{matrix.tags[0]}'. {hint}"
    else:
        pattern = next(iter(matrix.devices), "*")
        names = {name for device in devices for name in (device.name, device.pool) if name}
        problem = f"no device matches '{pattern}'. {suggest(pattern.strip('*?'), names)}"
    return problem.rstrip(". ")


def _reach(matrix: Matrix) -> tuple[tuple[str, ...], ...]:
    return matrix.devices, matrix.tags


def unplaced_models(suite: Suite, devices: Sequence[Device]) -> dict[str, str]:
    """Why, by name, for each model that is for none of these devices."""
    # A large suite has few different choices of devices.
    matrices = {_reach(entry.matrix): entry.matrix for entry in suite.entries}
    reasons = {
        reach: _why_for_none(matrix, devices)
        for reach, matrix in matrices.items()
        if not any(is_for(matrix, device) for device in devices)
    }
    placed = {entry.model.name for entry in suite.entries if _reach(entry.matrix) not in reasons}
    unplaced = [entry for entry in suite.entries if entry.model.name not in placed]
    return {entry.model.name: reasons[_reach(entry.matrix)] for entry in unplaced}


def models_left_out(
    suite: Suite, chosen: Sequence[Device], others: Sequence[Device]
) -> tuple[str, ...]:
    """Those that are only for devices which the user did not choose. Refuses a run of no case."""
    unplaced = unplaced_models(suite, chosen)
    for_no_device_at_all = unplaced_models(suite, [*chosen, *others])
    names = {entry.model.name for entry in suite.entries}
    if names and names == unplaced.keys():
        first = next(iter(unplaced))
        why = for_no_device_at_all.get(first, "it is for devices that were not chosen")
        ending = "" if why.endswith("?") else "."
        raise UsageError(f"there is no case to run. {first}: {why}{ending}")
    return tuple(name for name in unplaced if name not in for_no_device_at_all)
