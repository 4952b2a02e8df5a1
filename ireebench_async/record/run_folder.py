"""Writing a run's folder as things happen."""

import errno
import fcntl
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Self

from msgspec.structs import replace

from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import CaseFinished, Emit, Event, Problem, RunStarted
from ireebench_async.record import running
from ireebench_async.record.journal import JOURNAL, RESULTS, read_and_mend
from ireebench_async.record.logs import Logs
from ireebench_async.record.privacy import Scrubber
from ireebench_async.record.request import REQUEST, Request, read_request, write_request
from ireebench_async.support.files import replacing, to_json

RUNS = Path("runs")
_BLOCK_BYTES = 64 << 10


def is_running(folder: Path) -> bool:
    with suppress(OSError), (folder / JOURNAL).open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def check_unused(path: Path) -> None:
    if (path / REQUEST).exists() or (path / RESULTS).exists():
        raise UsageError(
            f"{path}: already holds a run. Choose another --out, "
            f"or finish it with --resume {quote(str(path))}."
        )


def _open_to_append(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)


def _append(descriptor: int, line: bytes) -> None:
    """All of the line or none of it, even on a full disk."""
    written = os.write(descriptor, line)
    if written < len(line):
        os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _lock_journal(folder: Path) -> int:
    """Its descriptor. The lock is how others tell that the sweep is alive."""
    descriptor = _open_to_append(folder / JOURNAL)
    for _ in range(20):  # `tail` holds the lock for an instant when it looks
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        time.sleep(0.01)
    os.close(descriptor)
    raise UsageError(
        f"{folder}: a sweep is still writing there. Follow it with "
        f"`ireebench tail {quote(str(folder))}`."
    )


def _end_of_last_whole_line(path: Path) -> int:
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - _BLOCK_BYTES))
            newline = file.read(end - start).rfind(b"\n")
            if newline >= 0:
                return start + newline + 1
            end = start
    return 0


def _new_folder(under: Path, stamp: str, run_id: str) -> Path:
    """Named for the time, unless another run started within the same second."""
    under.mkdir(exist_ok=True)
    try:
        (under / stamp).mkdir()
    except FileExistsError:
        return under / run_id
    return under / stamp


class RunFolder:
    """`emit` writes an event to the journal, the results and a log, then tells the listeners."""

    def __init__(self, path: Path, request: Request, *, resumed: bool) -> None:
        self.path = path
        self.request = request
        self.resumed = resumed
        self.listeners: list[Emit] = []
        self.views: list[Emit] = []  # listeners that also follow the sweeps inside this one
        self.write_error: str | None = None
        self.on_write_error: Callable[[], None] = lambda: None
        self.logs = Logs(path / "logs", request.id)
        self._journal = _lock_journal(path)
        self._scrubber = Scrubber([*request.devices, *request.workstations])
        self.state, rescued = read_and_mend(path)
        # A line that a crash cut short would spoil the next one too.
        os.ftruncate(self._journal, _end_of_last_whole_line(path / JOURNAL))
        for result in rescued:
            _append(self._journal, to_json(CaseFinished(result, device=result.device)))
        self._results = _open_to_append(path / RESULTS)
        self._results_are_stale = False
        running.announce(path)

    @classmethod
    def create(cls, path: Path | None, request: Request, under: Path = RUNS) -> Self:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        run_id = request.id or f"{stamp}-{secrets.token_hex(4)}"
        request = replace(request, id=run_id, created=time.time())
        try:
            path = path or _new_folder(under, stamp, run_id)
            check_unused(path)
            (path / "logs").mkdir(parents=True, exist_ok=True)
            write_request(path, request)
            return cls(path, request, resumed=False)
        except OSError as error:
            raise UsageError(
                f"{path or under}: cannot write the run there: {error.strerror}. "
                "Choose another --out."
            ) from None

    @classmethod
    def resume(cls, path: Path) -> Self:
        return cls(path, read_request(path), resumed=True)

    def emit(self, event: Event) -> None:
        event = self._scrubber.event(event)
        self.record(event)
        for listener in (*self.listeners, *self.views):
            listener(event)

    def record(self, event: Event) -> None:
        """Without telling the listeners."""
        replaces_a_result = (
            isinstance(event, CaseFinished) and event.result.identity in self.state.by_identity
        )
        self.state.apply(event)
        try:
            _append(self._journal, to_json(event))
            if replaces_a_result:  # appending would hold the case twice
                self._results_are_stale = True
            elif isinstance(event, CaseFinished):
                _append(self._results, to_json(event.result))
            elif isinstance(event, RunStarted) and event.resumed:
                self._rewrite_results()
            self.logs.add(event)
        except OSError as error:
            self._note_write_error(error)

    def _note_write_error(self, error: OSError) -> None:
        if not self.write_error:
            self.write_error = f"cannot write to {self.path}: {error.strerror}. Free some space"
            # Only in memory, since the journal is what cannot be written.
            self.state.apply(Problem("results not written", f"Stopped: {self.write_error}", True))
        self.on_write_error()

    def _rewrite_results(self) -> None:
        with replacing(self.path / RESULTS) as partial, partial.open("wb") as file:
            file.writelines(self.state.by_identity.lines())
        os.close(self._results)
        self._results = _open_to_append(self.path / RESULTS)

    def settle(self) -> None:
        """Bring `results.jsonl` up to date, and both files onto the disk."""
        with suppress(OSError):  # the journal has it all, and the next resume writes it again
            if self._results_are_stale:
                self._rewrite_results()
                self._results_are_stale = False
            os.fsync(self._journal)
            os.fsync(self._results)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.settle()
        self.logs.close()
        os.close(self._results)
        running.withdraw(self.path)
        os.close(self._journal)
