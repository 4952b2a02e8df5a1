"""Everything that a report says about a run, gathered once for all formats."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from ireebench_async.record import trends
from ireebench_async.record.history import History, Point
from ireebench_async.record.overview import Overview, read_overview
from ireebench_async.record.verdict import Growth, NightlyVerdict, read_verdict

_OUTCOMES = {
    "confirmed": "confirmed by A/B",
    "known": "still slower",
    "inconclusive": "suspect, not confirmed",
    "environment": "slower with the same bytes",
    "cleared": "cleared by A/B",
}
_RECENT_POINTS = 60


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


@dataclass
class Report(Overview):
    verdict: NightlyVerdict = field(default_factory=NightlyVerdict)
    changed: list[Item] = field(default_factory=list)
    series: dict[tuple[str, str], list[Point]] = field(default_factory=dict)
    steps: dict[tuple[str, str], list[trends.Change]] = field(default_factory=dict)

    @property
    def commit(self) -> str | None:
        return next((result.commit for result in self.results if result.commit), None)

    def count(self, status: str) -> int:
        return sum(result.status == status for result in self.results)

    @property
    def headline(self) -> str:
        slower = sum(item.alarming for item in self.changed)
        missing = self.count("failed") + len(self.never_run)
        first = (
            f"{slower:,} confirmed slowdown{'s' * (slower != 1)}"
            if slower
            else "No confirmed slowdown"
        )
        return f"{first}; {missing:,} case{'s' * (missing != 1)} missing" if missing else first


def night_items(verdict: NightlyVerdict) -> list[Item]:
    items = []
    for each in sorted(
        verdict.suspects, key=lambda suspect: list(_OUTCOMES).index(suspect.outcome)
    ):
        interval = (
            f"between {each.ratio.low - 1:+.1%} and {each.ratio.high - 1:+.1%}"
            if each.ratio
            else ""
        )
        detail = "; ".join(
            filter(None, [interval, each.last_good and f"last good: {each.last_good}", each.note])
        )
        ratio = each.ratio.estimate if each.ratio else each.against_history
        items.append(
            Item(
                each.device,
                each.case,
                ratio,
                _OUTCOMES[each.outcome],
                each.outcome == "confirmed",
                detail,
                each.dispatches,
                each.trace,
            )
        )
    return items


def gather_report(folder: Path, history: History) -> Report:
    report = Report(**vars(read_overview(folder)), verdict=read_verdict(folder) or NightlyVerdict())
    report.changed = night_items(report.verdict)
    for each in report.comparisons:
        if each.ratio:
            detail = f"between {each.ratio.low - 1:+.1%} and {each.ratio.high - 1:+.1%}, from {each.pairs} pairs"
            report.changed.append(
                Item(
                    each.device,
                    each.case,
                    each.ratio.estimate,
                    f"A/B: {each.verdict}",
                    each.verdict == "slower",
                    detail,
                )
            )
    for result in report.results:
        if result.latency_ns and (series := history.series_of(result)):
            report.series[result.device, result.case] = history.points(series[0])[-_RECENT_POINTS:]
    listed, stepped = {(item.device, item.case) for item in report.changed}, []
    for change in trends.changes(history):
        key = change.device, change.case
        if (points := report.series.get(key)) and any(
            point.time == change.time for point in points
        ):
            report.steps.setdefault(key, []).append(change)
            if not change.accepted and key not in listed:
                detail = "; ".join(
                    filter(None, [change.commit and f"since {change.commit}", change.note])
                )
                stepped.append(Item(*key, change.ratio, "step in the history", False, detail))
    report.changed += sorted(stepped, key=lambda item: -abs(math.log(item.ratio)))
    return report
