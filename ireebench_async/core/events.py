"""Everything that happens in a sweep. `events.jsonl` holds one event a line."""

import time
from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import RUN_FORMAT, Comparison, Launch, Result
from ireebench_async.core.tuning import Candidate, Stage, Trial, Tuned

Level = Literal["debug", "info", "warning", "error"]
LEVELS: tuple[Level, ...] = ("debug", "info", "warning", "error")
State = Literal["connecting", "building", "waiting", "cooling", "running", "lost", "done", "failed"]


class _Event(Struct, frozen=True, kw_only=True, tag_field="event"):
    time: float = field(default_factory=time.time)
    device: str = ""


class RunStarted(_Event, frozen=True, tag="run_started"):
    run: str
    devices: tuple[str, ...]
    resumed: bool = False
    format: int = RUN_FORMAT


class Probed(_Event, frozen=True, tag="probed"):
    profile: Profile


class Planned(_Event, frozen=True, tag="planned"):
    slot: str
    cases: tuple[str, ...]


class DeviceState(_Event, frozen=True, tag="device_state"):
    state: State
    detail: str = ""


class CaseStarted(_Event, frozen=True, tag="case_started"):
    case: str


class Launched(_Event, frozen=True, tag="launched"):
    case: str
    launch: Launch


class Output(_Event, frozen=True, tag="output"):
    """What a tool, or logcat, printed."""

    stream: Literal["stdout", "stderr", "logcat"]
    text: str
    case: str = ""


class Note(_Event, frozen=True, tag="note"):
    level: Level
    text: str
    case: str = ""


class CaseFinished(_Event, frozen=True, tag="case_finished"):
    result: Result


class Compared(_Event, frozen=True, tag="compared"):
    comparison: Comparison


class Tried(_Event, frozen=True, tag="tried"):
    """`tune` has learnt something. Its `device` names all that share the search."""

    site: str  # the model, the place and the kind of device
    search: str  # changes with the default build's bytes too
    case: str
    trial: Trial
    spent: float  # seconds of the whole budget


class Standing(_Event, frozen=True, tag="standing"):
    """Where a search is."""

    case: str
    stage: Stage
    tried: int = 0
    best: Candidate = ()
    speedup: float = 1.0
    ends: float | None = None  # by the events' clock


class Claimed(_Event, frozen=True, tag="claimed"):
    search: str
    answers: tuple[Tuned, ...]
    spent: float


class Problem(_Event, frozen=True, tag="problem"):
    """Work that was not done, and that no result speaks for. The run cannot end as all well."""

    summary: str  # a few words, for the headline
    detail: str
    resumable: bool = False  # a resume would try it again


class Conclusion(Struct, frozen=True):
    status: int
    headline: str
    details: tuple[str, ...] = ()


class RunFinished(_Event, frozen=True, tag="run_finished"):
    status: int
    headline: str = ""
    details: tuple[str, ...] = ()


Event = (
    RunStarted
    | Probed
    | Planned
    | DeviceState
    | CaseStarted
    | Launched
    | Output
    | Note
    | CaseFinished
    | Compared
    | Tried
    | Standing
    | Claimed
    | Problem
    | RunFinished
)
Emit = Callable[[Event], None]


class Reporter:
    """Emits one device's events."""

    def __init__(self, emit: Emit, device: str = "") -> None:
        self.emit = emit
        self.device = device
        self._running = False

    def note(self, level: Level, text: str, case: str = "") -> None:
        self.emit(Note(level, text, case, device=self.device))

    def warn(self, text: str) -> None:
        self.note("warning", text)

    def problem(self, summary: str, detail: str, *, resumable: bool = False) -> None:
        self.emit(Problem(summary, detail, resumable, device=self.device))

    def state(self, state: State, detail: str = "") -> None:
        if not (self._running and state == "running"):
            self.emit(DeviceState(state, detail, device=self.device))
        self._running = state == "running"
