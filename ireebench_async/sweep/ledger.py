"""The state of every case on one list, which a device has alone or shares with its twins.

It has no I/O, no clock and no await: it is told facts, and answers with the cases that they end.
Each case ends exactly once, and a failure never becomes a skip.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

from ireebench_async.core.case import CPU_LANE, Case
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.result import Result
from ireebench_async.sweep.job import Work

_LOSSES_BEFORE_SET_ASIDE = 2


@dataclass(frozen=True)
class Planned:
    device: str
    cases: Collection[Case]


@dataclass(frozen=True)
class Declined:
    """This device cannot run the case. A twin still may."""

    device: str
    key: str
    failure: Failure


@dataclass(frozen=True)
class Kept:
    """The result from before a resume still holds, so the case needs no new one."""

    key: str


@dataclass(frozen=True)
class Finished:
    result: Result


@dataclass(frozen=True)
class TookDeviceDown:
    """The device was lost during a case. `result` is what the case gets if that keeps happening."""

    result: Result


@dataclass(frozen=True)
class Released:
    """A lane lets go of its claim. What is unfinished goes to whoever asks first."""

    device: str
    work: Work


@dataclass(frozen=True)
class Retired:
    """The device will do nothing more."""

    device: str
    failure: Failure


@dataclass(frozen=True)
class Stopped:
    """No device will do anything more."""

    failure: Failure


Fact = Planned | Declined | Kept | Finished | TookDeviceDown | Released | Retired | Stopped


@dataclass(frozen=True)
class NeverRan:
    """A case's end, for the caller to date and make a result of."""

    case: Case
    device: str
    failure: Failure


Ending = Result | NeverRan


@dataclass(slots=True)
class _Entry:
    case: Case  # as the first device planned it
    first_planner: str
    earlier_result_stands: bool  # until a device shows that other bytes would run now
    # Tuples, since there may be a million entries, and most have one taker and no refusal.
    takers: tuple[str, ...] = ()  # the devices that planned it and may yet run it
    refusals: tuple[NeverRan, ...] = ()
    skipped_by_every_plan: bool = True
    holder: str | None = None
    losses: int = 0
    ended: bool = False


