"""After a group's timings: the samples of its studies, and what those come to."""

from collections.abc import Iterator

import anyio
from msgspec.structs import replace

from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import Interval, Studied
from ireebench_async.core.text import listed
from ireebench_async.device.session import Session
from ireebench_async.metrics.base import Findings
from ireebench_async.metrics.bench import Unmeasurable
from ireebench_async.metrics.table import METRICS
from ireebench_async.sweep.bench import JobBench
from ireebench_async.sweep.job import Job, Progress
from ireebench_async.sweep.steadiness import Steadiness


class Student:
    """Takes samples for one lane."""

    def __init__(self, session: Session, steadiness: Steadiness) -> None:
        self._session = session
        self._steadiness = steadiness

    async def add_sample(
        self, job: Job, progress: Progress, gpu: Gpu | None, *, is_paired: bool
    ) -> None:
        study = progress.study
        if gpu and self._steadiness.sharing.has_company:
            await self._steadiness.sharing.wait(gpu)
        bench = JobBench(self._session, job, gpu, is_paired=is_paired)
        started = anyio.current_time()
        try:
            sample = await study.take(bench)
        except Unmeasurable as obstacle:
            progress.obstacle = str(obstacle)
            return
        except CaseError as error:
            raise CaseError(error.cause, f"for --metric {study.name}, {error}") from None
        sample.seconds = anyio.current_time() - started
        sample.throttled = next(filter(None, self._disturbances(job, progress, bench, gpu)), None)
        progress.samples.append(sample)
        if sample.throttled:
            text = f"a sample for {study.name} is left out: {sample.throttled}"
            self._session.report.note("warning", text, job.case.key)

    def _disturbances(
        self, job: Job, progress: Progress, bench: JobBench, gpu: Gpu | None
    ) -> Iterator[str | None]:
        for observation in bench.observations:
            if progress.study.invites_throttling:
                yield self._steadiness.sharing.disturbance(observation.gpu_users)
                continue
            judgement = self._steadiness.judge(observation, job.recipe.cpus, gpu)
            yield judgement.throttled
            if judgement.cap != job.cap:
                yield "the cap on its clocks was not that of the timings"


def _why_absent(progress: Progress, metric: str) -> str | None:
    """None for one that was not wanted."""
    if progress.obstacle:
        return progress.obstacle
    if not progress.counted:
        return f"every sample was throttled: {progress.samples[-1].throttled}"
    reasons = (sample.absent.get(metric) for sample in progress.counted)
    return next(filter(None, reasons), None)


def _absence_notes(absent: dict[str, str]) -> Iterator[str]:
    for why in dict.fromkeys(absent.values()):
        titles = [METRICS[name].title for name in absent if absent[name] == why]
        yield f"No {listed(titles, 'or')}: {why}"


def _findings(progress: Progress) -> Findings:
    findings = Findings({})
    if progress.counted and not progress.obstacle:
        findings = progress.study.conclude(progress.counted)
    missing = (each.name for each in progress.study.metrics if each.name not in findings.metrics)
    reasons = {name: _why_absent(progress, name) for name in missing}
    absent = {name: why for name, why in reasons.items() if why}
    notes = (*findings.studied.notes, *_absence_notes(absent))
    studied = replace(findings.studied, samples=len(progress.counted), absent=absent, notes=notes)
    return Findings(findings.metrics, studied)


def conclude_studies(job: Job) -> tuple[dict[str, Interval], dict[str, Studied]]:
    """Their metrics, and the rest by study."""
    metrics: dict[str, Interval] = {}
    studies = {}
    for progress in job.studies:
        if progress.samples or progress.obstacle:
            findings = _findings(progress)
            metrics |= findings.metrics
            studies[progress.study.name] = findings.studied
    return metrics, studies
