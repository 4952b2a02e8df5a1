"""The history: every result of every run, in series. All SQL is here and in its schema."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.case import Recipe
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY, Interval, Result
from ireebench_async.record import history_schema

# These measure other bytes on purpose, so their results are kept but are no part of any trend.
_EXPERIMENTS = ("ab", "bisect", "replay", "kernel")
_LOCK_WAIT_SECONDS = 120


class Series(Struct, frozen=True):
    """One metric of one case on one device, under one set of conditions."""

    id: int
    device: str
    case: str
    conditions: str  # as JSON
    accepted: float  # the time of the point that was last accepted as the baseline
    metric: str


class Point(Struct, frozen=True):
    run: int
    time: float
    label: str | None
    median: float
    fingerprint: str | None
    software: str  # as JSON
    confirmed: float | None  # the ratio, if a nightly's A/B confirmed a slowdown here


class StoredStep(Struct, frozen=True):
    run: int  # the first at the new level
    ratio: float
    before: float
    note: str | None


class Change(Struct, frozen=True):
    """A step, as `history changes` lists it."""

    device: str
    case: str
    commit: str | None  # of the first run at the new level
    ratio: float
    before_ns: float  # in the unit of its metric
    time: float
    note: str | None  # what else changed on the device just then
    accepted: bool
    metric: str


class ExpectedFailure(Struct, frozen=True):
    """Its device and its case are patterns."""

    device: str
    case: str
    note: str


@dataclass(frozen=True)
class RunRecord:
    name: str
    time: float
    command: str
    label: str | None
    source: str
    results: Iterable[Result]
    confirmed: dict[tuple[str, str], float]  # ratios, by device and case
    metric: str = LATENCY  # that was judged


def default_path() -> Path:
    if chosen := os.environ.get("IREEBENCH_HISTORY"):
        return Path(chosen).expanduser()
    return platformdirs.user_data_path("ireebench") / "history.db"


def _as_json(mapping: dict[str, str]) -> str:
    return msgspec.json.encode(mapping, order="sorted").decode()


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._database.execute(query, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction."""
        # Taking the lock at once makes writers queue, where upgrading a reader's could deadlock.
        self._rows("BEGIN IMMEDIATE")
        with self._database:
            yield

    # Runs

    def add(self, run: RunRecord) -> int:
        """Replaces what an earlier call stored for the same run. Returns the number of results."""
        count = 0
        with self.writing():
            run_id = self._begin_run(run)
            for result in run.results:
                self._add_result(run, run_id, result)
                count += 1
        return count

    def _begin_run(self, run: RunRecord) -> int:
        [(run_id,)] = self._rows(
            """INSERT INTO runs (name, time, label, source, command) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET time = excluded.time, label = excluded.label,
                source = excluded.source, command = excluded.command
            RETURNING id""",
            run.name,
            run.time,
            run.label,
            run.source,
            run.command,
        )
        self._rows(
            "UPDATE series SET analysed = 0 WHERE id IN (SELECT series FROM points WHERE run = ?)",
            run_id,
        )
        self._rows("DELETE FROM points WHERE run = ?", run_id)
        return int(run_id)

    def _series_for(self, run: RunRecord, result: Result, metric: str) -> int:
        """Made if it is new, and marked for its steps to be found again."""
        is_watched = run.command not in _EXPERIMENTS
        conditions = result.conditions
        if not is_watched:
            conditions = conditions | {"command": run.command}
        [(series_id,)] = self._rows(
            """INSERT INTO series (device, name, conditions, watched, metric) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (device, name, conditions, metric) DO UPDATE SET analysed = 0
            RETURNING id""",
            result.device,
            result.case,
            _as_json(conditions),
            is_watched,
            metric,
        )
        return int(series_id)

    def _add_result(self, run: RunRecord, run_id: int, result: Result) -> None:
        # A result without a number is a point too, so that a failed night is not a missing one.
        intervals: dict[str, Interval | None] = {LATENCY: None, **result.intervals}
        software = _as_json(result.software)
        confirmed = run.confirmed.get((result.device, result.case))
        for metric, interval in intervals.items():
            numbers = msgspec.structs.astuple(interval) if interval else (None, None, None)
            self._rows(
                "INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                self._series_for(run, result, metric),
                run_id,
                result.status,
                *numbers,
                result.fingerprint,
                software,
                confirmed if metric == run.metric else None,
            )
        if result.recipe:
            recipe = msgspec.json.encode(result.recipe)
            self._rows("INSERT OR IGNORE INTO recipes VALUES (?, ?)", result.fingerprint, recipe)

    # Series

    def _series_where(self, condition: str, *values: object) -> list[Series]:
        columns = "id, device, name, conditions, accepted, metric"
        rows = self._rows(f"SELECT {columns} FROM series WHERE {condition}", *values)
        return [Series(*row) for row in rows]

    def series_of(self, result: Result, metric: str = LATENCY) -> Series | None:
        matching = self._series_where(
            "device = ? AND name = ? AND conditions = ? AND metric = ?",
            result.device,
            result.case,
            _as_json(result.conditions),
            metric,
        )
        return next(iter(matching), None)

    def watched_series(self, metric: str = LATENCY) -> list[Series]:
        return self._series_where("watched AND metric = ? ORDER BY device, name", metric)

    def unanalysed_series(self, metric: str) -> list[Series]:
        return self._series_where("watched AND metric = ? AND NOT analysed", metric)

    def points(self, series_id: int) -> list[Point]:
        """Those with a number, oldest first."""
        rows = self._rows(
            """SELECT run, time, label, median, fingerprint, software, confirmed
            FROM points JOIN runs ON runs.id = run
            WHERE series = ? AND median > 0 ORDER BY time, run""",
            series_id,
        )
        return [Point(*row) for row in rows]

    def accept(self, series_id: int, time: float) -> None:
        self._rows("UPDATE series SET accepted = ? WHERE id = ?", time, series_id)

    # Steps

    def replace_steps(self, series_id: int, steps: Iterable[StoredStep]) -> None:
        self._rows("DELETE FROM steps WHERE series = ?", series_id)
        for step in steps:
            fields = msgspec.structs.astuple(step)
            self._rows("INSERT INTO steps VALUES (?, ?, ?, ?, ?)", series_id, *fields)
        self._rows("UPDATE series SET analysed = 1 WHERE id = ?", series_id)

    def changes(self, metric: str) -> list[Change]:
        rows = self._rows(
            """SELECT device, series.name, label, ratio, before, time, note,
                time <= accepted, metric
            FROM steps JOIN series ON series.id = series JOIN runs ON runs.id = run
            WHERE metric = ?""",
            metric,
        )
        changes = [Change(*row) for row in rows]
        # SQLite gives a truth value as a number.
        return [replace(change, accepted=bool(change.accepted)) for change in changes]

    # Recipes

    def recipe(self, fingerprint: str | None) -> Recipe | None:
        for (recipe,) in self._rows(
            "SELECT recipe FROM recipes WHERE fingerprint = ?", fingerprint
        ):
            return msgspec.json.decode(recipe, type=Recipe)
        return None

    def recent_recipes(self, since: float, last_of_each_series: int) -> Iterator[Recipe]:
        rows = self._database.execute(
            """SELECT recipe FROM recipes WHERE fingerprint IN (
                SELECT fingerprint FROM (
                    SELECT fingerprint, time, watched,
                        row_number() OVER (PARTITION BY series ORDER BY time DESC) AS age
                    FROM points JOIN runs ON runs.id = run JOIN series ON series.id = series)
                WHERE time >= ? OR (watched AND age <= ?))""",
            (since, last_of_each_series),
        )
        return (msgspec.json.decode(recipe, type=Recipe) for (recipe,) in rows)

    # Expected failures

    def expected_failures(self) -> list[ExpectedFailure]:
        rows = self._rows("SELECT device, name, note FROM expected_failures ORDER BY 1, 2")
        return [ExpectedFailure(*row) for row in rows]

    def expect_failure(self, rule: ExpectedFailure) -> None:
        fields = msgspec.structs.astuple(rule)
        self._rows("INSERT OR REPLACE INTO expected_failures VALUES (?, ?, ?)", *fields)

    def expect_success(self, device: str, case: str) -> bool:
        """Whether there was such a rule to remove."""
        query = "DELETE FROM expected_failures WHERE device = ? AND name = ? RETURNING 1"
        return bool(self._rows(query, device, case))


@contextmanager
def open_history(path: Path | None) -> Iterator[History]:
    path = path or default_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"{path}: cannot open the history there: {error}.") from None
    with closing(database):
        try:
            history = History(database)
            if not history_schema.is_current(database):
                with history.writing():
                    history_schema.migrate(database, path)
            yield history
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise  # our own mistakes, and no fault of the file's
        except sqlite3.DatabaseError as error:
            raise UsageError(
                f"{path}: {error}. `ireebench history import` rebuilds a history from run folders."
            ) from None
