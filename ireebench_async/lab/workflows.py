"""The Temporal workflows. They carry only names and numbers: everything else is in the store.

A job is a `Sweep`, with a `SweepShare` for each slot (a device or a pool). A share's steps are its
plan and then its groups of cases, each an activity on the slot's queue.

Running workflows replay this code, so a change to the order of its steps needs `workflow.patched`.
"""

import asyncio
import math
from collections import deque
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, CancelledError

MAIN_QUEUE = "ireebench"
ATTEMPTS = 6
PLAN = -1  # the step before a slot's first group
HEARTBEAT_TIMEOUT = timedelta(seconds=15)
# About ten events a group, against Temporal's warning at 10,240 and its limit at 51,200.
GROUPS_PER_RUN = 400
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


@dataclass(frozen=True)
class Task:
    job: JobRef
    slot: str
    index: int  # of a group, or `PLAN`


@dataclass(frozen=True)
class Attempt:
    name: str  # of its events in the store
    groups: int = 0  # how many a plan has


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
        children = [
            workflow.execute_child_workflow(
                SweepShare.run,
                share,
                id=f"{share.job.id}/{share.slot}",
                parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
            )
            for share in shares
        ]
        await asyncio.gather(*children)


@workflow.defn
class SweepShare:
    """Hands out one slot's groups, and alone decides which attempt at each is recorded."""

    @workflow.run
    async def run(self, share: Share) -> None:
        self._share = share
        self._running: dict[asyncio.Task[Attempt], int] = {}  # each with its step, until settled
        self._finished: deque[asyncio.Task[Attempt]] = deque()  # in the order of the history
        end_of_run = share.started + GROUPS_PER_RUN
        if share.groups is None:
            self._start(PLAN)
        while True:
            self._start_groups(before=end_of_run)
            if not self._running:
                break
            if not await self._wait_while_served():
                await self._give_up()
                return
            await self._settle(self._finished.popleft())
        if self._share.started < (self._share.groups or 0):
            workflow.continue_as_new(self._share)

    def _start_groups(self, before: int) -> None:
        end = min(self._share.groups or 0, before)
        # One more than can run is always waiting, so a job of higher priority keeps the devices.
        most = 2 * self._share.twins + 1
        while self._share.started < end and len(self._running) < most:
            self._start(self._share.started)
            self._share = replace(self._share, started=self._share.started + 1)

    def _start(self, index: int) -> None:
        share = self._share
        task = workflow.start_activity(
            "plan" if index == PLAN else "measure",
            Task(share.job, share.slot, index),
            result_type=Attempt,
            task_queue=slot_queue(share.slot),
            start_to_close_timeout=_UNBOUNDED,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
            priority=workflow.info().priority,
            retry_policy=RetryPolicy(
                maximum_attempts=ATTEMPTS, maximum_interval=timedelta(seconds=10)
            ),
        )
        self._running[task] = index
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
            given_up=list(self._running.values()),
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
        index = self._running.pop(task)
        try:
            attempt = task.result()
        except ActivityError as error:
            if isinstance(error.cause, CancelledError):
                raise
            await self._record(given_up=[index], why=str(error.cause))
            return
        if index == PLAN:
            self._share = replace(self._share, groups=attempt.groups)
        await self._record(attempt=attempt.name)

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
