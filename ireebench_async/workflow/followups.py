"""Following up stored results on their devices: confirm, bisect, trace or rerun."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ireebench_async.analysis.dispatches import growth
from ireebench_async.core.case import Case, Group
from ireebench_async.core.errors import UsageError
from ireebench_async.core.key import Side
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import latency, plural
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.conclusion import Findings
from ireebench_async.record.contrast import measured_of
from ireebench_async.record.describe import in_words, remarks
from ireebench_async.record.history_jobs import Action, Finding
from ireebench_async.record.history_runs import Run
from ireebench_async.record.request import Request, read_request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plans import StoredPlan, stored_case
from ireebench_async.views.contrast import interval_of, percent
from ireebench_async.views.growth import growth_rows
from ireebench_async.workflow.bisect import Bisected, bisect
from ireebench_async.workflow.builds import Builds, RunBuilds, StoredSuiteBuilds, commits_in
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct
from ireebench_async.workflow.reaching import measuring_as, stored_request
from ireebench_async.workflow.reruns import Pair, Reruns
from ireebench_async.workflow.sides import RunSide
from ireebench_async.workflow.subjects import Subject, folders_of, is_at_hand
from ireebench_async.workflow.suspects import Answer

_MOST_DISPATCHES = 8
_TONES: dict[str, Any] = {"slower": "worse", "faster": "better"}


@dataclass(frozen=True)
class Followup:
    subjects: Sequence[Subject]
    between: Sequence[tuple[Run, Result]]  # for a bisection
    out: Path
    devices_file: Path | None = None
    git: tuple[Path, str] | None = None  # a repository, and the command that builds a commit

    def request(self, command: str) -> Request:
        """It measures, and judges, as their night did."""
        folders = folders_of(self.subjects)
        settings = measuring_as(folders, Settings())
        if folders:
            then = read_request(folders[-1]).settings
            settings = replace(settings, margin=then.margin, margins=then.margins)
            if command == "replay":
                settings = replace(settings, launches=then.launches)
        names = {subject.result.device for subject in self.subjects}
        return stored_request(command, folders, names, self.devices_file, settings)


@dataclass(frozen=True)
class Answered:
    outcome: Outcome
    headline: str
    findings: Sequence[Finding] = ()

    @property
    def has_failed(self) -> bool:
        has_gaps = any(finding.tone == "failed" for finding in self.findings)
        has_problems = bool(self.outcome.folder.state.problems)
        return has_gaps or has_problems


def _tally(findings: Sequence[Finding], done: str) -> str:
    failed = sum(finding.tone == "failed" for finding in findings)
    parts = [f"{plural(len(findings) - failed, 'case')} {done}"]
    if failed:
        parts.append(f"{failed} failed")
    return "; ".join(parts)


def _pair_finding(subject: Subject, answer: Answer) -> Finding:
    result = subject.result
    if not answer.ratio:
        return Finding(result.device, result.case, answer.error, "failed")
    assert subject.good_run
    change = f"{percent(answer.ratio.estimate)} ({interval_of(answer.ratio)})"
    verdict = in_words(answer.verdict, subject.metric)
    text = f"{verdict}: {change} at {subject.run.title}, against {subject.good_run.title}"
    return Finding(result.device, result.case, text, _TONES.get(answer.verdict, ""))


async def _confirm(followup: Followup, front_end: FrontEnd) -> Answered:
    answers: list[Answer] = []
    subjects = followup.subjects

    async def work(folder: RunFolder) -> Findings:
        pairs = []
        for subject in subjects:
            assert subject.good
            assert subject.good.recipe
            pairs.append(Pair(subject.result, subject.good.recipe, (subject.metric,)))
        by_pair = await Reruns(folder, front_end.sweeper).compare(pairs)
        answers.extend(own[each.metric] for each, own in zip(subjects, by_pair, strict=True))
        worse = [
            it.metric for it, own in zip(subjects, answers, strict=True) if own.verdict == "slower"
        ]
        return Findings(worse, is_clear=True)

    folder = RunFolder.create(followup.out, followup.request("compare"))
    outcome = await conduct(folder, front_end, work)
    verdicts = [answer.verdict if answer.ratio else "failed" for answer in answers]
    counts = (f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
    findings = list(map(_pair_finding, subjects, answers))
    return Answered(outcome, f"Rerun in pairs: {', '.join(counts)}", findings)


async def _replay(
    followup: Followup, front_end: FrontEnd, groups: Sequence[tuple[Case, ...]], **settings: Any
) -> Outcome:
    """`groups` has one for each subject."""
    by_device: dict[str, list[Group]] = {}
    for subject, cases in zip(followup.subjects, groups, strict=True):
        by_device.setdefault(subject.result.device, []).append(Group(cases))
    plan = StoredPlan(by_device)
    request = followup.request("replay")
    request = replace(
        request,
        plan=plan,
        devices=plan.devices_among(request.devices),
        settings=replace(request.settings, **settings),
    )
    return await conduct(RunFolder.create(followup.out, request), front_end, front_end.sweeper)


def _result_in(outcome: Outcome, then: Result, key: str) -> Result | None:
    """On the queue, a twin may have done it."""
    own = (each for each in outcome.results if each.case == key)
    return next(
        (each for each in own if then.device == each.device or then.slot == each.slot), None
    )


def _failure(outcome: Outcome, then: Result, now: Result | None) -> Finding:
    why = (now and now.error) or outcome.folder.state.failed_devices.get(then.device)
    return Finding(then.device, then.case, why or "it was not measured", "failed")


def _rerun_finding(outcome: Outcome, subject: Subject) -> Finding:
    then = subject.result
    now = _result_in(outcome, then, then.case)
    name = LATENCY if METRICS[subject.metric].is_exact else subject.metric
    if not now or now.status != "ok" or name not in now.intervals:
        return _failure(outcome, then, now)
    metric = METRICS[name]
    value = now.intervals[name].median
    text = f"{metric.title}: {metric.show(value)} now"
    if earlier := then.intervals.get(name):
        text += (
            f", {metric.show(earlier.median)} then ({percent(value / earlier.median)}, unpaired)"
        )
    notes = [note for note in remarks(now) if note != "not verified"]
    return Finding(now.device, now.case, "; ".join([text, *notes]))


async def _rerun(followup: Followup, front_end: FrontEnd) -> Answered:
    groups = []
    for subject in followup.subjects:
        assert subject.result.recipe
        case = stored_case(subject.result, subject.result.recipe)
        groups.append((replace(case, metrics=(subject.metric,)),))
    outcome = await _replay(followup, front_end, groups)
    findings = [_rerun_finding(outcome, subject) for subject in followup.subjects]
    return Answered(outcome, _tally(findings, "rerun with the same bytes"), findings)


def _trace_finding(outcome: Outcome, then: Result) -> Finding:
    before, after = (_result_in(outcome, then, side.tag(then.case)) for side in Side)
    if not after or after.status != "ok":
        return _failure(outcome, then, after)
    rows = growth_rows(growth(before.dispatches if before else (), after.dispatches))
    if not rows:
        dearest = after.dispatches[:_MOST_DISPATCHES]
        rows = [[each.name, "", latency(each.time_ns), ""] for each in dearest]
    if not after.trace:
        why = f"no trace: {after.trace_error or 'its runtime has none'}"
        if after.timeline:
            text = f"a timeline, since there is {why}"
            return Finding(after.device, then.case, text, trace=after.timeline, dispatches=rows)
        return Finding(after.device, then.case, why, "failed", dispatches=rows)
    return Finding(after.device, then.case, "traced", trace=after.trace, dispatches=rows)


async def _trace(followup: Followup, front_end: FrontEnd) -> Answered:
    groups = []
    for subject in followup.subjects:
        builds = {Side.A: subject.good, Side.B: subject.result}
        if not is_at_hand(subject.good):
            del builds[Side.A]
        recipes = {side: each.recipe for side, each in builds.items() if each and each.recipe}
        groups.append(tuple(stored_case(subject.result, it, side) for side, it in recipes.items()))
    traced = (Side.B.tag("*"),)
    outcome = await _replay(
        followup,
        front_end,
        groups,
        launches=1,
        dispatches=True,
        trace=traced,
        timeline_if_untraced=True,
    )
    findings = [_trace_finding(outcome, subject.result) for subject in followup.subjects]
    return Answered(outcome, _tally(findings, "traced"), findings)


async def _builds(followup: Followup) -> tuple[Request, Builds[Any]]:
    (subject,) = followup.subjects
    request = followup.request("bisect")
    request = replace(request, settings=replace(request.settings, metrics=(subject.metric,)))
    if not followup.git:
        names = [run.title for run, _ in followup.between]
        sides = [RunSide(run.title, measured_of([result])) for run, result in followup.between]
        stored = RunBuilds(names, sides)
        return stored.whole_request(request), stored
    folder = subject.run.folder
    good = subject.good_run and subject.good_run.commit
    if not folder or not good or not subject.run.commit:
        raise UsageError("to bisect commits, both runs need a --commit, and the later its folder.")
    repo, command = followup.git
    commits = await commits_in(repo, f"{good}..{subject.run.commit}")
    builds = StoredSuiteBuilds.of(
        repo, commits, command, read_request(folder).suite, subject.result
    )
    return replace(request, suite=builds.suite), builds


def _bisection_finding(subject: Subject, bisected: Bisected) -> Finding:
    place = (subject.result.device, subject.result.case)
    slower = in_words("slower", subject.metric)
    if bisected.problem:
        return Finding(*place, f"No answer: {bisected.problem}", "failed")
    if not bisected.ratio:
        return Finding(*place, f"The newest build is not {slower} than the oldest")
    which = "is" if len(bisected.first_slow) == 1 else "is among"
    text = f"The first that is {slower} {which} {', '.join(bisected.first_slow)}"
    return Finding(*place, f"{text} ({percent(bisected.ratio)} from end to end)", "worse")


async def _bisect(followup: Followup, front_end: FrontEnd) -> Answered:
    request, builds = await _builds(followup)
    bisected = await bisect(request, builds, followup.out, front_end)
    headline = f"Bisected {plural(len(builds.names), 'commit')}"
    if not followup.git:
        headline = (
            f"Bisected the {len(builds.names)} builds that the history has. "
            "For the commits between them, start the server with --repo and --build"
        )
    return Answered(
        bisected.outcome, headline, [_bisection_finding(followup.subjects[0], bisected)]
    )


FOLLOWUPS: dict[Action, Callable[[Followup, FrontEnd], Awaitable[Answered]]] = {
    "confirm": _confirm,
    "bisect": _bisect,
    "trace": _trace,
    "rerun": _rerun,
}
