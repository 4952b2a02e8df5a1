"""When a case, or a pair of cases, has had enough launches."""

import math
from collections.abc import Sequence

from ireebench_async.analysis import paired
from ireebench_async.analysis.intervals import FEWEST_ADAPTIVE, has_converged
from ireebench_async.core.result import Comparison, Launch, Ratio, Verdict
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.table import metric_named
from ireebench_async.sweep.job import Job

CASE_BUDGET_SECONDS = 8.0
PAIR_BUDGET_SECONDS = 120.0
_MOST_ADAPTIVE = 200
_LEAD_AFTER_ONE_LAUNCH = 0.4  # that decides a race. After N launches, an Nth of it does
_FEWEST_TO_DECIDE = 2
_SPARE_LAUNCHES = 5  # how many throttled launches are repeated, at the least


def _is_out_of_repeats(launched: int, counted: int, settings: Settings) -> bool:
    throttled = launched - counted
    return throttled > max(_SPARE_LAUNCHES, settings.launches or counted)


def is_sampled(job: Job, settings: Settings) -> bool:
    values = job.values(settings.metric)
    if _is_out_of_repeats(len(job.launches), len(values), settings):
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


def clean_pairs(jobs: Sequence[Job]) -> list[tuple[Launch, Launch]]:
    """A throttled launch takes its partner out too."""
    pairs = zip(jobs[0].launches, jobs[1].launches, strict=False)
    return [(a, b) for a, b in pairs if not a.throttled and not b.throttled]


def verdict_of(jobs: Sequence[Job], settings: Settings) -> tuple[Verdict, Ratio | None]:
    pairs = clean_pairs(jobs)
    if not pairs:
        return "inconclusive", None
    metric = metric_named(settings.metric)
    return paired.judge(
        [a.metrics[metric.name] for a, _ in pairs],
        [b.metrics[metric.name] for _, b in pairs],
        margin=settings.margin,
        comparisons=settings.comparisons,
        sequential=not settings.launches,
        better=metric.better,
    )


def is_decided(jobs: Sequence[Job], settings: Settings) -> bool:
    count = len(clean_pairs(jobs))
    if _is_out_of_repeats(len(jobs[0].launches), count, settings):
        return True
    if settings.launches:
        return count >= settings.launches
    if count < paired.FEWEST_PAIRS:
        return False
    spent = sum(job.spent for job in jobs)
    if count >= paired.MOST_PAIRS or spent >= (settings.case_budget or PAIR_BUDGET_SECONDS):
        return True
    verdict, _ = verdict_of(jobs, settings)
    return verdict != "inconclusive"


def comparison_of(jobs: Sequence[Job], device: str, settings: Settings) -> Comparison:
    a, b = jobs
    verdict, ratio = verdict_of(jobs, settings)
    return Comparison(
        device=device,
        verdict=verdict,
        ratio=ratio,
        case=b.case.key,
        baseline=a.case.key,
        pairs=len(clean_pairs(jobs)),
        metric=settings.metric,
    )