class Ledger:
    def __init__(self, devices: Iterable[str], settled: Collection[str] = ()) -> None:
        """`settled` are the keys that have a result from before a resume."""
        self._settled = settled
        self._entries: dict[str, _Entry] = {}
        self._yet_to_plan = set(devices)
        self._retired: dict[str, Failure] = {}
        self._owed: Counter[str] = Counter()  # for each device, the entries that it is a taker of
        self._queues: defaultdict[str, defaultdict[str, deque[Work]]] = defaultdict(
            lambda: defaultdict(deque)
        )
        self._busy_lanes: defaultdict[str, set[str]] = defaultdict(set)
        self.has_plan = False
        self.ended_count = 0

    # Questions

    def is_open(self, key: str) -> bool:
        return not self._entries[key].ended

    def is_done(self, device: str) -> bool:
        """Not while a twin holds one of its cases, which comes back if the twin dies."""
        return device not in self._yet_to_plan and not self._owed[device]

    def has_work(self, device: str) -> bool:
        return any(self._first_free(queue) for queue in self._queues[device].values())

    def upcoming(self, device: str) -> Iterator[Work]:
        """What is built for the device, and not yet claimed."""
        return chain.from_iterable(self._queues[device].values())

    # Work

    def offer(self, device: str, work: Work) -> None:
        """The work is built, and ready for this device."""
        for key in work.keys:
            self._entries[key].earlier_result_stands = False
        self._queues[device][work.lane].append(work)

    def claim(self, device: str, lane: str) -> Work | None:
        """The lane's next work, which it must release. None if it is to wait."""
        if device in self._retired or not self._gate_admits(device, lane):
            return None
        queue = self._queues[device][lane]
        work = self._first_free(queue)
        if not work:
            return None
        queue.remove(work)
        self._busy_lanes[device].add(lane)
        for key in work.keys:
            self._entries[key].holder = device
        return work

    def _gate_admits(self, device: str, lane: str) -> bool:
        """The CPU is measured alone, since each GPU lane keeps a core busy. GPUs go together."""
        busy = self._busy_lanes[device]
        if lane == CPU_LANE:
            return not busy
        if busy:
            return CPU_LANE not in busy and lane not in busy
        # With all lanes idle the CPU goes first, so that the order is the same in every run.
        return not self._first_free(self._queues[device][CPU_LANE])

    def _first_free(self, queue: deque[Work]) -> Work | None:
        """Drops what has ended on the way. What twins hold stays in its place."""
        position = 0
        while position < len(queue):
            work = queue[position]
            work.jobs = [job for job in work.jobs if self.is_open(job.case.key)]
            if not work.jobs:
                del queue[position]
            elif any(self._entries[key].holder for key in work.keys):
                position += 1
            else:
                return work
        return None

    # Facts

    def apply(self, fact: Fact) -> list[Ending]:
        match fact:
            case Planned():
                self._add_plan(fact.device, fact.cases)
                return self._end_hopeless(self._entries.values())
            case Declined():
                return self._decline(self._entries[fact.key], fact.device, fact.failure)
            case Kept():
                return self._end(self._entries[fact.key], None)
            case Finished():
                return self._end(self._entries[fact.result.case], fact.result)
            case TookDeviceDown():
                return self._count_loss(fact.result)
            case Released():
                self._release(fact.device, fact.work)
                return []
            case Retired():
                self._retire(fact.device, fact.failure)
                return self._end_hopeless(self._entries.values())
            case Stopped():
                return self._stop(fact.failure)

    def _add_plan(self, device: str, cases: Iterable[Case]) -> None:
        self.has_plan = True
        self._yet_to_plan.discard(device)
        for case in cases:
            if case.key not in self._entries:
                self._entries[case.key] = _Entry(case, device, case.key in self._settled)
            entry = self._entries[case.key]
            if not case.skip:
                entry.skipped_by_every_plan = False
            can_take = not entry.ended and device not in self._retired
            if can_take and device not in entry.takers:
                entry.takers += (device,)
                self._owed[device] += 1

    def _withdraw(self, entry: _Entry, device: str) -> None:
        if device in entry.takers:
            entry.takers = tuple(taker for taker in entry.takers if taker != device)
            self._owed[device] -= 1

    def _decline(self, entry: _Entry, device: str, failure: Failure) -> list[Ending]:
        entry.refusals += (NeverRan(entry.case, device, failure),)
        entry.earlier_result_stands = False
        self._withdraw(entry, device)
        return self._end_hopeless([entry])

    def _count_loss(self, result: Result) -> list[Ending]:
        entry = self._entries[result.case]
        entry.losses += 1
        if entry.losses < _LOSSES_BEFORE_SET_ASIDE:
            return []
        return self._end(entry, result)

    def _release(self, device: str, work: Work) -> None:
        self._busy_lanes[device].discard(work.lane)
        for key in work.keys:
            self._entries[key].holder = None
        self._queues[device][work.lane].appendleft(work)

    def _retire(self, device: str, failure: Failure) -> None:
        """Its lanes have released their claims by now."""
        self._retired[device] = failure
        self._yet_to_plan.discard(device)
        for entry in self._entries.values():
            self._withdraw(entry, device)

    def _stop(self, failure: Failure) -> list[Ending]:
        """Every case that is still open has a device that could have run it."""
        endings = []
        for entry in self._entries.values():
            stopped = NeverRan(entry.case, entry.first_planner, failure)
            endings += self._end_unmeasured(entry, stopped)
        return endings

    # Endings

    def _end_hopeless(self, entries: Iterable[_Entry]) -> list[Ending]:
        """End those that no device can run any more."""
        if self._yet_to_plan:
            return []
        endings = []
        for entry in entries:
            if not entry.ended and not entry.takers:
                endings += self._end_unmeasured(entry, self._last_hope(entry))
        return endings

    def _last_hope(self, entry: _Entry) -> NeverRan:
        """Why the devices that might have run the case did not. A failure counts before a skip."""
        refusers = {refusal.device for refusal in entry.refusals}
        gone = [
            NeverRan(entry.case, device, failure)
            for device, failure in reversed(self._retired.items())
            if device not in refusers
        ]
        candidates = gone or entry.refusals
        return min(candidates, key=lambda ending: ending.failure.is_skip)

    def _end_unmeasured(self, entry: _Entry, otherwise: NeverRan) -> list[Ending]:
        """What is wrong with the case itself counts before what became of the devices."""
        if entry.earlier_result_stands:
            return self._end(entry, None)
        for refusal in entry.refusals:
            if not refusal.failure.is_skip:
                return self._end(entry, refusal)
        if entry.case.skip and entry.skipped_by_every_plan:
            skip = Failure(Cause.UNSUPPORTED, entry.case.skip)
            return self._end(entry, NeverRan(entry.case, entry.first_planner, skip))
        return self._end(entry, otherwise)

    def _end(self, entry: _Entry, ending: Ending | None) -> list[Ending]:
        """The only place where a case ends. Whatever comes later for it is dropped."""
        if entry.ended:
            return []
        entry.ended = True
        self.ended_count += 1
        for device in entry.takers:
            self._withdraw(entry, device)
        return [ending] if ending else []
