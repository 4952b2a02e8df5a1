"""When a case has had enough launches, and enough samples of a study."""

import math
from collections.abc import Sequence

from ireebench_async.analysis.intervals import FEWEST_ADAPTIVE, has_converged
from ireebench_async.core.settings import Settings
from ireebench_async.sweep.job import Job, Progress

CASE_BUDGET_SECONDS = 8.0
_MOST_ADAPTIVE = 200
_LEAD_AFTER_ONE_LAUNCH = 0.4  # that decides a race. After N launches, an Nth of it does
_FEWEST_TO_DECIDE = 2
_SPARE_LAUNCHES = 5  # how many throttled launches are repeated, at the least


def is_out_of_repeats(launched: int, counted: int, settings: Settings) -> bool:
    throttled = launched - counted
    return throttled > max(_SPARE_LAUNCHES, settings.launches or counted)


def is_sampled(job: Job, settings: Settings) -> bool:
    values = job.latencies
    if is_out_of_repeats(len(job.launches), len(values), settings):
        return True
    if settings.launches:
        return len(values) >= settings.launches
    if len(values) >= _MOST_ADAPTIVE or has_converged(values, settings.precision):
        return True
    is_out_of_time = job.spent >= (settings.case_budget or CASE_BUDGET_SECONDS)
    return is_out_of_time and len(values) >= FEWEST_ADAPTIVE


def _is_behind(job: Job, best: float) -> bool:
    """By its fastest launch, since what disturbs a launch only ever slows it."""
    values = job.latencies
    return bool(values) and min(values) > best * (1 + _LEAD_AFTER_ONE_LAUNCH / len(values))


def still_racing(jobs: Sequence[Job]) -> list[Job]:
    """The first is the one to beat, so one bad launch does not put it out."""
    best = min((value for job in jobs for value in job.latencies), default=math.inf)
    close = [job for job in jobs if not _is_behind(job, best)]
    if len(close) == 1:  # it has won
        close = [job for job in close if len(job.counted) < _FEWEST_TO_DECIDE]
    is_holder_owed = bool(jobs) and len(jobs[0].counted) < _FEWEST_TO_DECIDE
    return [job for job in jobs if job in close or (job is jobs[0] and is_holder_owed)]


def is_studied(progress: Progress, settings: Settings) -> bool:
    counted = len(progress.counted)
    if progress.obstacle or is_out_of_repeats(len(progress.samples), counted, settings):
        return True
    return counted >= progress.study.sample_count(settings.launches)
