"""A line is one case on one device over time. It joins the series that the case has had there."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Literal, NamedTuple

from ireebench_async.core.device import slot_of
from ireebench_async.core.result import LATENCY, Identity, Interval
from ireebench_async.metrics.table import STUDY_OF
from ireebench_async.record.history_database import Database
from ireebench_async.record.history_runs import Run


class Line(NamedTuple):
    id: int  # that of its first series of latency
    device: str
    case: str
    pool: str | None

    @property
    def place(self) -> str:
        """Twins take turns, so they are shown as one."""
        return self.pool or self.device


class Dot(NamedTuple):
    """One run's result on a line."""

    time: float
    run: int
    commit: str | None
    series: int
    status: Literal["ok", "failed", "skipped"]
    cause: str | None
    median: float | None
    low: float | None
    high: float | None


class Outline(Interval, frozen=True, gc=False):
    """One metric of a result, and little else. A run may have 100,000."""

    samples: int | None
    status: Literal["ok", "failed", "skipped"]
    device: str
    case: str
    pool: str | None
    own_conditions: str  # that its study adds


# A result is its latency's point, which a failure has too. Without a number, the median is 0.
_OUTLINES = f"""SELECT coalesce(median, 0), low, high, coalesce(samples, iif(low = high, 1, NULL)),
        status, device, name, pool, ''
    FROM series CROSS JOIN points ON series = series.id AND run = ? WHERE metric = '{LATENCY}'"""
_VALUES = """SELECT device, name, median, low, high, samples, conditions
    FROM series CROSS JOIN points ON series = series.id AND run = ? WHERE metric = ?"""


@lru_cache(maxsize=1024)
def _beyond(conditions: str, shared: str) -> str:
    return str(sorted(json.loads(conditions).items() - json.loads(shared).items()))


class Lines:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows

    def _where(self, condition: str, *values: object) -> list[Line]:
        query = f"""SELECT min(id), device, name, max(pool) FROM series
            WHERE watched AND metric = '{LATENCY}' AND {condition} GROUP BY device, name"""
        return list(map(Line._make, self._rows(query, *values)))

    def all(self) -> list[Line]:
        return self._where("1")

    def of_case(self, case: str) -> list[Line]:
        return self._where("name = ?", case)

    def of_series(self, series_id: int) -> Line | None:
        own = "(device, name) = (SELECT device, name FROM series WHERE id = ?)"
        return next(iter(self._where(own, series_id)), None)

    def twins(self, pool: str, case: str) -> list[str]:
        """The devices of the pool that have the case."""
        return [line.device for line in self.of_case(case) if line.pool == pool]

    def metrics(self) -> set[str]:
        return {name for (name,) in self._rows("SELECT DISTINCT metric FROM series WHERE watched")}

    def recent(self, devices: Sequence[str], case: str, metric: str, count: int) -> list[Dot]:
        """Of a device or of twins, oldest first. A failure is one too, whatever the metric."""
        dots: dict[int, Dot] = {}
        for device in devices:
            rows = self._rows(
                """SELECT time, run, label, series, status, cause, median, low, high
                FROM series CROSS JOIN points ON series = series.id CROSS JOIN runs ON runs.id = run
                WHERE device = ?1 AND series.name = ?2 AND watched
                    AND metric IN (?3, ?4) AND (metric = ?3 OR status != 'ok')
                ORDER BY time DESC LIMIT ?5""",
                *(device, case, metric, LATENCY, count),
            )
            dots |= {row[1]: Dot._make(row) for row in rows}
        return sorted(dots.values(), key=lambda dot: dot.time)[-count:]

    def outlines(self, runs: Sequence[Run], metric: str) -> dict[Identity, Outline]:
        """What `Runs.measured` gives, for far less."""
        found = {}
        for run in sorted(runs, key=lambda run: run.time):
            own: Iterable[Outline] = starmap(Outline, self._rows(_OUTLINES, run.id))
            if metric != LATENCY:
                own = self._with_metric(own, run, metric)
            for each in own:
                if each.status != "skipped":
                    found[slot_of(each.device, each.pool), each.case] = each
        return found

    def _with_metric(self, results: Iterable[Outline], run: Run, metric: str) -> Iterator[Outline]:
        values = {row[:2]: row[2:] for row in self._rows(_VALUES, run.id, metric)}
        shared = {}
        if metric in STUDY_OF:
            shared = {row[:2]: row[-1] for row in self._rows(_VALUES, run.id, LATENCY)}
        for each in results:
            place = (each.device, each.case)
            median, low, high, samples, conditions = values.get(place, (0, 0, 0, None, "{}"))
            own = _beyond(conditions, shared.get(place, conditions))
            yield Outline(median, low, high, samples, each.status, *place, each.pool, own)

    def statuses(self, run: int) -> Counter[str]:
        query = """SELECT status, count(*) FROM series CROSS JOIN points
            ON series = series.id AND run = ? WHERE metric = ? GROUP BY status"""
        return Counter(dict(self._rows(query, run, LATENCY)))

    def version(self) -> str:
        """It changes when a run, an alert or a decision does."""
        [parts] = self._rows(
            """SELECT (SELECT count(*) || '-' || total(time) FROM runs),
                (SELECT count(*) || '-' || total(is_undone) FROM decisions),
                (SELECT count(*) || '-' || total(id * unicode(state)) FROM alerts)"""
        )
        return "-".join(parts)
