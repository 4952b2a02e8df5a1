"""Writing a run's folder as things happen."""

import fcntl
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TextIO

import structlog
from msgspec.structs import replace

from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import CaseFinished, Emit, Event, RunStarted
from ireebench_async.core.text import file_name
from ireebench_async.record import journal
from ireebench_async.record.describe import describe
from ireebench_async.record.request import REQUEST, Request, read_request
from ireebench_async.support.files import replacing, to_json, write_atomically

RUNS = Path("runs")
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT
_RENDER = structlog.processors.KeyValueRenderer(
    key_order=["time", "level", "case", "event"], drop_missing=True
)


def is_running(folder: Path) -> bool:
    with suppress(OSError), (folder / journal.JOURNAL).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def check_unused(path: Path) -> None:
    if any((path / name).exists() for name in (REQUEST, journal.RESULTS)):
        raise UsageError(
            f"{path}: already holds a run. Choose another --out, or finish it with --resume {path}."
        )


def _append(descriptor: int, line: bytes) -> None:
    """All of the line or none of it, even on a full disk."""
    written = os.write(descriptor, line)
    if written < len(line):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise OSError(28, os.strerror(28))


class RunFolder:
    """`emit` writes an event to the journal, `results.jsonl` and the device's log, then tells the listeners."""

    def __init__(self, path: Path, request: Request, *, resumed: bool) -> None:
        self.path, self.request, self.resumed = path, request, resumed
        self.listeners: list[Emit] = []
        self.views: list[Emit] = []  # listeners that also follow the sweeps inside this one
        self.write_error: str | None = None
        self.on_write_error: Callable[[], None] = lambda: None
        self._files: list[TextIO] = []
        self._loggers: dict[str, Any] = {}
        self._journal = os.open(path / journal.JOURNAL, _APPEND, 0o666)
        for _ in range(20):  # `tail` holds the lock for an instant when it looks
            with suppress(BlockingIOError):
                fcntl.flock(self._journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        else:
            os.close(self._journal)
            raise UsageError(
                f"{path}: a sweep is still writing there. Follow it with `ireebench tail {path}`."
            )
        self.results = journal.fold_results(journal.read_events(path))
        self._drop_torn_line()
        self._results = os.open(path / journal.RESULTS, _APPEND, 0o666)
        self._out_of_date = False

    @classmethod
    def create(cls, path: Path | None, request: Request, under: Path = RUNS) -> Self:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        request = replace(
            request, id=request.id or f"{stamp}-{secrets.token_hex(4)}", created=time.time()
        )
        try:
            if path is None:
                under.mkdir(exist_ok=True)
                try:
                    (path := under / stamp).mkdir()
                except FileExistsError:
                    path = under / request.id
            check_unused(path)
            (path / "logs").mkdir(parents=True, exist_ok=True)
            write_atomically(path / REQUEST, to_json(request, indent=True))
            return cls(path, request, resumed=False)
        except OSError as error:
            raise UsageError(
                f"{path or under}: cannot write the run there: {error.strerror}. Choose another --out."
            ) from None

    @classmethod
    def resume(cls, path: Path) -> Self:
        return cls(path, read_request(path), resumed=True)

    def _drop_torn_line(self) -> None:
        with (self.path / journal.JOURNAL).open("rb") as file:
            end = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(0, end - 65536))
                if (found := file.read(end - start).rfind(b"\n")) >= 0:
                    end = start + found + 1
                    break
                end = start
        os.ftruncate(self._journal, end)

    def emit(self, event: Event) -> None:
        replaces = isinstance(event, CaseFinished) and event.result.identity in self.results
        journal.apply(self.results, event)
        try:
            _append(self._journal, to_json(event))
            if replaces:  # appending would hold the case twice
                self._out_of_date = True
            elif isinstance(event, CaseFinished):
                _append(self._results, to_json(event.result))
            elif isinstance(event, RunStarted) and event.resumed:
                self._rewrite_results()
            self._log(event)
        except OSError as error:
            self.write_error = f"cannot write to {self.path}: {error.strerror}. Free some space, then use --resume {self.path}"
            self.on_write_error()
        for listener in (*self.listeners, *self.views):
            listener(event)

    def _log(self, event: Event) -> None:
        if not (logger := self._loggers.get(event.device)):
            name = f"{file_name(event.device)}.log" if event.device else "+sweep.log"
            (self.path / "logs").mkdir(exist_ok=True)
            self._files.append(
                (self.path / "logs" / name).open("a", encoding="utf-8", errors="replace")
            )
            logger = structlog.BoundLogger(structlog.WriteLogger(self._files[-1]), [_RENDER], {})
            logger = self._loggers[event.device] = logger.bind(
                run=self.request.id, device=event.device
            )
        level, case, text = describe(event)
        moment = datetime.fromtimestamp(event.time).isoformat(timespec="milliseconds")
        logger.msg(text, time=moment, level=level, **({"case": case} if case else {}))

    def _rewrite_results(self) -> None:
        with replacing(self.path / journal.RESULTS) as partial, partial.open("wb") as file:
            file.writelines(map(to_json, self.results.values()))
        os.close(self._results)
        self._results = os.open(self.path / journal.RESULTS, _APPEND, 0o666)

    def settle(self) -> None:
        """Bring `results.jsonl` up to date, and both files onto the disk."""
        with suppress(OSError):  # the journal has it all, and the next resume writes it again
            if self._out_of_date:
                self._rewrite_results()
                self._out_of_date = False
            os.fsync(self._journal)
            os.fsync(self._results)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.settle()
        for file in self._files:
            with suppress(OSError):
                file.close()
        os.close(self._results)
        os.close(self._journal)
