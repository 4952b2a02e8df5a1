"""The history's changes and series, as tables."""

import time
from collections.abc import Iterable

from ireebench_async.core.text import latency
from ireebench_async.record.history import Change, Point
from ireebench_async.views.table import table


def _minute(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _change_row(change: Change) -> list[str]:
    notes = [change.note] if change.note else []
    if change.accepted:
        notes.append("accepted")
    return [
        f"{change.ratio - 1:+.1%}",
        change.device,
        change.case,
        latency(change.before_ns),
        change.commit or "",
        _minute(change.time),
        "; ".join(notes),
    ]


def changes_table(changes: Iterable[Change]) -> str:
    header = ["change", "device", "case", "was", "commit", "when", "notes"]
    return table(header, map(_change_row, changes), right=["change", "was"])


def points_table(noted_points: Iterable[tuple[Point, str | None]]) -> str:
    rows = (
        [_minute(point.time), point.label or "", latency(point.median), note or ""]
        for point, note in noted_points
    )
    return table(["when", "commit", "latency", "notes"], rows, right=["latency"], indent="  ")
