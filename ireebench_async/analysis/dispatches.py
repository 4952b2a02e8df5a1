"""Setting two builds' dispatches side by side."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ireebench_async.core.difference import Growth
from ireebench_async.core.result import Dispatch

# As in main$async_dispatch_12_matmul_64x64x64_f32. One dispatch more renumbers all after it.
_NUMBERED = re.compile(r".*?_(?:dispatch|encoding)_\d+(?:_(?P<kind>.+))?")
_MOST_GROWN = 3
_MOST_SHRUNK = 2
_LEAST_SHARE = 0.05  # of all the time that came or went


def kind_of(name: str) -> str:
    """Its operation, shape and types."""
    numbered = _NUMBERED.fullmatch(name)
    if not numbered:
        return name
    return numbered["kind"] or "unnamed dispatches"


def _time_by_kind(dispatches: Iterable[Dispatch]) -> dict[str, float]:
    times: defaultdict[str, float] = defaultdict(float)
    for dispatch in dispatches:
        times[kind_of(dispatch.name)] += dispatch.time_ns
    return times


def growth(before: Sequence[Dispatch], after: Sequence[Dispatch]) -> tuple[Growth, ...]:
    """Each kind in both builds, the one that grew most first. Empty unless both are known."""
    if not before or not after:
        return ()
    old = _time_by_kind(before)
    new = _time_by_kind(after)
    rows = [Growth(kind, old.get(kind, 0), new.get(kind, 0)) for kind in {**new, **old}]
    return tuple(sorted(rows, key=lambda row: row.before_ns - row.after_ns))


def explaining(rows: Sequence[Growth]) -> list[Growth]:
    """The few that grew most, those that shrank or went, and one row for all the others."""
    moved = sum(abs(row.after_ns - row.before_ns) for row in rows)
    least = moved * _LEAST_SHARE
    grown = [row for row in rows if row.after_ns - row.before_ns > least][:_MOST_GROWN]
    # What a slow dispatch has replaced is small beside it, and is still half of the story.
    shrunk = [
        row for row in reversed(rows) if row.before_ns - row.after_ns > least or not row.after_ns
    ]
    chosen = grown + shrunk[:_MOST_SHRUNK]
    others = [row for row in rows if row not in chosen]
    if not chosen or not others:
        return chosen
    if len(others) == 1:
        return chosen + others
    before = sum(row.before_ns for row in others)
    after = sum(row.after_ns for row in others)
    return [*chosen, Growth(f"{len(others)} others", before, after)]
