"""The Temporal workflows. They carry only names and numbers: everything else is in the store.

A job is a `Sweep`, with a `SweepShare` for each slot (a device or a pool). A share's steps are its
plan and then its groups of cases, each an activity on the slot's queue. Short groups share one.

Running workflows replay this code, so a change to the order of its steps needs `workflow.patched`.
"""

import asyncio
import math
from collections import deque
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import chain
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

MAIN_QUEUE = "ireebench"
ATTEMPTS = 6
PLAN = -1  # the step before a slot's first group
HEARTBEAT_TIMEOUT = timedelta(seconds=15)
# About ten events a step, against Temporal's warning at 10,240 and its limit at 51,200.
STEPS_PER_RUN = 400
_MOST_GROUPS_IN_A_STEP = 100
_STARTS_AT_ONCE = 8
_MISSES_TO_GIVE_UP = 2  # roll calls in a row that find no worker for a slot
_UNBOUNDED = timedelta(days=30)
_BRIEF = timedelta(minutes=2)


def slot_queue(slot: str) -> str:
    return f"{MAIN_QUEUE}/device/{slot}"


def worker_queue(name: str) -> str:
    return f"{MAIN_QUEUE}/worker/{name}"


@dataclass(frozen=True)
class JobRef:
    store: str
    id: str


@dataclass(frozen=True)
class Share:
    """One device's or pool's part of a job, and how far it has got."""

    job: JobRef
    slot: str
    twins: int  # how many devices the slot has
    patience: float  # seconds without a worker before its cases fail
    budget_ends: float | None = None  # a Unix time
    groups: int | None = None  # known once it is planned
    started: int = 0  # groups
    recorded: int = 0  # entries of its log
    returned: list[int] = field(default_factory=list)  # groups that a step did not get to
    pace: float = 0.0  # seconds for a group, lately. With 0, a step is one group
    step_seconds: float = 0.0  # after which a step starts no further group


@dataclass(frozen=True)
class Task:
    job: JobRef
    slot: str
    index: int  # of a group, or `PLAN`
    more: list[int] = field(default_factory=list)  # groups to do too, if there is time
    seconds: float = 0.0  # after which it starts none of those


@dataclass(frozen=True)
class Attempt:
    name: str  # of its events in the store
    groups: int = 0  # how many a plan has
    done: list[int] = field(default_factory=list)  # of its groups. Empty stands for the first
    seconds: float = 0.0


@dataclass(frozen=True)
class Entry:
    """The next entry of a slot's log: an accepted attempt, or the steps that were given up."""

    job: JobRef
    slot: str
    number: int
    attempt: str = ""
    given_up: list[int] = field(default_factory=list)
    and_all_from: int | None = None  # the first of the groups that will never be started
    cause: str = "device"  # a `Cause`
    why: str = ""


@dataclass(frozen=True)
class Question:
    """What a roster asks each worker, beyond which devices it has."""

    look: bool = False
    job: JobRef | None = None


