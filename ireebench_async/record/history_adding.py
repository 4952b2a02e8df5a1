"""Writing a run's results into the history, many to a statement."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice

import msgspec

from ireebench_async.core.result import LATENCY, Interval, Result
from ireebench_async.metrics.table import conditions_of, sample_count
from ireebench_async.record.history_database import Database
from ireebench_async.record.history_runs import EXPERIMENTS

_BATCH = 500
# A series is made if it is new, and marked for its steps to be found again.
_SERIES = """INSERT INTO series (device, name, conditions, metric, watched, pool)
    VALUES (?, ?, ?, ?, ?, ?)
    ON CONFLICT (device, name, conditions, metric)
    DO UPDATE SET analysed = 0, pool = excluded.pool"""
# The same number keeps its verdict. A new one needs a new verdict.
_POINT = """INSERT INTO points VALUES (
        (SELECT id FROM series WHERE device = ? AND name = ? AND conditions = ? AND metric = ?),
        ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (series, run) DO UPDATE SET status = excluded.status,
        median = excluded.median, low = excluded.low, high = excluded.high,
        fingerprint = excluded.fingerprint, software = excluded.software,
        confirmed = excluded.confirmed, standing = excluded.standing,
        provenance = excluded.provenance, samples = excluded.samples,
        cause = NULL, error = NULL
    WHERE excluded.median IS NOT NULL AND excluded.median IS NOT median"""
_RECIPE = "INSERT OR IGNORE INTO recipes VALUES (?, ?)"


@dataclass(frozen=True)
class RunRecord:
    name: str
    time: float
    command: str
    label: str | None
    source: str
    results: Iterable[Result]
    # The rest is for a night that is imported. The first two are by device, case and metric.
    confirmed: dict[tuple[str, str, str], float]  # ratios
    undecided: Collection[tuple[str, str, str]] = ()
    was_judged: bool = False


def as_json(mapping: dict[str, str]) -> str:
    return msgspec.json.encode(mapping, order="sorted").decode()


class PointWriter:
    """Use it inside a transaction."""

    def __init__(self, database: Database, run: RunRecord, run_id: int) -> None:
        self._database = database
        self._run = run
        self._run_id = run_id
        self._is_watched = run.command not in EXPERIMENTS
        self._provenances: dict[bytes, int] = {}
        self._fingerprints: set[str | None] = set()
        self._rows: dict[str, list[tuple[object, ...]]] = {_SERIES: [], _POINT: [], _RECIPE: []}

    def add_all(self) -> int:
        """Returns the number of results."""
        count = 0
        results = iter(self._run.results)
        while batch := list(islice(results, _BATCH)):
            for result in batch:
                self._add(result)
            for statement, rows in self._rows.items():
                self._database.for_each(statement, rows)
                rows.clear()
            count += len(batch)
        return count

    def _provenance_number(self, result: Result) -> int | None:
        """Many points share one."""
        if not result.built_with:
            return None
        text = msgspec.json.encode(result.provenance)
        if text not in self._provenances:
            [(self._provenances[text],)] = self._database.rows(
                """INSERT INTO provenances (json) VALUES (?)
                ON CONFLICT (json) DO UPDATE SET id = id RETURNING id""",
                text,
            )
        return self._provenances[text]

    def _conditions(self, result: Result, metric: str) -> str:
        conditions = conditions_of(result, metric)
        if not self._is_watched:
            conditions = conditions | {"command": self._run.command}
        return as_json(conditions)

    def _add(self, result: Result) -> None:
        run = self._run
        # A result without a number is a point too, so that a failed night is not a missing one.
        intervals: dict[str, Interval | None] = {LATENCY: None, **result.intervals}
        software = as_json(result.software)
        provenance = self._provenance_number(result)
        usual_conditions = self._conditions(result, LATENCY)
        for metric, interval in intervals.items():
            numbers = msgspec.structs.astuple(interval) if interval else (None, None, None)
            key = (result.device, result.case, metric)
            conditions = self._conditions(result, metric) if result.studies else usual_conditions
            series = (result.device, result.case, conditions, metric)
            self._rows[_SERIES].append((*series, self._is_watched, result.pool))
            self._rows[_POINT].append(
                (
                    *series,
                    self._run_id,
                    result.status,
                    *numbers,
                    result.fingerprint,
                    software,
                    run.confirmed.get(key),
                    run.was_judged and key not in run.undecided,
                    provenance,
                    sample_count(result, metric),
                    result.cause,
                    result.error,
                )
            )
        if result.recipe and result.fingerprint not in self._fingerprints:
            self._fingerprints.add(result.fingerprint)
            self._rows[_RECIPE].append((result.fingerprint, msgspec.json.encode(result.recipe)))
