"""The Temporal workflows. They carry only names and numbers: everything else is in the store.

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
    twins: int
    patience: float  # seconds without a worker before its cases fail
    budget_ends: float | None = None  # a Unix time
    groups: int | None = None
    started: int = 0
    recorded: int = 0


@dataclass(frozen=True)
class Task:
    job: JobRef
    slot: str
    index: int


@dataclass(frozen=True)
class Attempt:
    name: str  # of its events in the store
    groups: int = 0


@dataclass(frozen=True)
class Entry:
    """The next entry of a slot's log: an accepted attempt, or the steps that were given up."""

    job: JobRef
    slot: str
    number: int
    attempt: str = ""
    given_up: list[int] = field(default_factory=list)
    and_all_from: int | None = None
    cause: str = "device"
    why: str = ""


@dataclass(frozen=True)
class Question:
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
        return [
            each
            for each in await asyncio.gather(*asked, return_exceptions=True)
            if isinstance(each, dict)
        ]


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
        self._share, self._running = share, dict[asyncio.Task[Attempt], int]()
        self._finished = deque[asyncio.Task[Attempt]]()
        last = share.started + GROUPS_PER_RUN
        if share.groups is None:
            self._start(PLAN)
        while True:
            # One more than can run is always waiting, so that a job of higher priority keeps the devices.
            while (
                self._share.started < min(self._share.groups or 0, last)
                and len(self._running) <= 2 * share.twins
            ):
                self._start(self._share.started)
                self._share = replace(self._share, started=self._share.started + 1)
            if not self._running:
                break
            if not await self._wait_while_served():
                await self._give_up()
                return
            await self._settle(self._finished.popleft())
        if self._share.started < (self._share.groups or 0):
            workflow.continue_as_new(self._share)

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
        cause, why = "device", f"no worker has served it for {self._share.patience:g} s"
        if self._seconds_left() <= 0:
            cause, why = "budget", "not run: the job's budget ended"
        for task in self._running:
            task.cancel()
        share = self._share
        entry = Entry(
            share.job,
            share.slot,
            share.recorded,
            "",
            list(self._running.values()),
            share.started,
            cause,
            why,
        )
        # Not `_record`: another worker that replays this moment may decide otherwise.
        await workflow.execute_activity("record", entry, start_to_close_timeout=_BRIEF)

    def _seconds_left(self) -> float:
        return (self._share.budget_ends or math.inf) - workflow.time()

    async def _wait_while_served(self) -> bool:
        """A long queue and a dead worker look the same from here, so the workers are asked."""
        misses = 0
        while misses < 2 and (left := self._seconds_left()) > 0:
            try:
                await workflow.wait_condition(
                    lambda: bool(self._finished), timeout=min(self._share.patience / 2, left)
                )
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
        """A local activity is cheap, but runs before its workflow task is committed, on a paused worker too.

        So what it writes must follow from the committed history alone, as the order of completions does.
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
