"""A pair of cases: when it has had enough samples, and the verdicts that they give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ireebench_async.analysis import paired
from ireebench_async.core.provenance import COUNTS
from ireebench_async.core.result import LATENCY, Comparison, Ratio, Verdict
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.base import Study
from ireebench_async.metrics.table import METRICS, STUDY_OF, margin_of
from ireebench_async.sweep.job import Job, Progress
from ireebench_async.sweep.sampling import is_out_of_repeats

PAIR_BUDGET_SECONDS = 120.0


class Taken(Protocol):
    """A launch, or a study's sample."""

    @property
    def metrics(self) -> Mapping[str, float]: ...
    @property
    def throttled(self) -> str | None: ...
    @property
    def seconds(self) -> float: ...


class _Sides(NamedTuple):
    a: Sequence[Taken]
    b: Sequence[Taken]

    @property
    def clean_pairs(self) -> list[tuple[Taken, Taken]]:
        """A throttled sample takes its partner out too."""
        pairs = zip(self.a, self.b, strict=False)
        return [(a, b) for a, b in pairs if not a.throttled and not b.throttled]

    def values(self, metric: str) -> list[tuple[float, float]]:
        pairs = ((a.metrics.get(metric), b.metrics.get(metric)) for a, b in self.clean_pairs)
        return [(a, b) for a, b in pairs if a and b]


def judged_metrics(jobs: Sequence[Job]) -> tuple[str, ...]:
    asked = jobs[0].case.metrics
    trial = jobs[0].trial
    if not trial:
        return asked or (LATENCY,)
    if trial.judge:  # it passes or fails
        return ()
    return tuple(name for name in asked or COUNTS if name in COUNTS)


def progress_in(job: Job, study: type[Study]) -> Progress:
    return next(progress for progress in job.studies if isinstance(progress.study, study))


def _sides(jobs: Sequence[Job], study: type[Study] | None) -> _Sides:
    if study:
        return _Sides(*(progress_in(job, study).samples for job in jobs))
    return _Sides(*(job.launches for job in jobs))


def _verdict(sides: _Sides, metric: str, settings: Settings) -> tuple[Verdict, Ratio | None]:
    pairs = sides.values(metric)
    if not pairs:
        return "inconclusive", None
    return paired.judge(
        [a for a, _ in pairs],
        [b for _, b in pairs],
        margin=margin_of(metric, settings),
        comparisons=settings.comparisons,
        sequential=not settings.launches,
        better=METRICS[metric].better,
    )


def is_decided(jobs: Sequence[Job], settings: Settings, study: type[Study] | None = None) -> bool:
    """Whether the pair has had enough samples of that study, or else enough ordinary launches."""
    if study and any(progress_in(job, study).obstacle for job in jobs):
        return True
    sides = _sides(jobs, study)
    count = len(sides.clean_pairs)
    if is_out_of_repeats(len(sides.a), count, settings):
        return True
    if settings.launches:
        return count >= settings.launches
    if count < paired.FEWEST_PAIRS:
        return False
    spent = sum(each.seconds for side in sides for each in side)
    if count >= paired.MOST_PAIRS or spent >= (settings.case_budget or PAIR_BUDGET_SECONDS):
        return True
    # Another launch does not bring a metric that none has had.
    own = [
        name for name in judged_metrics(jobs) if STUDY_OF.get(name) is study and sides.values(name)
    ]
    return all(_verdict(sides, name, settings)[0] != "inconclusive" for name in own)


def _exact_verdict(jobs: Sequence[Job], metric: str, margin: float) -> tuple[Verdict, Ratio | None]:
    a, b = (job.provenance.counts.get(metric) for job in jobs)
    if not a or not b:
        return "inconclusive", None
    ratio = Ratio(b / a, b / a, b / a)
    return paired.verdict_on(ratio, margin, METRICS[metric].better), ratio


def comparison_of(jobs: Sequence[Job], metric: str, device: str, settings: Settings) -> Comparison:
    sides = _sides(jobs, STUDY_OF.get(metric))
    if METRICS[metric].is_exact:
        verdict, ratio = _exact_verdict(jobs, metric, margin_of(metric, settings))
    else:
        verdict, ratio = _verdict(sides, metric, settings)
    a, b = jobs
    return Comparison(
        device=device,
        verdict=verdict,
        ratio=ratio,
        case=b.case.key,
        baseline=a.case.key,
        pairs=len(sides.values(metric)),
        metric=metric,
        error=None if ratio else _why_no_ratio(jobs, metric),
    )


def _why_no_ratio(jobs: Sequence[Job], metric: str) -> str:
    study = STUDY_OF.get(metric)
    reasons: list[str | None] = []
    if study:
        for progress in (progress_in(job, study) for job in jobs):
            reasons += [progress.obstacle, *(each.absent.get(metric) for each in progress.samples)]
    if not METRICS[metric].is_exact and not _sides(jobs, study).clean_pairs:
        reasons.append("each pair had a throttled launch")
    return next(filter(None, reasons), "it is not known for both sides")


def same_bytes(jobs: Sequence[Job], metric: str, device: str) -> Comparison:
    a, b = jobs
    return Comparison(
        device=device,
        verdict="same",
        ratio=Ratio(1.0, 1.0, 1.0),
        case=b.case.key,
        baseline=a.case.key,
        metric=metric,
        has_same_bytes=True,
    )
