"""The groups that one activity was given, and which of them it has finished."""

import time

from ireebench_async.core.case import Case
from ireebench_async.core.events import CaseFinished, Compared, Event


def _case_of(event: Event) -> str:
    if isinstance(event, CaseFinished):
        return event.result.case
    if isinstance(event, Compared):
        return event.comparison.case
    return getattr(event, "case", "")


class Step:
    def __init__(self, groups: dict[int, list[Case]], seconds: float) -> None:
        """`groups` are by their places in the slot's plan."""
        self.groups = groups
        self._ends = time.monotonic() + seconds
        self._happened: list[Event] = []
        self._finished: set[str] = set()

    def note(self, event: Event) -> None:
        self._happened.append(event)
        if isinstance(event, CaseFinished):
            self._finished.add(event.result.case)

    @property
    def done(self) -> list[int]:
        return [
            index
            for index, cases in self.groups.items()
            if all(case.key in self._finished for case in cases)
        ]

    def has_had_enough(self) -> bool:
        return time.monotonic() > self._ends and bool(self.done)

    @property
    def events(self) -> list[Event]:
        """Without those of unfinished groups, which another step does from their start."""
        undone = self.groups.keys() - self.done
        keys = {case.key for index in undone for case in self.groups[index]}
        return [event for event in self._happened if _case_of(event) not in keys]
