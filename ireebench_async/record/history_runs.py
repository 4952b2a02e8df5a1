"""Runs in the history, and their results, as far as the history keeps those."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.core.case import Recipe
from ireebench_async.core.key import CaseKey
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.result import LATENCY, Identity, Interval, Result, Studied
from ireebench_async.metrics.table import STUDY_OF
from ireebench_async.record.history_database import Database
from ireebench_async.record.request import run_id_in

# These measure other bytes on purpose, so their results are kept but are no part of any trend.
EXPERIMENTS = ("ab", "bisect", "replay", "kernel", "compare")
_HASH = re.compile(r"[0-9a-f]{4,64}")


class Run(Struct, frozen=True):
    id: int
    name: str
    time: float
    commit: str | None
    source: str | None  # its folder, or the file that it was imported from
    command: str | None

    @property
    def title(self) -> str:
        return self.commit or self.name

    @property
    def is_night(self) -> bool:
        return self.command in (None, "nightly")

    @property
    def folder(self) -> Path | None:
        """If it is still there, and has not been used again."""
        if self.source and run_id_in(Path(self.source)) == self.name:
            return Path(self.source)
        return None


@dataclass
class Measured:
    """Results, with what a comparison needs to know of their intervals."""

    results: dict[Identity, Result] = field(default_factory=dict)
    samples: dict[tuple[Identity, str], int | None] = field(default_factory=dict)  # with the metric

    def add(self, result: Result, samples: dict[str, int | None]) -> None:
        """It replaces an earlier one, unless it was skipped."""
        identity = result.identity
        if result.status == "skipped" and identity in self.results:
            return
        self.results[identity] = result
        for metric, count in samples.items():
            self.samples[identity, metric] = count


class _Row(NamedTuple):
    device: str
    case: str
    run: int
    pool: str | None
    conditions: str
    metric: str
    status: Any
    median: float | None
    low: float
    high: float
    samples: int | None
    cause: str | None
    error: str | None
    fingerprint: str | None
    software: str
    provenance: bytes | None
    recipe: bytes | None


@lru_cache(maxsize=1024)
def _provenance(text: bytes | None) -> Provenance:
    return msgspec.json.decode(text or b"{}", type=Provenance)


def _with_parts_of_its_key(result: Result) -> Result:
    key = CaseKey.parse(result.case)
    if not key:
        return result
    mask, _, threads = result.conditions.get("cores", "any/1").partition("/")
    return replace(
        result,
        model=key.model,
        runtime=key.runtime,
        variant=key.variant,
        driver=key.driver,
        cores="fastest" if key.gpu is not None else key.place,
        threads=int(threads or 1),
        mask=None if mask == "any" else mask,
        shape=key.shape,
    )


def _studies(rows: Sequence[_Row], shared: dict[str, str]) -> dict[str, Studied]:
    """Only their conditions are kept."""
    studies = {}
    for row in rows:
        if study := STUDY_OF.get(row.metric):
            own = dict(msgspec.json.decode(row.conditions).items() - shared.items())
            studies[study.name] = Studied(conditions=own)
    return studies


def _result(run: Run, rows: Sequence[_Row]) -> Result:
    main = next((row for row in rows if row.metric == LATENCY), rows[0])
    metrics = {row.metric: Interval(row.median, row.low, row.high) for row in rows if row.median}
    conditions = msgspec.json.decode(main.conditions)
    provenance = _provenance(main.provenance)
    recipe = msgspec.json.decode(main.recipe, type=Recipe) if main.recipe else None
    result = Result(
        device=main.device,
        pool=main.pool,
        case=main.case,
        model=main.case,
        runtime="",
        variant="",
        driver="",
        status=main.status,
        cause=main.cause,
        error=main.error,
        latency_ns=metrics.get(LATENCY),
        metrics=metrics,
        fingerprint=main.fingerprint,
        recipe=recipe,
        flavour=conditions.get("flavour"),
        gpu=conditions.get("gpu"),
        conditions=conditions,
        software=msgspec.json.decode(main.software),
        commit=run.commit,
        finished=run.time,
        inputs=provenance.inputs,
        built_with=provenance.built_with,
        notes=provenance.notes,
        dims=provenance.dims,
        llm=provenance.llm,
        studies=_studies(rows, conditions),
    )
    return _with_parts_of_its_key(result)


def _samples(row: _Row) -> int | None:
    """An earlier release did not keep their number. An interval of no width is then of one."""
    if not row.samples and row.metric == LATENCY and row.low == row.high:
        return 1
    return row.samples


class Runs:
    def __init__(self, database: Database) -> None:
        self._rows = database.rows

    def _where(self, condition: str, *values: object) -> list[Run]:
        query = f"SELECT id, name, time, label, source, command FROM runs WHERE {condition}"
        return [Run(*row) for row in self._rows(query, *values)]

    def numbered(self, number: int | None) -> Run | None:
        return next(iter(self._where("id = ?", number)), None)

    def named(self, name: str) -> Run | None:
        return next(iter(self._where("name = ?", name)), None)

    def watched(self) -> list[Run]:
        """Oldest first."""
        runs = self._where("1 ORDER BY time, id")
        return [run for run in runs if run.command not in EXPERIMENTS]

    def of_commit(self, commit: str) -> dict[str, list[Run]]:
        """By their labels. A hash may be given shorter, or longer, than it was stored."""
        runs = [run for run in self.watched() if run.commit]
        fitting = [run for run in runs if run.commit == commit]
        if not fitting and _HASH.fullmatch(commit):
            fitting = [run for run in runs if _is_same_hash(run.commit or "", commit)]
        by_label: dict[str, list[Run]] = {}
        for run in fitting:
            by_label.setdefault(run.title, []).append(run)
        return by_label

    def _point_rows(self, condition: str, *values: object) -> Iterator[list[_Row]]:
        """Those of each device, case and run together."""
        rows = self._rows(
            f"""SELECT device, series.name, run, pool, conditions, metric, status, median,
                low, high, samples, cause, error, points.fingerprint, software,
                iif(metric = '{LATENCY}', provenances.json, NULL),
                iif(metric = '{LATENCY}', recipe, NULL)
            FROM points JOIN series ON series.id = series
                LEFT JOIN provenances ON provenances.id = provenance
                LEFT JOIN recipes ON recipes.fingerprint = points.fingerprint
            WHERE {condition} ORDER BY device, series.name, run""",
            *values,
        )
        for _, own in groupby(map(_Row._make, rows), key=lambda row: row[:3]):
            yield list(own)

    def measured(
        self, runs: Sequence[Run], only: Collection[tuple[str, str]] | None = None
    ) -> Measured:
        """Each case's latest result among these runs. `only` are devices with their cases."""
        condition = "run = ?"
        values = []
        if only is not None:
            condition += """ AND series IN (SELECT series.id FROM json_each(?) CROSS JOIN series
                ON device = json_extract(value, '$[0]') AND name = json_extract(value, '$[1]'))"""
            values.append(msgspec.json.encode(list(only)).decode())
        measured = Measured()
        for run in sorted(runs, key=lambda run: run.time):
            for rows in self._point_rows(condition, run.id, *values):
                measured.add(_result(run, rows), {row.metric: _samples(row) for row in rows})
        return measured

    def over_time(self, device: str, case: str, metric: str) -> list[tuple[Run, Result]]:
        """Oldest first, with that metric and the latency. Experiments are left out."""
        own = """series IN (
            SELECT id FROM series WHERE device = ? AND name = ? AND metric IN (?, ?) AND watched)"""
        groups = list(self._point_rows(own, device, case, metric, LATENCY))
        numbers = msgspec.json.encode([rows[0].run for rows in groups]).decode()
        runs = self._where("id IN (SELECT value FROM json_each(?)) ORDER BY id", numbers)
        results = [(run, _result(run, rows)) for run, rows in zip(runs, groups, strict=True)]
        return sorted(results, key=lambda pair: pair[0].time)

    def result(self, run: Run, case: str, device: str, pool: str | None = None) -> Result | None:
        """Of that device, or else of a twin in its pool."""
        own = "series IN (SELECT id FROM series WHERE {} = ? AND name = ?) AND run = ?"
        for column, name in (("device", device), ("pool", pool)):
            for rows in self._point_rows(own.format(column), name, case, run.id):
                return _result(run, rows)
        return None


def _is_same_hash(stored: str, typed: str) -> bool:
    return bool(_HASH.fullmatch(stored)) and (stored.startswith(typed) or typed.startswith(stored))
