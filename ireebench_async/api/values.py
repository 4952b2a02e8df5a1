"""What the API gives back, beside the structs that results are stored as."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from ireebench_async.core import events
from ireebench_async.core.result import Result
from ireebench_async.record.describe import describe
from ireebench_async.workflow.conduct import Outcome

T = TypeVar("T")


class Finished(list[T]):
    """A list, which also says how its run ended."""

    def __init__(self, items: Iterable[T] = (), outcome: Outcome | None = None) -> None:
        super().__init__(items)
        self.folder: Path | None = None  # None if there was nothing to run
        self.status = 0  # what the command would exit with
        self.headline = "Nothing to run"
        if outcome:
            self.folder = outcome.folder.path
            self.status = outcome.status
            self.headline = outcome.conclusion.headline


class Event(Struct, frozen=True, kw_only=True):
    kind: str  # as in events.jsonl, such as "launched", "case_finished" or "run_finished"
    time: float
    device: str
    case: str
    level: events.Level
    text: str
    result: Result | None = None  # with "case_finished"


def public_event(event: events.Event) -> Event:
    level, case, text = describe(event)
    return Event(
        kind=str(event.__struct_config__.tag),
        time=event.time,
        device=event.device,
        case=case,
        level=level,
        text=text,
        result=event.result if isinstance(event, events.CaseFinished) else None,
    )


class HistoryPoint(Struct, frozen=True, kw_only=True):
    device: str
    case: str
    metric: str
    series: int  # points are comparable within one
    time: float
    commit: str | None
    median: float
    low: float
    high: float
    compiler: str | None
    runtime_version: str | None
