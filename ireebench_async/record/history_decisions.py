"""What people have decided about alerts, with what it takes to undo each decision."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec import Struct

from ireebench_async.core.errors import Conflict
from ireebench_async.record.history_database import Database

# Only a night reopens: when it finds that what was said to be fixed is not.
Kind = Literal["acknowledge", "accept", "noise", "fixed", "note", "reopen"]


class Remark(Struct, frozen=True):
    person: str
    note: str = ""
    link: str = ""


class Decision(Struct, frozen=True):
    id: int
    time: float
    person: str
    kind: Kind
    note: str
    link: str
    is_undone: bool


class _Effects(Struct):
    """What was before, and what is after."""

    states: dict[int, tuple[str, str]]  # by alert
    accepted: dict[int, tuple[float, float]]  # by series
    let_stand: list[tuple[int, int]]  # points, by series and run


@dataclass
class _Snapshot:
    states: dict[int, str] = field(default_factory=dict)
    accepted: dict[int, float] = field(default_factory=dict)
    not_standing: set[tuple[int, int]] = field(default_factory=set)

    def effects_until(self, later: "_Snapshot") -> _Effects:
        states = {key: (old, later.states[key]) for key, old in self.states.items()}
        accepted = {key: (old, later.accepted[key]) for key, old in self.accepted.items()}
        return _Effects(
            {key: pair for key, pair in states.items() if pair[0] != pair[1]},
            {key: pair for key, pair in accepted.items() if pair[0] != pair[1]},
            sorted(self.not_standing - later.not_standing),
        )


@dataclass
class Recorded:
    id: int = 0  # the decision's, once the block has ended


def _phase(state: str) -> str:
    """A night moves an open alert on by telling of it, which is no reason to refuse an undo."""
    if state in ("confirmed", "announced"):
        return "open"
    return state


class Decisions:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows
        self._writing = database.writing

    def _snapshot(self, series_ids: Collection[int]) -> _Snapshot:
        chosen = "IN (SELECT value FROM json_each(?))"
        ids = msgspec.json.encode(sorted(series_ids)).decode()
        points = f"SELECT series, run FROM points WHERE series {chosen} AND NOT standing"
        return _Snapshot(
            dict(self._rows(f"SELECT id, state FROM alerts WHERE series {chosen}", ids)),
            dict(self._rows(f"SELECT id, accepted FROM series WHERE id {chosen}", ids)),
            set(self._rows(points, ids)),
        )

    @contextmanager
    def recording(
        self, kind: Kind, remark: Remark, series_ids: Collection[int], about: Collection[int] = ()
    ) -> Iterator[Recorded]:
        """One transaction, which may change those series, their points' standing and their alerts.

        The decision belongs to the alerts that it changes, and to those that it is `about`.
        """
        recorded = Recorded()
        with self._writing():
            before = self._snapshot(series_ids)
            yield recorded
            effects = before.effects_until(self._snapshot(series_ids))
            [(recorded.id,)] = self._rows(
                """INSERT INTO decisions (time, kind, person, note, link, effects)
                VALUES (?, ?, ?, ?, ?, ?) RETURNING id""",
                time.time(),
                kind,
                *msgspec.structs.astuple(remark),
                msgspec.json.encode(effects),
            )
            for alert_id in {*about, *effects.states}:
                self._rows("INSERT INTO decided VALUES (?, ?)", alert_id, recorded.id)

    def of_alerts(self, alert_ids: Collection[int]) -> list[Decision]:
        """Oldest first."""
        rows = self._rows(
            """SELECT id, time, person, kind, note, link, is_undone FROM decisions WHERE id IN (
                SELECT decision FROM decided WHERE alert IN (SELECT value FROM json_each(?)))
            ORDER BY id""",
            msgspec.json.encode(sorted(alert_ids)).decode(),
        )
        return [msgspec.structs.replace(Decision(*row), is_undone=bool(row[-1])) for row in rows]

    def undo(self, decision_id: int) -> bool:
        """False if there is no such decision. Refuses if anything that it did has changed since."""
        with self._writing():
            query = "SELECT kind, is_undone, effects FROM decisions WHERE id = ?"
            for kind, is_undone, effects in self._rows(query, decision_id):
                if is_undone:
                    raise Conflict("that has been undone already.")
                if kind == "reopen":
                    raise Conflict("that is a night's finding, and no person's decision.")
                self._restore(msgspec.json.decode(effects, type=_Effects))
                self._rows("UPDATE decisions SET is_undone = 1 WHERE id = ?", decision_id)
                return True
        return False

    def _restore(self, effects: _Effects) -> None:
        for alert_id, (before, after) in effects.states.items():
            for (state,) in self._rows("SELECT state FROM alerts WHERE id = ?", alert_id):
                if _phase(state) != _phase(after):
                    raise Conflict(f"it cannot be undone: alert {alert_id} is {state} by now.")
            self._rows("UPDATE alerts SET state = ? WHERE id = ?", before, alert_id)
        for series_id, (earlier, later) in effects.accepted.items():
            query = "UPDATE series SET accepted = ? WHERE id = ? AND accepted = ? RETURNING 1"
            if not self._rows(query, earlier, series_id, later):
                raise Conflict("it cannot be undone: a later night has been accepted since.")
        for series_id, run in effects.let_stand:
            self._rows(
                "UPDATE points SET standing = 0 WHERE series = ? AND run = ?", series_id, run
            )
