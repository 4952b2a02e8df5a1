"""What changed in the history. Steps are stored, and found again only for series that have new points."""

import math
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from ireebench_async.device.selection import matches
from ireebench_async.record.history import History, Point

_BATCH = 500


class Change(Struct, frozen=True):
    device: str
    case: str
    commit: str | None  # of the first run at the new level
    ratio: float
    before_ns: float
    time: float
    note: str | None  # what else changed on the device just then
    accepted: bool


def software_change(before: Point, after: Point) -> str | None:
    old, new = (msgspec.json.decode(point.software) for point in (before, after))
    return (
        "; ".join(
            f"{key}: {old[key]} -> {new[key]}" for key in new if old.get(key, new[key]) != new[key]
        )
        or None
    )


def analyse(history: History) -> None:
    stale = [
        row[0] for row in history.db.execute("SELECT id FROM series WHERE watched AND NOT analysed")
    ]
    for start in range(0, len(stale), _BATCH):  # in batches, so that other writers get their turn
        from ireebench_async.analysis.steps import SHORTEST_STRETCH, find_steps

        with history.writing():
            for series in stale[start : start + _BATCH]:
                points = history.points(series)
                history.db.execute("DELETE FROM steps WHERE series = ?", (series,))
                for step in find_steps([point.median for point in points]):
                    # A step's place is only known to a point or two.
                    note = software_change(points[step.index - 2], points[step.index + 1])
                    before = sorted(
                        point.median for point in points[step.index - SHORTEST_STRETCH : step.index]
                    )[1]
                    history.db.execute(
                        "INSERT INTO steps VALUES (?, ?, ?, ?, ?)",
                        (series, points[step.index].run, step.ratio, before, note),
                    )
                history.db.execute("UPDATE series SET analysed = 1 WHERE id = ?", (series,))


def is_selected(name: str, patterns: Sequence[str]) -> bool:
    """A case also answers to its model's name."""
    return not patterns or any(
        matches(name, each) or name.startswith(f"{each}/") for each in patterns
    )


def changes(
    history: History, devices: Sequence[str] = (), cases: Sequence[str] = ()
) -> list[Change]:
    """Largest first."""
    analyse(history)
    rows = history.db.execute(
        "SELECT device, series.name, label, ratio, before, time, note, time <= accepted FROM steps "
        "JOIN series ON series.id = series JOIN runs ON runs.id = run"
    )
    found = [
        msgspec.structs.replace(Change(*row), accepted=bool(row[-1]))
        for row in rows
        if is_selected(row[0], devices) and is_selected(row[1], cases)
    ]
    return sorted(found, key=lambda change: -abs(math.log(change.ratio)))


def find_series(
    history: History, devices: Sequence[str], cases: Sequence[str]
) -> list[tuple[int, str, str, str]]:
    rows = history.db.execute(
        "SELECT id, device, name, conditions FROM series WHERE watched ORDER BY device, name"
    )
    return [row for row in rows if is_selected(row[1], devices) and is_selected(row[2], cases)]


def accept(history: History, devices: Sequence[str], cases: Sequence[str]) -> int:
    """Make each series' latest result its baseline. Returns how many series that was."""
    count = 0
    with history.writing():
        for series, *_ in find_series(history, devices, cases):
            if points := history.points(series):
                history.db.execute(
                    "UPDATE series SET accepted = ? WHERE id = ?", (points[-1].time, series)
                )
                count += 1
    return count
