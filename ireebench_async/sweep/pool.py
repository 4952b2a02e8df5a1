"""Who runs which case. A device on its own is a pool of one."""

from collections import Counter, deque
from dataclasses import dataclass

from ireebench_async.core.case import CPU_LANE, Case
from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.core.events import CaseFinished
from ireebench_async.core.result import Result
from ireebench_async.support.tasks import Signal
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.job import Job, unmeasured


@dataclass(eq=False)
class Work:
    """The jobs of one group, as prepared for one device."""

    jobs: list[Job]
    paired: bool = False

    @property
    def lane(self) -> str:
        return self.jobs[0].case.lane


class Pool:
    """One list of cases. Each ends in exactly one result, whichever twin produces it."""

    def __init__(self, sweep: Sweep, devices: list[Device]) -> None:
        self._sweep, self.devices, self.slot = sweep, devices, devices[0].slot
        self.owed: dict[str, tuple[Case, Device]] = {}
        self.claimed: set[str] = set()
        self.done: set[str] = set()
        self.outdated: set[str] = set()  # measured before a resume, with other bytes
        self.strikes: Counter[str] = Counter()
        self.changed = Signal()
        self.gave_up: list[tuple[Device, Failure]] = []
        self._declined: dict[str, Result] = {}

    def finish(self, result: Result) -> None:
        if result.case in self.done:
            return
        self.mark_done(result.case)
        self._sweep.emit(CaseFinished(result, device=result.device))
        if result.status == "failed" and self._sweep.settings.fail_fast:
            self._sweep.stop(Cause.STOPPED, f"not run, because {result.case} failed")

    def mark_done(self, key: str) -> None:
        self.done.add(key)
        self.changed.notify()

    def decline(self, result: Result) -> None:
        """One device cannot run the case. That is its result, unless a twin can."""
        if len(self.devices) == 1:
            self.finish(result)
        else:
            self._declined.setdefault(result.case, result)

    def close(self) -> None:
        """Give each case that never ran a result that says why."""
        sweep = self._sweep
        if not self.owed:
            groups = (
                sweep.planner.plan(self.devices[0], None) if self.gave_up or sweep.stopped else []
            )
            self.owed = {
                case.key: (case, self.devices[0]) for group in groups for case in group.cases
            }
        for key, (case, device) in self.owed.items():
            if key in self.done or (
                (self.slot, key) in sweep.previous and key not in self.outdated
            ):
                continue
            if key in self._declined and not self.gave_up:
                self.finish(self._declined[key])
            elif case.skip:
                self.finish(
                    unmeasured(case, device, sweep.settings, Failure(Cause.UNSUPPORTED, case.skip))
                )
            elif sweep.stopped and len(self.gave_up) < len(self.devices):
                self.finish(unmeasured(case, device, sweep.settings, sweep.stopped))
            else:
                last, failure = self.gave_up[-1]
                self.finish(unmeasured(case, last, sweep.settings, failure))


class Backlog:
    """One device's view of its pool: the work that is built for it, lane by lane."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.building = True
        self._ready: dict[str, deque[Work]] = {CPU_LANE: deque()}
        self._with_twins: list[Work] = []  # comes back if the twin dies

    def add(self, work: Work) -> None:
        self._ready.setdefault(work.lane, deque()).append(work)
        self.pool.changed.notify()

    def finish_building(self) -> None:
        self.building = False
        self.pool.changed.notify()

    def _peek(self, lane: str) -> Work | None:
        queue, pool = self._ready[lane], self.pool
        while queue:
            work = queue[0]
            work.jobs = [job for job in work.jobs if job.case.key not in pool.done]
            if work.jobs and not any(job.case.key in pool.claimed for job in work.jobs):
                return work
            if queue.popleft().jobs:
                self._with_twins.append(work)
        return None

    def take(self, lane: str) -> Work | None:
        if work := self._peek(lane):
            self._ready[lane].popleft()
            self.pool.claimed.update(job.case.key for job in work.jobs)
        return work

    def put_back(self, work: Work) -> None:
        """Release what is unfinished, to this device after a reconnect, or to a twin before that."""
        self.pool.claimed.difference_update(job.case.key for job in work.jobs)
        self._ready[work.lane].appendleft(work)
        self.pool.changed.notify()

    async def wait_for_lanes(self) -> list[str]:
        """The lanes that may run together next: the CPU alone, or all GPUs. Empty when nothing is left."""
        while True:
            elsewhere, self._with_twins = self._with_twins, []
            for work in reversed(elsewhere):
                self._ready[work.lane].appendleft(work)
            if lanes := [lane for lane in self._ready if self._peek(lane)]:
                return (
                    [CPU_LANE]
                    if CPU_LANE in lanes
                    else [lane for lane in self._ready if lane != CPU_LANE]
                )
            if not self.building and not self._with_twins:
                return []
            await self.pool.changed.wait()
