"""The history database: every result of every run, in series. It can be rebuilt from the run folders."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs
from msgspec import Struct

from ireebench_async.core.case import Recipe
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import Result

_APPLICATION_ID = 0x49524542
# Entry N takes the schema from version N to N + 1. Released entries never change.
MIGRATIONS = (
    """
    CREATE TABLE runs (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, time REAL NOT NULL, label TEXT, source TEXT);
    CREATE TABLE series (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL, name TEXT NOT NULL, conditions TEXT NOT NULL,
        watched INTEGER NOT NULL, analysed INTEGER NOT NULL DEFAULT 0, accepted REAL NOT NULL DEFAULT 0,
        UNIQUE (device, name, conditions));
    CREATE TABLE points (
        series INTEGER NOT NULL, run INTEGER NOT NULL, status TEXT NOT NULL, median REAL, low REAL, high REAL,
        fingerprint TEXT, software TEXT NOT NULL, confirmed REAL, PRIMARY KEY (series, run)) WITHOUT ROWID;
    CREATE INDEX points_by_run ON points (run);
    CREATE TABLE recipes (fingerprint TEXT PRIMARY KEY, recipe BLOB NOT NULL);
    CREATE TABLE steps (
        series INTEGER NOT NULL, run INTEGER NOT NULL, ratio REAL NOT NULL, before REAL NOT NULL, note TEXT,
        PRIMARY KEY (series, run)) WITHOUT ROWID;
    CREATE TABLE expected_failures (device TEXT NOT NULL, name TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (device, name))
    """,
)
# These measure other bytes on purpose, so their results are kept but are no part of any trend.
_EXPERIMENTS = ("ab", "bisect", "replay", "kernel")


class Point(Struct, frozen=True):
    run: int
    time: float
    label: str | None
    median: float
    fingerprint: str | None
    software: str
    confirmed: float | None  # the ratio, if a nightly's A/B confirmed a slowdown here


@dataclass(frozen=True)
class RunRecord:
    name: str
    time: float
    command: str
    label: str | None
    source: str
    results: Iterable[Result]
    confirmed: dict[tuple[str, str], float]


def default_path() -> Path:
    chosen = os.environ.get("IREEBENCH_HISTORY")
    return (
        Path(chosen).expanduser()
        if chosen
        else platformdirs.user_data_path("ireebench") / "history.db"
    )


def _text(mapping: dict[str, str]) -> str:
    return msgspec.json.encode(mapping, order="sorted").decode()


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.db = database

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.db.execute(
            "BEGIN IMMEDIATE"
        )  # takes the lock now, so that writers queue and never deadlock
        with self.db:
            yield

    def add(self, run: RunRecord) -> int:
        """Replaces what an earlier call stored for the same run. Returns the number of results."""
        db, watched, rows = self.db, run.command not in _EXPERIMENTS, []
        with self.writing():
            (run_id,) = db.execute(
                "INSERT INTO runs (name, time, label, source) VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE "
                "SET time = excluded.time, label = excluded.label, source = excluded.source RETURNING id",
                (run.name, run.time, run.label, run.source),
            ).fetchall()[0]
            db.execute(
                "UPDATE series SET analysed = 0 WHERE id IN (SELECT series FROM points WHERE run = ?)",
                (run_id,),
            )
            db.execute("DELETE FROM points WHERE run = ?", (run_id,))
            for result in run.results:
                conditions = _text(
                    result.conditions | ({} if watched else {"command": run.command})
                )
                (series,) = db.execute(
                    "INSERT INTO series (device, name, conditions, watched) VALUES (?, ?, ?, ?) "
                    "ON CONFLICT (device, name, conditions) DO UPDATE SET analysed = 0 RETURNING id",
                    (result.device, result.case, conditions, watched),
                ).fetchall()[0]
                times = (
                    msgspec.structs.astuple(result.latency_ns) if result.latency_ns else (None,) * 3
                )
                confirmed = run.confirmed.get((result.device, result.case))
                rows.append(
                    (
                        series,
                        run_id,
                        result.status,
                        *times,
                        result.fingerprint,
                        _text(result.software),
                        confirmed,
                    )
                )
                if result.recipe:
                    db.execute(
                        "INSERT OR IGNORE INTO recipes VALUES (?, ?)",
                        (result.fingerprint, msgspec.json.encode(result.recipe)),
                    )
            db.executemany("INSERT OR REPLACE INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return len(rows)

    def series_of(self, result: Result) -> tuple[int, float] | None:
        """Its series, and the time up to which that has been accepted."""
        query = "SELECT id, accepted FROM series WHERE device = ? AND name = ? AND conditions = ?"
        found: tuple[int, float] | None = self.db.execute(
            query, (result.device, result.case, _text(result.conditions))
        ).fetchone()
        return found

    def points(self, series: int) -> list[Point]:
        """Those with a timing, oldest first."""
        query = (
            "SELECT run, time, label, median, fingerprint, software, confirmed FROM points JOIN runs ON runs.id = run "
            "WHERE series = ? AND median > 0 ORDER BY time, run"
        )
        return [Point(*row) for row in self.db.execute(query, (series,))]

    def recipe(self, fingerprint: str | None) -> Recipe | None:
        row = self.db.execute(
            "SELECT recipe FROM recipes WHERE fingerprint = ?", (fingerprint,)
        ).fetchone()
        return msgspec.json.decode(row[0], type=Recipe) if row else None

    def expected_failures(self) -> list[tuple[str, str, str]]:
        return self.db.execute(
            "SELECT device, name, note FROM expected_failures ORDER BY 1, 2"
        ).fetchall()

    def _migrate(self, path: Path) -> None:
        def version() -> int:
            return int(self.db.execute("PRAGMA user_version").fetchone()[0])

        if (
            version() == len(MIGRATIONS)
            and self.db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
        ):
            return
        with self.writing():
            is_ours = self.db.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
            if not is_ours and self.db.execute("SELECT 1 FROM sqlite_master").fetchone():
                raise UsageError(
                    f"{path}: another program's database. Choose another --history file."
                )
            if version() > len(MIGRATIONS):
                raise UsageError(
                    f"{path}: has schema {version()}, and this ireebench reads up to {len(MIGRATIONS)}. Upgrade it."
                )
            for statement in ";".join(MIGRATIONS[version() :]).split(";"):
                self.db.execute(statement)
            self.db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
            self.db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


@contextmanager
def open_history(path: Path | None) -> Iterator[History]:
    path = path or default_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=120, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"{path}: cannot open the history there: {error}.") from None
    try:
        history = History(database)
        history._migrate(path)
        yield history
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError):
            raise
        raise UsageError(
            f"{path}: {error}. `ireebench history import` rebuilds a history from run folders."
        ) from None
    finally:
        database.close()
