"""Everything that a report says about a run, gathered once for all formats."""

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from ireebench_async.core.brief import Brief
from ireebench_async.core.difference import Contrast, Growth
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Conclusion, Problem
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import LATENCY, Comparison, Identity, Ratio, Result
from ireebench_async.metrics.table import METRICS, STUDY_OF, title_of
from ireebench_async.record import trends
from ireebench_async.record.conclusion import Findings, conclude
from ireebench_async.record.describe import in_words
from ireebench_async.record.history import Change, History, Point
from ireebench_async.record.journal import JOURNAL, read_state
from ireebench_async.record.pairs import contrast_of_pairs
from ireebench_async.record.request import Request, read_request
from ireebench_async.record.shelf import Shelf
from ireebench_async.record.state import RunState
from ireebench_async.record.verdict import NightlyVerdict, Suspect, read_verdict
from ireebench_async.suite.plans import PairPlan
from ireebench_async.views.advice import tuning_advice
from ireebench_async.views.alerts import new_over_old
from ireebench_async.views.contrast import Tone, percent
from ireebench_async.views.grid import Grid, grid_of
from ireebench_async.views.ranking import family_of
from ireebench_async.views.troubles import Trouble, troubles

# In the order in which they are listed.
_OUTCOMES = {
    "confirmed": "confirmed by A/B",
    "known": "still slower",
    "inconclusive": "suspect, not confirmed",
    "environment": "slower with the same bytes",
    "fixed": "fixed",
    "improved": "faster, by A/B",
    "unconfirmed": "faster, not confirmed",
    "cleared": "cleared by A/B",
}
# What no A/B has decided has no colour.
_TONES: dict[str, Tone] = {
    "confirmed": "worse",
    "known": "worse",
    "fixed": "better",
    "improved": "better",
}
_RECENT_POINTS = 60
_MOST_DETAILED = 5_000  # cases


@dataclass(frozen=True)
class Item:
    """One entry under "What changed"."""

    device: str
    case: str
    ratio: float
    label: str
    alarming: bool
    detail: str = ""
    dispatches: tuple[Growth, ...] = ()
    trace: str | None = None
    metric: str = LATENCY
    tone: Tone = ""

    @property
    def change(self) -> str:
        """It names its metric, unless that is the latency."""
        if self.metric == LATENCY:
            return percent(self.ratio)
        return f"{percent(self.ratio)} {title_of(self.metric)}"


def beside_alerts(items: Iterable[Item], verdict: NightlyVerdict) -> list[Item]:
    """Those that no alert tells of."""
    return [item for item in items if not (item.alarming and verdict.alerts)]


