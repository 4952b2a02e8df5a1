"""What has no number, by its cause, in an order that does not depend on what happened first."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ireebench_async.core.brief import Ended
from ireebench_async.core.cause import Cause
from ireebench_async.core.result import Identity
from ireebench_async.core.text import listed, plural
from ireebench_async.views.ranking import in_order

FAILED = "failed"
EXPECTED = "expected failure"
NOT_RUN = "not run"
SKIPPED = "skipped"
_STATES = (FAILED, EXPECTED, NOT_RUN, SKIPPED)
_CAUSES = [cause.value for cause in Cause]
_LEFT_FOR_LATER = (Cause.BUDGET, Cause.BUSY, Cause.STOPPED)
_MOST_DEVICES = 6


class Trouble(NamedTuple):
    state: str
    cause: str
    why: str
    devices_by_case: dict[str, list[str]]  # a whole device's case is ""

    @property
    def places(self) -> list[str]:
        return [
            f"{case or 'everything'} on {_some(devices)}"
            for case, devices in self.devices_by_case.items()
        ]


def _some(devices: Sequence[str]) -> str:
    if len(devices) <= _MOST_DEVICES:
        return listed(devices)
    return (
        f"{', '.join(devices[:_MOST_DEVICES])} and {plural(len(devices) - _MOST_DEVICES, 'other')}"
    )


def state_of(result: Ended, expected_failures: Collection[tuple[str, str]] = ()) -> str:
    """Of one that is not ok. A skip does not apply, and what is not run still might."""
    if result.status == "failed" and (result.device, result.case) in expected_failures:
        return EXPECTED
    return state_without_number(result.status, result.cause)


def state_without_number(status: str, cause: str | None) -> str:
    if status == "failed":
        return FAILED
    if cause == Cause.EXPECTED:
        return EXPECTED
    if cause in _LEFT_FOR_LATER:
        return NOT_RUN
    return SKIPPED


def _order(key: tuple[str, str, str]) -> tuple[object, ...]:
    state, cause, why = key
    return _STATES.index(state), [*_CAUSES, cause].index(cause), cause, why


def troubles(
    results: Iterable[Ended],
    failed_devices: Mapping[str, str],
    never_run: Iterable[Identity] = (),
    expected_failures: Iterable[tuple[str, str]] = (),
) -> list[Trouble]:
    expected = set(expected_failures)
    places: defaultdict[tuple[str, str, str], list[tuple[str, str]]] = defaultdict(list)
    explained = set()
    for result in results:
        if result.status != "ok" and result.cause != Cause.SAME_BYTES:
            key = (state_of(result, expected), result.cause or "", result.error or "")
            places[key].append((result.case, result.device))
            explained.add((result.device, result.error))
    for device, why in failed_devices.items():
        if (device, why) not in explained:
            places[FAILED, Cause.DEVICE.value, why].append(("", device))
    for slot, case in never_run:
        places[NOT_RUN, "", "the run ended first"].append((case, slot))

    found = []
    for key in sorted(places, key=_order):
        by_case: dict[str, list[str]] = {}
        for case, device in sorted(places[key], key=lambda place: tuple(map(in_order, place))):
            by_case.setdefault(case, []).append(device)
        found.append(Trouble(*key, by_case))
    return found
