"""The history: every result of every run, in series. All SQL is in the `history*` files."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import platformdirs
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.case import Recipe
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.metrics.table import conditions_of
from ireebench_async.record import history_schema
from ireebench_async.record.history_adding import PointWriter, as_json
from ireebench_async.record.history_adding import RunRecord as RunRecord
from ireebench_async.record.history_alerts import CLOSED, IS_NIGHT, Alerts
from ireebench_async.record.history_database import Database, open_database
from ireebench_async.record.history_decisions import Decisions
from ireebench_async.record.history_jobs import Jobs
from ireebench_async.record.history_lines import Lines
from ireebench_async.record.history_runs import Runs


class Series(Struct, frozen=True):
    """One metric of one case on one device, under one set of conditions."""

    id: int
    device: str
    case: str
    conditions: str  # as JSON
    accepted: float  # the time of the point that was last accepted as the baseline
    metric: str
    pool: str | None


class Point(Struct, frozen=True):
    run: int
    time: float
    label: str | None
    median: float
    fingerprint: str | None
    software: str  # as JSON
    confirmed: float | None  # the ratio, if a night's A/B confirmed a step here, up or down
    series: int = 0
    low: float = 0.0
    high: float = 0.0
    is_night: bool = True
    standing: bool = True  # it is part of the baseline: a night that was judged, or accepted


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
    confirmed: bool = False  # by A/B
    fixed_at: str | None = None


class ExpectedFailure(Struct, frozen=True):
    """Its device and its case are patterns."""

    device: str
    case: str
    note: str


def default_path() -> Path:
    if chosen := os.environ.get("IREEBENCH_HISTORY"):
        return Path(chosen).expanduser()
    return platformdirs.user_data_path("ireebench") / "history.db"


class History:
    def __init__(self, database: Database, path: Path) -> None:
        # For a command that is to find this history.
        self.flags = [] if path == default_path() else ["--history", str(path.absolute())]
        self._database = database
        self._rows = database.rows
        self.writing = database.writing
        self.alerts = Alerts(database)
        self.decisions = Decisions(database)
        self.jobs = Jobs(database)
        self.lines = Lines(database)
        self.runs = Runs(database)

    # Runs

    def add(self, run: RunRecord) -> int:
        """A run that is there already loses no number. Returns the number of results."""
        with self.writing():
            run_id = self._begin_run(run)
            return PointWriter(self._database, run, run_id).add_all()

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
        self._rows("DELETE FROM points WHERE run = ? AND median IS NULL", run_id)
        return int(run_id)

    # Series

    def _series_where(self, condition: str, *values: object) -> list[Series]:
        columns = "id, device, name, conditions, accepted, metric, pool"
        rows = self._rows(f"SELECT {columns} FROM series WHERE {condition}", *values)
        return [Series(*row) for row in rows]

    def series(self, series_id: int) -> Series:
        (series,) = self._series_where("id = ?", series_id)
        return series

    def series_of(self, result: Result, metric: str = LATENCY) -> Series | None:
        matching = self._series_where(
            "device = ? AND name = ? AND conditions = ? AND metric = ?",
            result.device,
            result.case,
            as_json(conditions_of(result, metric)),
            metric,
        )
        return next(iter(matching), None)

    def latest_conditions(self, device: str, case: str, *, before: int) -> dict[str, str]:
        """Of the case's last timing before that run. Empty if it has none."""
        rows = self._rows(
            """SELECT conditions FROM series JOIN points ON series = series.id
                JOIN runs ON runs.id = run
            WHERE device = ? AND series.name = ? AND metric = ? AND watched AND median > 0
                AND time < (SELECT time FROM runs WHERE id = ?)
            ORDER BY time DESC LIMIT 1""",
            device,
            case,
            LATENCY,
            before,
        )
        return dict(msgspec.json.decode(rows[0][0])) if rows else {}

    def with_twins(self, series: Series) -> list[Series]:
        """Any twin may get a pool's case, so their series are judged as one."""
        if not series.pool:
            return [series]
        return self._series_where(
            "pool = ? AND name = ? AND conditions = ? AND metric = ?",
            series.pool,
            series.case,
            series.conditions,
            series.metric,
        )

    def watched_series(self, metric: str = LATENCY) -> list[Series]:
        return self._series_where("watched AND metric = ? ORDER BY device, name", metric)

    def unanalysed_series(self, metric: str) -> list[Series]:
        return self._series_where("watched AND metric = ? AND NOT analysed", metric)

    def points(self, series_id: int) -> list[Point]:
        """Those with a number, oldest first."""
        rows = self._rows(
            f"""SELECT run, time, label, median, fingerprint, software, confirmed,
                series, low, high, {IS_NIGHT}, standing
            FROM points JOIN runs ON runs.id = run
            WHERE series = ? AND median > 0 ORDER BY time, run""",
            series_id,
        )
        return [Point(*row) for row in rows]

    def provenances(self, series_id: int) -> dict[int, Provenance]:
        """By run. The first release kept none."""
        query = "SELECT run, json FROM points JOIN provenances ON id = provenance WHERE series = ?"
        rows = self._rows(query, series_id)
        return {run: msgspec.json.decode(text, type=Provenance) for run, text in rows}

    def run_number(self, name: str) -> int:
        [(number,)] = self._rows("SELECT id FROM runs WHERE name = ?", name)
        return int(number)

    def let_stand(self, point: Point) -> None:
        query = "UPDATE points SET standing = 1 WHERE series = ? AND run = ?"
        self._rows(query, point.series, point.run)

    def confirm_step(self, point: Point, ratio: float) -> None:
        query = "UPDATE points SET confirmed = ? WHERE series = ? AND run = ?"
        self._rows(query, ratio, point.series, point.run)
        self._rows("UPDATE series SET analysed = 0 WHERE id = ?", point.series)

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
            """SELECT device, series.name, label, steps.ratio, steps.before, time, note,
                time <= accepted OR (steps.series, steps.run) IN (
                    SELECT series, run FROM alerts WHERE state = 'noise'),
                metric, confirmed IS NOT NULL, (
                    SELECT coalesce(fixing.label, fixing.name)
                    FROM alerts JOIN runs fixing ON fixing.id = fixing_run
                    WHERE alerts.series = steps.series AND alerts.run = steps.run)
            FROM steps JOIN points USING (series, run)
                JOIN series ON series.id = steps.series JOIN runs ON runs.id = steps.run
            WHERE metric = ?""",
            metric,
        )
        changes = [Change(*row) for row in rows]
        # SQLite gives a truth value as a number.
        return [
            replace(change, accepted=bool(change.accepted), confirmed=bool(change.confirmed))
            for change in changes
        ]

    # Recipes

    def recipe(self, fingerprint: str | None) -> Recipe | None:
        for (recipe,) in self._rows(
            "SELECT recipe FROM recipes WHERE fingerprint = ?", fingerprint
        ):
            return msgspec.json.decode(recipe, type=Recipe)
        return None

    def needed_recipes(self, since: float, last_of_each_series: int) -> Iterator[Recipe]:
        """Those of recent points, of each baseline, and of the builds that open alerts go by."""
        rows = self._rows(
            f"""SELECT recipe FROM recipes WHERE fingerprint IN (
                SELECT fingerprint FROM (
                    SELECT fingerprint, time, watched, row_number() OVER (
                        PARTITION BY series, standing ORDER BY time DESC) AS age
                    FROM points JOIN runs ON runs.id = run JOIN series ON series.id = series)
                WHERE time >= ? OR (watched AND age <= ?)
                UNION SELECT baseline FROM alerts WHERE state NOT IN {CLOSED})""",
            since,
            last_of_each_series,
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
def open_history(
    path: Path | None,
    say: Callable[[str], None] = lambda _: None,
    keep_waiting: Callable[[], None] = lambda: None,
) -> Iterator[History]:
    """The last two are as for `Database`."""
    path = path or default_path()
    with open_database(path, say, keep_waiting) as database:
        history_schema.bring_up_to_date(database, path)
        yield History(database, path)
