"""Models against devices."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from ireebench_async.core.brief import Ended
from ireebench_async.core.result import Identity
from ireebench_async.core.text import latency
from ireebench_async.views.names import short_names
from ireebench_async.views.ranking import in_order
from ireebench_async.views.troubles import NOT_RUN, SKIPPED, state_of

MEASURED = "ok"


class Cell(NamedTuple):
    text: str
    state: str  # empty where the device has no such case


class Grid(NamedTuple):
    columns: list[str]  # devices, or pools
    rows: list[tuple[str, list[Cell]]]
    common: str  # to all its cases, and left out of their names


def _cell(result: Ended, expected_failures: set[tuple[str, str]]) -> Cell:
    if result.latency_ns:
        return Cell(latency(result.latency_ns.median), MEASURED)
    if result.is_untimed:
        return Cell("passed", MEASURED)
    state = state_of(result, expected_failures)
    return Cell(state, state)


def grid_of(
    results: Collection[Ended],
    never_run: Iterable[Identity] = (),
    expected_failures: Iterable[tuple[str, str]] = (),
) -> Grid | None:
    """None for one device, whose list says as much. What no device can run is left out."""
    expected = set(expected_failures)
    never_run = list(never_run)
    slots = sorted({it.slot for it in results} | {slot for slot, _ in never_run}, key=in_order)
    if len(slots) < 2:
        return None
    cells = dict.fromkeys(never_run, Cell(NOT_RUN, NOT_RUN))
    cells |= {result.identity: _cell(result, expected) for result in results}
    fitting = {case for (_, case), cell in cells.items() if cell.state != SKIPPED}
    if not fitting:
        return None
    cases = sorted(fitting, key=in_order)
    names = short_names(cases)
    empty = Cell("", "")
    rows = [
        (names.by_key[case], [cells.get((slot, case), empty) for slot in slots]) for case in cases
    ]
    return Grid(slots, rows, names.common)
