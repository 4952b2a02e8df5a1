"""After a case's timings: the extra launches that say where its time goes."""

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import matches
from ireebench_async.device.session import Session
from ireebench_async.runtime.base import Explainer, Subject
from ireebench_async.runtime.table import runtime_of
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.job import Job


def wanted_tracer(job: Job, settings: Settings) -> Explainer | None:
    names = (job.case.key, job.case.model.name)
    if any(matches(name, pattern) for pattern in settings.trace for name in names):
        return runtime_of(job.case).explainers.get("trace")
    return None


async def explain(sweep: Sweep, session: Session, job: Job) -> None:
    """A failure here never costs the case its timing."""
    profiler = None
    if sweep.settings.dispatches:
        profiler = runtime_of(job.case).explainers.get("dispatches")
    tracer = wanted_tracer(job, sweep.settings)
    if not profiler and not tracer and not sweep.settings.timeline:
        return
    fastest = min(job.latencies)
    subject = Subject(session, sweep.workshop, job.case, job.recipe, fastest, sweep.folder)
    if profiler:
        await _add_dispatches(profiler, subject, job)
    if tracer:
        await _add_trace(tracer, subject, job, sweep.reported_mismatches)
    drawer = runtime_of(job.case).explainers.get("timeline")
    is_in_a_traces_place = sweep.settings.timeline_if_untraced and job.trace_error
    if drawer and (sweep.settings.timeline or is_in_a_traces_place):
        await _add_timeline(drawer, subject, job)


async def _add_dispatches(profiler: Explainer, subject: Subject, job: Job) -> None:
    try:
        job.dispatches = (await profiler(subject)).dispatches
    except (CaseError, OSError) as error:
        subject.session.report.note("warning", f"no dispatch table: {error}", job.case.key)


async def _add_timeline(drawer: Explainer, subject: Subject, job: Job) -> None:
    report = subject.session.report
    try:
        job.timeline = (await drawer(subject)).timeline
    except Unsupported as reason:
        job.note(f"No timeline: {reason}")
        report.note("warning", f"no timeline: {reason}", job.case.key)
    except (CaseError, OSError) as error:
        job.timeline_error = str(error)
        report.note("error", f"no timeline: {error}", job.case.key)


async def _add_trace(tracer: Explainer, subject: Subject, job: Job, reported: set[str]) -> None:
    try:
        explanation = await tracer(subject)
    except (CaseError, OSError) as error:
        job.trace_error = str(error)
        if job.trace_error not in reported:
            subject.session.report.note("error", f"no trace: {error}", job.case.key)
        # Every later case would fail in the same words.
        if isinstance(error, CaseError) and error.cause == Cause.TRACE_PROTOCOL:
            reported.add(job.trace_error)
    else:
        job.trace = explanation.trace
        job.trace_tool = explanation.trace_tool
