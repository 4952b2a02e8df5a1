"""When a case, or a pair of cases, has had enough launches."""

from collections.abc import Sequence

from ireebench_async.analysis import paired
from ireebench_async.analysis.intervals import FEWEST_ADAPTIVE, has_converged
from ireebench_async.core.result import Comparison, Ratio, Verdict
from ireebench_async.core.settings import Settings
from ireebench_async.sweep.job import Job

CASE_BUDGET_SECONDS = 8.0
PAIR_BUDGET_SECONDS = 120.0
_MOST_ADAPTIVE = 200
_SPARE_LAUNCHES = 5  # how many throttled launches are repeated, at the least


def _out_of_repeats(launched: int, counted: int, settings: Settings) -> bool:
    return launched - counted > max(_SPARE_LAUNCHES, settings.launches or counted)


def is_sampled(job: Job, settings: Settings) -> bool:
    latencies = job.latencies
    if _out_of_repeats(len(job.launches), len(latencies), settings):
        return True
    if settings.launches:
        return len(latencies) >= settings.launches
    out_of_time = (
        job.spent >= (settings.case_budget or CASE_BUDGET_SECONDS)
        or len(latencies) >= _MOST_ADAPTIVE
    )
    return has_converged(latencies, settings.precision) or (
        out_of_time and len(latencies) >= FEWEST_ADAPTIVE
    )


def clean_pairs(jobs: Sequence[Job]) -> list[tuple[float, float]]:
    pairs = zip(jobs[0].launches, jobs[1].launches, strict=False)
    return [(a.latency_ns, b.latency_ns) for a, b in pairs if not (a.throttled or b.throttled)]


def verdict_of(jobs: Sequence[Job], settings: Settings) -> tuple[Verdict, Ratio | None]:
    if not (pairs := clean_pairs(jobs)):
        return "inconclusive", None
    a, b = zip(*pairs, strict=True)
    return paired.judge(
        a,
        b,
        margin=settings.margin,
        comparisons=settings.comparisons,
        sequential=not settings.launches,
    )


def is_decided(jobs: Sequence[Job], settings: Settings) -> bool:
    count = len(clean_pairs(jobs))
    if _out_of_repeats(len(jobs[0].launches), count, settings):
        return True
    if settings.launches:
        return count >= settings.launches
    if count < paired.FEWEST_PAIRS:
        return False
    out_of_time = jobs[0].spent + jobs[1].spent >= (settings.case_budget or PAIR_BUDGET_SECONDS)
    return (
        out_of_time or count >= paired.MOST_PAIRS or verdict_of(jobs, settings)[0] != "inconclusive"
    )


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
    )
