"""The history's tables, and bringing an older file up to them."""

import sqlite3
from pathlib import Path

from ireebench_async.core.errors import NewerFormat, UsageError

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
    # A run from before has no command. SQLite cannot change a constraint, so `series` is copied.
    """
    ALTER TABLE runs ADD COLUMN command TEXT;
    CREATE TABLE series_by_metric (
        id INTEGER PRIMARY KEY, device TEXT NOT NULL, name TEXT NOT NULL, conditions TEXT NOT NULL,
        watched INTEGER NOT NULL, analysed INTEGER NOT NULL DEFAULT 0,
        accepted REAL NOT NULL DEFAULT 0, metric TEXT NOT NULL,
        UNIQUE (device, name, conditions, metric));
    INSERT INTO series_by_metric SELECT *, 'latency_ns' FROM series;
    DROP TABLE series;
    ALTER TABLE series_by_metric RENAME TO series
    """,
)


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _is_ours(database: sqlite3.Connection) -> bool:
    return bool(database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID)


def is_current(database: sqlite3.Connection) -> bool:
    return _version(database) == len(MIGRATIONS) and _is_ours(database)


def migrate(database: sqlite3.Connection, path: Path) -> None:
    """Within the caller's transaction, so that a file is migrated whole or not at all."""
    has_tables = database.execute("SELECT 1 FROM sqlite_master").fetchone()
    if has_tables and not _is_ours(database):
        raise UsageError(f"{path}: another program's database. Choose another --history file.")
    version = _version(database)
    if version > len(MIGRATIONS):
        raise NewerFormat(f"{path}: has schema", version, len(MIGRATIONS))
    for migration in MIGRATIONS[version:]:
        # Not executescript, which commits first.
        for statement in migration.split(";"):
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
    database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
