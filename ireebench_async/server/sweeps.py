"""Sweeps as they run, read from their journals, whichever process writes those."""

import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from ireebench_async.core import events
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Event
from ireebench_async.core.result import Identity, Reading
from ireebench_async.record import running
from ireebench_async.record.journal import JOURNAL, parse_event
from ireebench_async.record.run_folder import is_running
from ireebench_async.server.asking import Json
from ireebench_async.views.lines import lines_of

MOST_LOG_LINES = 200
_LOG_LINE_CHARACTERS = 2000
_BYTES_AT_A_TIME = 4 << 20  # a long journal is caught up with over several answers
_MOST_ENDED = 30
AT_WORK = ("running", "cooling")


class Activity(Struct):
    """Of one device in one sweep."""

    state: str = "connecting"
    detail: str = ""
    case: str = ""
    last_launch_ns: float | None = None
    reading: Reading | None = None
    read_at: float | None = None


@dataclass
class Watched:
    """Only counts are kept of its results, since a sweep may have 100,000."""

    id: str = ""
    where: str = ""  # its folder, or the queue
    started: float = 0.0
    is_running: bool = True
    ending: events.RunFinished | None = None
    devices: dict[str, Activity] = field(default_factory=dict)
    log: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=MOST_LOG_LINES))
    _planned: set[int] = field(default_factory=set)
    _ended: dict[int, str] = field(default_factory=dict)  # the status

    def observe(self, event: Event) -> None:
        self.started = self.started or event.time
        match event:
            case events.RunStarted():
                self.id = event.run
                self.ending = None
                self.devices = {name: Activity() for name in event.devices}
            case events.Planned():
                self._planned.update(_number((event.slot, case)) for case in event.cases)
            case events.CaseFinished(result=result):
                self._ended[_number(result.identity)] = result.status
            case events.RunFinished():
                self.ending = event
        if event.device:
            _update(self.devices.setdefault(event.device, Activity()), event)
        if lines := lines_of(event, "info"):
            self.log.append((lines.level, lines.text[:_LOG_LINE_CHARACTERS]))

    @property
    def state(self) -> str:
        if self.is_running:
            return "running"
        if self.ending:
            return "ended"
        return "cut off"

    def document(self, log_lines: int = MOST_LOG_LINES) -> Json:
        return {
            "id": self.id,
            "where": self.where,
            "state": self.state,
            "started": self.started,
            "status": self.ending and self.ending.status,
            "headline": self.ending and self.ending.headline,
            "ended": len(self._ended),
            "failed": list(self._ended.values()).count("failed"),
            "planned": max(len(self._planned), len(self._ended)),
            "devices": dict(self.devices),
            "log": list(self.log)[-log_lines:],
        }


def _number(identity: Identity) -> int:
    return hash(identity)


def _update(activity: Activity, event: Event) -> None:
    match event:
        case events.DeviceState():
            activity.state = event.state
            activity.detail = event.detail
            if event.state not in AT_WORK:
                activity.case = ""
                activity.last_launch_ns = None
        case events.CaseStarted():
            activity.case = event.case
            activity.last_launch_ns = None
        case events.Launched(launch=launch):
            activity.case = event.case
            activity.last_launch_ns = launch.latency_ns
            activity.reading = launch.after
            activity.read_at = event.time


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offset = 0
        self._inode = 0
        self.watched = Watched(where=str(folder))

    def catch_up(self) -> None:
        was_running = is_running(self._folder)  # asked first, so that no last line is missed
        lines = []
        with suppress(OSError):
            lines = self._next_lines()
        with suppress(UsageError):  # a later release's
            for event in filter(None, map(parse_event, lines)):
                self.watched.observe(event)
        is_behind = sum(map(len, lines)) >= _BYTES_AT_A_TIME
        self.watched.is_running = was_running or is_behind

    def _next_lines(self) -> list[bytes]:
        path = self._folder / JOURNAL
        stat = path.stat()
        if stat.st_ino != self._inode or stat.st_size < self._offset:  # the folder is used again
            self._inode = stat.st_ino
            self._offset = 0
            self.watched = Watched(where=str(self._folder))
        with path.open("rb") as file:
            file.seek(self._offset)
            lines = [line for line in file.readlines(_BYTES_AT_A_TIME) if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return lines


class Sweeps:
    """It reads only when it is asked, so a dashboard that nobody looks at costs a night nothing."""

    def __init__(self) -> None:
        self._readers: dict[Path, _Reader] = {}
        self._lock = threading.Lock()

    def _caught_up(self, folder: Path) -> Watched:
        reader = self._readers.setdefault(folder, _Reader(folder))
        reader.catch_up()
        return reader.watched

    def current(self, log_lines: int = MOST_LOG_LINES) -> list[Json]:
        """Those that run, and some that were seen to end. Newest first."""
        with self._lock:
            announced = running.announced()
            for folder in {*announced, *self._readers}:
                self._caught_up(folder)
            for folder in announced:
                if not is_running(folder):  # it was killed
                    running.withdraw(folder)
            ended = [path for path, it in self._readers.items() if not it.watched.is_running]
            for folder in ended[:-_MOST_ENDED]:
                del self._readers[folder]
            watched = (reader.watched for reader in self._readers.values() if reader.watched.id)
            return [it.document(log_lines) for it in sorted(watched, key=lambda it: -it.started)]

    def within(self, folder: Path) -> list[Json]:
        """A job's own sweep and those inside it, oldest first."""
        journals = [*folder.glob(JOURNAL), *folder.glob(f"*/{JOURNAL}")]
        with self._lock:
            watched = [self._caught_up(journal.parent) for journal in journals]
            return [it.document() for it in sorted(watched, key=lambda it: it.started) if it.id]
