"""Feeding a device's backlog: its groups are built in order, and each is offered as soon as it is ready."""

import os
from collections.abc import Iterator

import anyio

from ireebench_async.core.case import Case, Group
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Profile
from ireebench_async.support.tasks import gather, task_group
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.job import Job, unmeasured
from ireebench_async.sweep.pool import Backlog, Work
from ireebench_async.sweep.prepare import prepare


def longest_first(sweep: Sweep, groups: list[Group]) -> list[Group]:
    """By how long each took last time. Those never seen go first, the largest file leading."""

    def length(group: Group) -> tuple[float, int]:
        seconds = [
            sweep.shop.cache.recall("durations", case.key, float) or float("inf")
            for case in group.cases
        ]
        source = group.cases[0].model.source
        return max(seconds), os.path.getsize(source) if os.path.isfile(source) else 0

    return sorted(groups, key=length, reverse=True)


async def supply(
    sweep: Sweep, backlog: Backlog, groups: list[Group], device: Device, profile: Profile
) -> None:
    pool = backlog.pool

    async def job_for(case: Case) -> Job | None:
        previous = sweep.previous.get((pool.slot, case.key))
        try:
            job = await prepare(sweep.shop, case, device, profile, verify=sweep.settings.verify)
        except CaseError as error:
            if previous and (
                error.cause.is_retryable or error.cause in (Cause.MISSING_FILE, Cause.UNSUPPORTED)
            ):
                pool.mark_done(case.key)  # nothing says that it changed
            else:
                pool.outdated.add(case.key)
                pool.decline(unmeasured(case, device, sweep.settings, error.failure))
            return None
        if previous and previous.fingerprint == job.recipe.fingerprint:
            pool.mark_done(case.key)
            return None
        if previous:
            pool.outdated.add(case.key)
        return job

    async def build(remaining: Iterator[Group]) -> None:
        for group in remaining:
            found = (
                [await job_for(group.cases[0])]
                if len(group.cases) == 1
                else await gather(job_for, group.cases)
            )
            if jobs := [job for job in found if job]:
                backlog.add(Work(jobs, group.paired))
            await anyio.lowlevel.checkpoint()

    ordered = iter(longest_first(sweep, groups) if device.pool else groups)
    async with task_group() as builders:
        for _ in range(
            min(len(groups), sweep.shop.jobs + 1)
        ):  # one more, so that a download idles no core
            builders.start_soon(build, ordered)
    backlog.finish_building()
