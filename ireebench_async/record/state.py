"""Where a run stands. Everything that follows a run folds its events with this."""

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import filterfalse

from ireebench_async.core import events
from ireebench_async.core.brief import Brief, Ended
from ireebench_async.core.cause import Cause
from ireebench_async.core.events import Event
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Comparison, Identity, Result
from ireebench_async.record.shelf import Shelf


def is_settled(result: Ended) -> bool:
    """Whether a resume keeps it, provided that the same bytes would run."""
    was_launched = result.fingerprint is not None and result.cause != Cause.MISSING_FILE
    return was_launched and result.status != "skipped" and not result.retryable


def _is_worth_a_resume(result: Brief) -> bool:
    lost_its_files = result.fingerprint is not None and result.cause == Cause.MISSING_FILE
    return result.retryable or lost_its_files


@dataclass
class RunState:
    by_identity: Shelf = field(default_factory=Shelf)
    planned: dict[str, set[str]] = field(default_factory=dict)  # keys, by slot
    profiles: dict[str, Profile] = field(default_factory=dict)
    failed_devices: dict[str, str] = field(default_factory=dict)  # why, by name
    problems: list[events.Problem] = field(default_factory=list)
    trials: list[events.Tried] = field(default_factory=list)
    claims: dict[str, events.Claimed] = field(default_factory=dict)  # by search
    conclusion: events.Conclusion | None = None  # once it is closed
    _ended: Counter[str] = field(default_factory=Counter)  # by slot, for the live table
    # By the device and B's key, one for each metric.
    _verdicts: dict[tuple[str, str], dict[str, Comparison]] = field(default_factory=dict)

    def apply(self, event: Event) -> None:
        match event:
            case events.RunStarted(resumed=True):
                self._reopen()
            case events.Probed():
                self.profiles[event.device] = event.profile
            case events.Planned():
                self.planned.setdefault(event.slot, set()).update(map(sys.intern, event.cases))
            case events.DeviceState(state="failed"):
                self.failed_devices[event.device] = event.detail
            case events.CaseFinished():
                self.add(event.result)
            case events.Compared():
                self._add_comparison(event.comparison)
            case events.Tried():
                self.trials.append(event)
                self.claims.pop(event.search, None)  # it has gone on since
            case events.Claimed():
                self.claims[event.search] = event
            case events.Problem():
                self.problems.append(event)
            case events.RunFinished():
                self.conclusion = events.Conclusion(event.status, event.headline, event.details)

    def add(self, result: Result) -> None:
        """A later result of a case replaces the earlier one."""
        earlier = self.by_identity.briefs.get(result.identity)
        if not earlier:
            self._ended[result.slot] += 1
        elif earlier.device != result.device:  # a twin has measured the pair again
            self._verdicts.pop((earlier.device, earlier.case), None)
        self.by_identity.put(result)

    def _add_comparison(self, new: Comparison) -> None:
        """After a resume it may replace an earlier verdict."""
        self._verdicts.setdefault((new.device, new.case), {})[new.metric] = new

    def _drop_half_pairs(self) -> None:
        """A verdict stands with both of its results, or none of the three does."""
        present = {(brief.device, brief.case) for brief in self.briefs}
        halves = set()
        for each in self.comparisons:
            pair = {(each.device, each.case), (each.device, each.baseline)}
            if not pair <= present:
                halves |= pair
        for half in halves:
            self._verdicts.pop(half, None)
        self.by_identity.keep_only(lambda brief: (brief.device, brief.case) not in halves)

    def _reopen(self) -> None:
        """A resume tries every device again, and every case that is not settled."""
        self.failed_devices.clear()
        self.problems.clear()
        self.conclusion = None
        self.by_identity.keep_only(is_settled)
        if self._verdicts:
            self._drop_half_pairs()
        self._ended = Counter(slot for slot, _ in self.by_identity)

    @property
    def results(self) -> list[Result]:
        """All of them at once, which for a large run takes much memory. `briefs` may do."""
        return self.by_identity.load_all()

    @property
    def comparisons(self) -> list[Comparison]:
        return [each for by_metric in self._verdicts.values() for each in by_metric.values()]

    @property
    def briefs(self) -> Collection[Brief]:
        return self.by_identity.briefs.values()

    def results_where(self, is_wanted: Callable[[Brief], object]) -> Iterator[Result]:
        return (self.by_identity[brief.identity] for brief in self.briefs if is_wanted(brief))

    @property
    def never_run(self) -> list[Identity]:
        planned = ((slot, key) for slot, keys in self.planned.items() for key in keys)
        return sorted(filterfalse(self.by_identity.briefs.__contains__, planned))

    @property
    def is_incomplete(self) -> bool:
        """Whether a resume would find something to do."""
        return bool(self.never_run) or any(map(_is_worth_a_resume, self.briefs))

    def progress(self, slot: str) -> tuple[int, int]:
        """How many of the slot's cases have ended, and how many it has."""
        total = len(self.planned.get(slot, ()))
        return min(self._ended[slot], total), total
