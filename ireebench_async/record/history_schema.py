"""The history's tables, and bringing an older file up to them."""

from contextlib import suppress
from pathlib import Path

from ireebench_async.core.errors import NewerFormat, UsageError
from ireebench_async.record.history_alerts import Alerts
from ireebench_async.record.history_database import Database
from ireebench_async.record.request import read_request
from ireebench_async.record.verdict import VERDICT

_APPLICATION_ID = 0x49524542  # "IREB"
# Entry N takes the schema from version N to N + 1. Released entries never change.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, time REAL NOT NULL,
        label TEXT, source TEXT);
    CREATE TABLE series (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL, name TEXT NOT NULL, conditions TEXT NOT NULL,
        watched INTEGER NOT NULL, analysed INTEGER NOT NULL DEFAULT 0,
        accepted REAL NOT NULL DEFAULT 0,
        UNIQUE (device, name, conditions));
    CREATE TABLE points (
        series INTEGER NOT NULL, run INTEGER NOT NULL, status TEXT NOT NULL,
        median REAL, low REAL, high REAL, fingerprint TEXT, software TEXT NOT NULL, confirmed REAL,
        PRIMARY KEY (series, run)) WITHOUT ROWID;
    CREATE INDEX points_by_run ON points (run);
    CREATE TABLE recipes (fingerprint TEXT PRIMARY KEY, recipe BLOB NOT NULL);
    CREATE TABLE steps (
        series INTEGER NOT NULL, run INTEGER NOT NULL, ratio REAL NOT NULL, before REAL NOT NULL,
        note TEXT,
        PRIMARY KEY (series, run)) WITHOUT ROWID;
    CREATE TABLE expected_failures (
        device TEXT NOT NULL, name TEXT NOT NULL, note TEXT NOT NULL, PRIMARY KEY (device, name))
    """,
    # SQLite cannot change a constraint, so `series` is copied.
    """
    ALTER TABLE runs ADD COLUMN command TEXT;
    ALTER TABLE points ADD COLUMN standing INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE points ADD COLUMN provenance INTEGER;
    CREATE TABLE provenances (id INTEGER PRIMARY KEY, json BLOB NOT NULL UNIQUE);
    CREATE TABLE alerts (
        id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL,
        series INTEGER NOT NULL, run INTEGER NOT NULL,
        ratio REAL NOT NULL, low REAL, high REAL, before REAL NOT NULL, good_run INTEGER,
        baseline TEXT, confirming_run INTEGER, fixing_run INTEGER, telling_run INTEGER,
        attempts INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX alerts_by_series ON alerts (series, run);
    CREATE TABLE series_by_metric (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL, name TEXT NOT NULL, conditions TEXT NOT NULL,
        watched INTEGER NOT NULL, analysed INTEGER NOT NULL DEFAULT 0,
        accepted REAL NOT NULL DEFAULT 0, metric TEXT NOT NULL, pool TEXT,
        UNIQUE (device, name, conditions, metric));
    INSERT INTO series_by_metric SELECT *, 'latency_ns', NULL FROM series;
    DROP TABLE series;
    ALTER TABLE series_by_metric RENAME TO series;
    CREATE INDEX series_by_pool ON series (pool, name) WHERE pool IS NOT NULL;
    UPDATE series SET analysed = 0
    """,
    """
    ALTER TABLE points ADD COLUMN samples INTEGER;
    ALTER TABLE points ADD COLUMN cause TEXT;
    ALTER TABLE points ADD COLUMN error TEXT;
    CREATE INDEX runs_by_label ON runs (label);
    CREATE INDEX series_by_name ON series (name, metric);
    CREATE TABLE decisions (
        id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, person TEXT NOT NULL,
        kind TEXT NOT NULL, note TEXT NOT NULL, link TEXT NOT NULL,
        is_undone INTEGER NOT NULL DEFAULT 0, effects BLOB NOT NULL);
    CREATE TABLE decided (
        alert INTEGER NOT NULL, decision INTEGER NOT NULL,
        PRIMARY KEY (alert, decision)) WITHOUT ROWID;
    CREATE TABLE jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, alert INTEGER, job BLOB NOT NULL)
    """,
)


def _pragma(database: Database, name: str) -> int:
    [(value,)] = database.rows(f"PRAGMA {name}")
    return int(value)


def _is_ours(database: Database) -> bool:
    return _pragma(database, "application_id") == _APPLICATION_ID


def _version(database: Database, path: Path) -> int:
    """Refuses a file that is not ours to change."""
    has_tables = database.rows("SELECT 1 FROM sqlite_master LIMIT 1")
    if has_tables and not _is_ours(database):
        raise UsageError(f"{path}: another program's database. Choose another --history file.")
    version = _pragma(database, "user_version")
    if version > len(MIGRATIONS):
        raise NewerFormat(f"{path}: has schema", version, len(MIGRATIONS))
    return version


def _tell_nights_from_other_runs(database: Database) -> None:
    """Version 1 kept no command, but the folders do. A run whose folder has gone may be a night."""
    for run, name, source in database.rows("SELECT id, name, source FROM runs"):
        folder = Path(source or "")
        with suppress(UsageError):
            request = read_request(folder)
            if request.id != name:  # the folder has been used again
                continue
            database.rows("UPDATE runs SET command = ? WHERE id = ?", request.command, run)
            if not (folder / VERDICT).exists():
                database.rows(
                    """UPDATE points SET standing = 0 WHERE run = ? AND NOT EXISTS (
                        SELECT 1 FROM series, runs
                        WHERE series.id = series AND runs.id = run AND accepted = time)""",
                    run,
                )


def bring_up_to_date(database: Database, path: Path) -> None:
    """In one transaction, so that a file is migrated whole or not at all."""
    if _pragma(database, "user_version") == len(MIGRATIONS) and _is_ours(database):
        return
    with database.writing():
        version = _version(database, path)
        for migration in MIGRATIONS[version:]:
            # Not executescript, which commits first.
            for statement in migration.split(";"):
                database.rows(statement)
        if version == 1:
            _tell_nights_from_other_runs(database)
            Alerts(database).adopt()
        database.rows(f"PRAGMA user_version = {len(MIGRATIONS)}")
        database.rows(f"PRAGMA application_id = {_APPLICATION_ID}")
