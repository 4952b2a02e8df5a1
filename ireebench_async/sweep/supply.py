"""Building a device's groups in order, and offering each as soon as it is ready."""

import math
import os
from collections import deque
from collections.abc import Hashable, Iterator

import anyio
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Case, Group
from ireebench_async.core.cause import Cause, Failure, controller_failure
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.runtime.base import Order
from ireebench_async.support import log
from ireebench_async.support.tasks import gather, task_group
from ireebench_async.sweep.board import Board
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.job import Job, Work, prepare_job
from ireebench_async.sweep.ledger import Declined, Kept
from ireebench_async.sweep.likes import Preparer

DURATIONS = "durations"  # the memos of how long each case took
_HEAD_START_SECONDS = 1
_GROUPS_BETWEEN_PAUSES = 200
_SOMETHING_IS_AWAY = (Cause.MISSING_FILE, Cause.NO_USABLE_TOOL, Cause.UNSUPPORTED)


def longest_first(cache: Cache, groups: list[Group]) -> list[Group]:
    """By how long each took last time. Those never seen go first, the largest file leading."""

    def length(group: Group) -> tuple[float, int]:
        seconds = max(cache.recall(DURATIONS, case.key, float) or math.inf for case in group.cases)
        source = group.cases[0].model.source
        if not os.path.isfile(source):  # it is still to be downloaded
            return seconds, 0
        return seconds, os.path.getsize(source)

    return sorted(groups, key=length, reverse=True)


def _modules_of(group: Group) -> Hashable:
    """Equal for groups that wait for the same compiles, as one model's do on eight GPUs."""
    return frozenset(
        (case.model.name, case.model.static and case.model.shape, case.variant, case.target)
        for case in group.cases
    )


def _leaves_earlier_result_in_doubt(cause: Cause) -> bool:
    """The other causes do not show that the case has changed since it was measured."""
    return not cause.is_retryable and cause not in _SOMETHING_IS_AWAY


class Supply:
    def __init__(self, sweep: Sweep, board: Board, device: Device, profile: Profile) -> None:
        self._sweep = sweep
        self._board = board
        self._device = device
        self._profile = profile
        self._being_built: dict[Hashable, deque[Group]] = {}
        self._has_built = anyio.Event()
        self._preparer = Preparer(sweep.likes, device, profile)

    async def run(self, groups: list[Group]) -> None:
        workshop = self._sweep.workshop
        if self._device.pool:  # so that no twin is left with a long case at the end
            groups = longest_first(workshop.cache, groups)
        remaining = iter(groups)
        builder_count = workshop.jobs + 1  # one more, so that a download idles no core
        async with task_group() as builders:
            for _ in range(min(len(groups), builder_count)):
                builders.start_soon(self._build, remaining)
                if self._device.pool:  # or a short case could be ready a moment before the longest
                    with anyio.move_on_after(_HEAD_START_SECONDS):
                        await self._has_built.wait()

    async def _build(self, remaining: Iterator[Group]) -> None:
        """A group whose modules another builder is at is left to that one."""
        for count, group in enumerate(remaining, 1):
            if all(map(self._is_known_to_stand, group.cases)):
                for case in group.cases:
                    self._board.record(Kept(case.key))
                if not count % _GROUPS_BETWEEN_PAUSES:
                    await anyio.lowlevel.checkpoint()
                continue
            modules = _modules_of(group)
            if modules in self._being_built:
                self._being_built[modules].append(group)
                continue
            queue = self._being_built[modules] = deque([group])
            while queue:
                await self._offer(queue.popleft())
            del self._being_built[modules]

    def _as_asked(self, case: Case) -> Case:
        if not self._sweep.settings.metrics:
            return case
        return replace(
            case, metrics=tuple(dict.fromkeys(case.metrics + self._sweep.settings.metrics))
        )

    def _is_known_to_stand(self, case: Case) -> bool:
        """Most of a resume's cases are, and need no more than this."""
        earlier = self._board.earlier.get(case.key)
        return bool(earlier) and earlier == self._preparer.known_fingerprint(self._as_asked(case))

    async def _offer(self, group: Group) -> None:
        if len(group.cases) == 1:  # most are, and a task for each costs more than the rest
            prepared = [await self._job_for(group.cases[0])]
        else:
            prepared = await gather(self._job_for, group.cases)
        if jobs := self._still_owed(group, [job for job in prepared if job]):
            for job in jobs:
                job.plan_studies()
            self._board.offer(self._device.name, Work(jobs, group.paired, group.spares_same_bytes))
        self._has_built.set()
        await anyio.lowlevel.checkpoint()  # with a warm cache nothing above lets the lanes start

    def _still_owed(self, group: Group, jobs: list[Job]) -> list[Job]:
        """The others keep their results from before a resume. A pair is measured whole."""
        earlier = self._board.earlier
        if not earlier:
            return jobs
        stands = {job.case.key: earlier.get(job.case.key) == job.recipe.fingerprint for job in jobs}
        if group.paired and not all(stands.values()):
            return jobs
        for key in filter(stands.get, stands):
            self._board.record(Kept(key))
        return [job for job in jobs if not stands[job.case.key]]

    async def _job_for(self, case: Case) -> Job | None:
        """None for a case that this device has no means to run."""
        sweep = self._sweep
        case = self._as_asked(case)
        order = Order(sweep.workshop, case, self._device, self._profile, sweep.settings.verify)
        try:
            with log.bound(case=case.key):
                return await prepare_job(order, self._preparer.prepare)
        except CaseError as error:
            self._give_up(case, error.failure)
        except OSError as error:
            self._give_up(case, controller_failure(error))
        return None

    def _give_up(self, case: Case, failure: Failure) -> None:
        if case.key in self._board.earlier and not _leaves_earlier_result_in_doubt(failure.cause):
            self._board.record(Kept(case.key))
        else:
            self._board.record(Declined(self._device.name, case.key, failure))
