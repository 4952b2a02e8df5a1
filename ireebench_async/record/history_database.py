"""The history's SQLite file: opening it, waiting for its lock, and saying what is wrong with it."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from shlex import quote
from typing import Any

from ireebench_async.core.errors import UsageError

_LOCK_WAIT_SECONDS = 120
_QUIET_WAIT_SECONDS = 1
_POLL_SECONDS = 0.2  # no signal gets through while SQLite itself waits
_PRIMARY_CODE = 0xFF  # the part of an extended error code that names its kind


def _kind_of(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE


class Database:
    """If another process holds the lock, `say` is told once. `keep_waiting` may raise."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        say: Callable[[str], None],
        keep_waiting: Callable[[], None],
    ) -> None:
        self._connection = connection
        self._say = say
        self._keep_waiting = keep_waiting
        self._has_said = False

    def rows(self, query: str, *values: object) -> list[Any]:
        started = time.monotonic()
        while True:
            try:
                return self._connection.execute(query, values).fetchall()
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if _kind_of(error) != sqlite3.SQLITE_BUSY or waited > _LOCK_WAIT_SECONDS:
                    raise
            self._keep_waiting()
            if waited > _QUIET_WAIT_SECONDS and not self._has_said:
                self._has_said = True
                self._say("waiting for the history, which another process has locked")

    def for_each(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Only inside `writing`, which has the lock."""
        self._connection.executemany(statement, rows)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction. Inside another, it is a part of that."""
        if self._connection.in_transaction:
            yield
            return
        # Taking the lock at once makes writers queue, where upgrading a reader's could deadlock.
        self.rows("BEGIN IMMEDIATE")
        try:
            yield
            self.rows("COMMIT")
        finally:
            self._connection.rollback()


def _advice(error: sqlite3.Error, path: Path) -> str:
    kind = _kind_of(error)
    if kind in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        aside = f"mv {quote(str(path))} {quote(f'{path}.damaged')}"
        return f"Move it aside (`{aside}`); `ireebench history import runs` then builds a new one"
    if kind == sqlite3.SQLITE_BUSY:
        return f"Another process has held it for {_LOCK_WAIT_SECONDS} s"
    return "Check its disk and its permissions, or choose another --history"


@contextmanager
def open_database(
    path: Path, say: Callable[[str], None], keep_waiting: Callable[[], None]
) -> Iterator[Database]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=_POLL_SECONDS, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(f"{path}: cannot open the history there: {error}.") from None
    with closing(connection):
        try:
            yield Database(connection, say, keep_waiting)
        except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
            raise  # our own mistakes, and no fault of the file's
        except sqlite3.DatabaseError as error:
            raise UsageError(f"{path}: {error}. {_advice(error, path)}.") from None