@dataclass
class Report:
    folder: Path
    conclusion: Conclusion
    results: list[Result] = field(default_factory=list)  # those that get tables and plots
    every: Shelf = field(default_factory=Shelf)  # if there are more
    profiles: dict[str, Profile] = field(default_factory=dict)
    failed_devices: dict[str, str] = field(default_factory=dict)
    never_run: list[Identity] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    verdict: NightlyVerdict = field(default_factory=NightlyVerdict)
    changed: list[Item] = field(default_factory=list)
    advice: str = ""
    contrast: Contrast | None = None  # if it is of a comparison
    # These two are by device, case and metric.
    series: dict[tuple[str, str, str], list[Point]] = field(default_factory=dict)
    steps: dict[tuple[str, str, str], list[Change]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.every:
            for result in self.results:
                self.every.put(result)

    @property
    def briefs(self) -> Collection[Brief]:
        return self.every.briefs.values()

    @property
    def abridgement(self) -> str:
        """Empty unless the run is large."""
        if len(self.results) >= len(self.every):
            return ""
        return (
            f"Only {len(self.results):,} of the {len(self.every):,} cases have tables and plots "
            "here. `ireebench export` has every number."
        )

    @property
    def commit(self) -> str | None:
        return next((result.commit for result in self.results if result.commit), None)

    def count(self, status: str) -> int:
        return sum(brief.status == status for brief in self.briefs)

    @property
    def other_changes(self) -> list[Item]:
        return beside_alerts(self.changed, self.verdict)

    @cached_property
    def troubles(self) -> list[Trouble]:
        expected = self.verdict.expected_failures
        return troubles(self.briefs, self.failed_devices, self.never_run, expected)

    @cached_property
    def grid(self) -> Grid | None:
        return grid_of(self.briefs, self.never_run, self.verdict.expected_failures)

    @property
    def headline(self) -> str:
        return self.conclusion.headline


def _between(ratio: Ratio) -> str:
    return f"between {percent(ratio.low)} and {percent(ratio.high)}"


def _label(suspect: Suspect) -> str:
    label = _OUTCOMES[suspect.outcome]
    if suspect.metric == LATENCY:
        return label
    if suspect.metric in METRICS and METRICS[suspect.metric].is_exact:
        label = re.sub(",? by A/B", "", label)  # which an exact number does not need
    return label.replace("slower", "worse").replace("faster", "better")


def _suspect_item(suspect: Suspect) -> Item:
    details = []
    if suspect.ratio and suspect.ratio.low < suspect.ratio.high:
        details.append(_between(suspect.ratio))
    if suspect.outcome == "confirmed" and suspect.since:
        details.append(f"since {suspect.since}")
    if suspect.last_good:
        is_good_news = suspect.outcome in ("improved", "unconfirmed")
        details.append(f"{'against' if is_good_news else 'last good:'} {suspect.last_good}")
    if suspect.repeat:
        details.append("this may have reached you before")
    if suspect.note:
        details.append(suspect.note)
    return Item(
        suspect.device,
        suspect.case,
        ratio=new_over_old(suspect),
        label=_label(suspect),
        metric=suspect.metric,
        alarming=suspect.outcome == "confirmed",
        tone=_TONES.get(suspect.outcome, ""),
        detail="; ".join(details),
        dispatches=suspect.dispatches,
        trace=suspect.capture,
    )


def night_items(verdict: NightlyVerdict) -> list[Item]:
    order = list(_OUTCOMES)
    lines = verdict.lines
    return [_suspect_item(line) for line in sorted(lines, key=lambda it: order.index(it.outcome))]


def _comparison_item(comparison: Comparison, ratio: Ratio) -> Item:
    return Item(
        comparison.device,
        comparison.case,
        ratio.estimate,
        label=f"A/B: {in_words(comparison.verdict, comparison.metric)}",
        alarming=comparison.verdict == "slower",
        detail=f"{_between(ratio)}, from {comparison.pairs} pairs" if comparison.pairs else "",
        metric=comparison.metric,
    )


def _step_item(change: Change) -> Item:
    details = [f"since {change.commit}"] if change.commit else []
    if change.note:
        details.append(change.note)
    return Item(
        change.device,
        change.case,
        change.ratio,
        label="step in the history",
        metric=change.metric,
        alarming=False,
        detail="; ".join(details),
    )


def _add_series(report: Report, history: History, results: Iterable[Result]) -> None:
    """Of the latency, of what was asked for, and of what has changed."""
    changed = {(item.device, item.case, item.metric) for item in report.changed}
    for result in results:
        for metric in result.intervals:
            key = (result.device, result.case, metric)
            if metric != LATENCY and metric not in STUDY_OF and key not in changed:
                continue
            if series := history.series_of(result, metric):
                report.series[key] = history.points(series.id)[-_RECENT_POINTS:]


def add_history(report: Report, history: History) -> None:
    changes = trends.changes(history)
    stepped = {(change.device, change.case) for change in changes}
    stepped -= {(result.device, result.case) for result in report.results}
    others = (report.every[it.identity] for it in report.briefs if (it.device, it.case) in stepped)
    _add_series(report, history, chain(report.results, others))
    already_listed = {(item.device, item.case, item.metric) for item in report.changed}
    step_items = []
    for change in changes:
        key = (change.device, change.case, change.metric)
        is_recent = any(point.time == change.time for point in report.series.get(key, ()))
        if not is_recent:
            continue
        report.steps.setdefault(key, []).append(change)
        is_over = change.accepted or change.fixed_at
        if not is_over and key not in already_listed:
            step_items.append(_step_item(change))
    report.changed += sorted(step_items, key=lambda item: -abs(math.log(item.ratio)))


def _request_of(folder: Path) -> Request | None:
    with suppress(UsageError):
        return read_request(folder)
    return None


def _detailed(state: RunState, changed: Iterable[Item]) -> list[Result]:
    """Of a large run: what has changed, and then the first ones.

    A model's cases on one device stay together, or its contest could have the wrong winner.
    """
    if len(state.briefs) <= _MOST_DETAILED:
        return state.results

    def contest_of(brief: Brief) -> tuple[str, str]:
        return brief.slot, family_of(brief.model)

    places = {(item.device, item.case) for item in changed}
    notable = (brief for brief in state.briefs if (brief.device, brief.case) in places)
    chosen = set(map(contest_of, islice(chain(notable, state.briefs), _MOST_DETAILED)))
    return list(state.results_where(lambda brief: contest_of(brief) in chosen))


def report_of(
    folder: Path,
    request: Request | None,
    state: RunState,
    verdict: NightlyVerdict,
    conclusion: Conclusion,
) -> Report:
    compared = [
        _comparison_item(comparison, comparison.ratio)
        for comparison in state.comparisons
        if comparison.ratio
    ]
    changed = night_items(verdict) + compared
    results = _detailed(state, changed)
    contrast = None
    if request and (state.comparisons or isinstance(request.plan, PairPlan)):
        contrast = contrast_of_pairs(request, state)
    return Report(
        folder,
        conclusion,
        every=state.by_identity,
        results=results,
        profiles=state.profiles,
        failed_devices=state.failed_devices,
        never_run=state.never_run,
        comparisons=state.comparisons,
        verdict=verdict,
        changed=changed,
        advice=tuning_advice(request, results),
        contrast=contrast,
    )


def _conclusion_of(
    folder: Path, request: Request | None, state: RunState, verdict: NightlyVerdict | None
) -> Conclusion:
    """The journal's. The first release left none there, and nor does a run that was killed."""
    if state.conclusion and state.conclusion.headline:
        return state.conclusion
    findings = None
    if verdict:
        findings = Findings(verdict.worse, expected_failures=verdict.expected_failures)
    if not state.conclusion and (folder / JOURNAL).exists():
        state.apply(Problem("unfinished", "The run is still going on, or was killed"))
    return conclude(request, state, findings)


def gather_report(folder: Path, history: History) -> Report:
    request = _request_of(folder)  # first, so that the results can reuse the memory of its parsing
    state = read_state(folder)
    verdict = read_verdict(folder)
    conclusion = _conclusion_of(folder, request, state, verdict)
    report = report_of(folder, request, state, verdict or NightlyVerdict(), conclusion)
    add_history(report, history)
    return report