@workflow.defn
class Roster:
    """Asks each worker about its devices. One that does not answer is left out."""

    @workflow.run
    async def run(self, workers: list[str], question: Question) -> list[Any]:
        asked = [
            workflow.execute_activity(
                "describe",
                question,
                task_queue=worker_queue(name),
                schedule_to_start_timeout=timedelta(seconds=4),
                start_to_close_timeout=timedelta(seconds=45 if question.look else 12),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
            for name in workers
        ]
        answers = await asyncio.gather(*asked, return_exceptions=True)
        return [answer for answer in answers if isinstance(answer, dict)]


@workflow.defn
class Sweep:
    @workflow.run
    async def run(self, shares: list[Share]) -> None:
        # The server starts children under one lock, and backs off for seconds if many wait for it.
        at_once = _STARTS_AT_ONCE if workflow.patched("few-starts-at-once") else len(shares)
        children = []
        while shares:
            children += await asyncio.gather(*map(self._start, shares[:at_once]))
            shares = shares[at_once:]
        await asyncio.gather(*children)

    async def _start(self, share: Share) -> workflow.ChildWorkflowHandle[Any, None]:
        return await workflow.start_child_workflow(
            SweepShare.run,
            share,
            id=f"{share.job.id}/{share.slot}",
            parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
        )


@workflow.defn
class SweepShare:
    """Hands out one slot's groups, and alone decides which attempt at each is recorded."""

    @workflow.run
    async def run(self, share: Share) -> None:
        self._share = share
        self._running: dict[asyncio.Task[Attempt], list[int]] = {}  # with its groups, until settled
        self._finished: deque[asyncio.Task[Attempt]] = deque()  # in the order of the history
        self._steps_left = STEPS_PER_RUN
        if share.groups is None:
            self._start([PLAN])
        while True:
            self._start_steps()
            if not self._running:
                break
            if not await self._wait_while_served():
                await self._give_up()
                return
            await self._settle(self._finished.popleft())
        if self._unstarted:
            workflow.continue_as_new(self._share)

    @property
    def _unstarted(self) -> int:
        share = self._share
        return (share.groups or 0) - share.started + len(share.returned)

    def _start_steps(self) -> None:
        # One more than can run is always waiting, so a job of higher priority keeps the devices.
        most = 2 * self._share.twins + 1
        while self._unstarted and self._steps_left and len(self._running) < most:
            self._steps_left -= 1
            self._start(self._take_groups())

    def _take_groups(self) -> list[int]:
        share = self._share
        count = int(share.step_seconds / share.pace) if share.pace else 1
        # No twin takes so many that the others would soon have none.
        fair_share = math.ceil(self._unstarted / share.twins)
        count = max(min(count, fair_share, _MOST_GROUPS_IN_A_STEP), 1)
        again = share.returned[:count]
        started = share.started + count - len(again)
        self._share = replace(share, started=started, returned=share.returned[count:])
        return [*again, *range(share.started, started)]

    def _start(self, groups: list[int]) -> None:
        share = self._share
        index, *more = groups
        task = workflow.start_activity(
            "plan" if index == PLAN else "measure",
            Task(share.job, share.slot, index, more, share.step_seconds),
            result_type=Attempt,
            task_queue=slot_queue(share.slot),
            start_to_close_timeout=_UNBOUNDED,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            priority=workflow.info().priority,
            retry_policy=RetryPolicy(
                maximum_attempts=ATTEMPTS, maximum_interval=timedelta(seconds=10)
            ),
        )
        self._running[task] = groups
        task.add_done_callback(self._finished.append)

    async def _give_up(self) -> None:
        share = self._share
        if self._seconds_left() <= 0:
            cause = "budget"
            why = "not run: the job's budget ended"
        else:
            cause = "device"
            why = f"no worker has served it for {share.patience:g} s"
        for task in self._running:
            task.cancel()
        entry = Entry(
            share.job,
            share.slot,
            share.recorded,
            given_up=[*chain.from_iterable(self._running.values()), *share.returned],
            and_all_from=share.started,
            cause=cause,
            why=why,
        )
        # Not `_record`: another worker that replays this moment may decide otherwise.
        await workflow.execute_activity("record", entry, start_to_close_timeout=_BRIEF)

    def _seconds_left(self) -> float:
        return (self._share.budget_ends or math.inf) - workflow.time()

    async def _wait_while_served(self) -> bool:
        """Whether a step finished before the budget or the patience ran out.

        A long queue and a dead worker look the same from here, so the workers are asked.
        """
        misses = 0
        while misses < _MISSES_TO_GIVE_UP:
            seconds_left = self._seconds_left()
            if seconds_left <= 0:
                break
            timeout = min(self._share.patience / _MISSES_TO_GIVE_UP, seconds_left)
            try:
                await workflow.wait_condition(lambda: bool(self._finished), timeout=timeout)
                return True
            except TimeoutError:
                served = await workflow.execute_activity(
                    "is_served", self._share.slot, start_to_close_timeout=_BRIEF
                )
                misses = 0 if served else misses + 1
        return bool(self._finished)

    async def _settle(self, task: asyncio.Task[Attempt]) -> None:
        groups = self._running.pop(task)
        first = groups[0]
        try:
            attempt = task.result()
        except ActivityError as error:
            if isinstance(error.cause, CancelledError):
                raise
            self._take_back(groups, [first])  # a retry is of the first alone
            await self._record(given_up=[first], why=str(error.cause))
            return
        if first == PLAN:
            self._share = replace(self._share, groups=attempt.groups)
        else:
            done = attempt.done or [first]
            self._take_back(groups, done)
            self._share = replace(self._share, pace=attempt.seconds / len(done))
        await self._record(attempt=attempt.name)

    def _take_back(self, groups: list[int], done: list[int]) -> None:
        undone = [index for index in groups if index not in done]
        self._share = replace(self._share, returned=[*self._share.returned, *undone])

    async def _record(self, **content: Any) -> None:
        """Writes the log's next entry, in a local activity.

        That is cheap, but runs before its workflow task is committed, on a paused worker too. So
        what it writes must follow from the committed history alone, as the order of completions
        does.
        """
        share = self._share
        self._share = replace(share, recorded=share.recorded + 1)
        await workflow.execute_local_activity(
            "record",
            Entry(share.job, share.slot, share.recorded, **content),
            start_to_close_timeout=_BRIEF,
        )


@workflow.defn
class Nightly:
    """What a schedule starts. The keeper is the worker that has the history."""

    @workflow.run
    async def run(self, template: JobRef, keeper: str) -> Any:
        return await workflow.execute_activity(
            "nightly",
            template,
            task_queue=worker_queue(keeper),
            schedule_to_close_timeout=timedelta(hours=23),
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            retry_policy=RetryPolicy(maximum_attempts=ATTEMPTS),
        )
