"""Between a night and its history: what is to be judged, and keeping the rulings."""

from collections import defaultdict
from dataclasses import dataclass, field

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Recipe
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.table import METRICS, STUDY_OF, margin_of
from ireebench_async.record.history import History, Point
from ireebench_async.record.history_alerts import Alert, Slowdown
from ireebench_async.record.request import Request
from ireebench_async.workflow.baseline import baseline_of
from ireebench_async.workflow.suspects import Inquiry, Rules


@dataclass
class Docket:
    inquiries: list[Inquiry] = field(default_factory=list)
    first_points: list[Point] = field(default_factory=list)  # of their series
    # These are by device and case.
    first_timers: set[tuple[str, str]] = field(default_factory=set)
    superseded: set[tuple[str, str]] = field(default_factory=set)  # a later night has been judged
    new_conditions: dict[tuple[str, str], str] = field(default_factory=dict)  # of first-timers


def recipe_at_hand(history: History, fingerprint: str | None) -> Recipe | None:
    cache = Cache()
    recipe = history.recipe(fingerprint)
    if recipe and cache.has_all(recipe.digests):
        return recipe
    return None


class _Clerk:
    """Finds what each of a night's numbers is to be held against."""

    def __init__(self, history: History, request: Request) -> None:
        self._history = history
        self._settings = request.settings
        self._run = history.run_number(request.id)
        self._recipes: dict[str | None, Recipe | None] = {}
        self._alerts_of: defaultdict[int, list[Alert]] = defaultdict(list)
        for alert in history.alerts.all():
            self._alerts_of[alert.series].append(alert)
        self.docket = Docket()

    def enter(self, result: Result, metric: Metric) -> None:
        history = self._history
        series = history.series_of(result, metric.name)
        if not series:
            return
        twins = history.with_twins(series)
        points = [point for twin in twins for point in history.points(twin.id)]
        points.sort(key=lambda point: point.time)
        own = next(each for each in points if (each.series, each.run) == (series.id, self._run))
        alerts = [alert for twin in twins for alert in self._alerts_of[twin.id]]
        fresh_starts = [twin.accepted for twin in twins]
        fresh_starts += [alert.fixed_time for alert in alerts if alert.fixed_time]
        earlier = [point for point in points if point.time < own.time]
        baseline = baseline_of(earlier, fresh_starts, metric)
        if not baseline and own is points[0]:
            self._enter_first(result, metric, own)
        elif own.standing:
            return
        elif any(point.standing and point.time > own.time for point in points):
            self.docket.superseded.add((result.device, result.case))
        elif baseline:
            self._enter_inquiry(Inquiry(result, own, baseline, alerts, self._rules(metric)))
        else:
            self._enter_first(result, metric, own)

    def _rules(self, metric: Metric) -> Rules:
        margin = margin_of(metric.name, self._settings)
        return Rules(metric, margin, self._recipes.get, goes_by_intervals=metric.name in STUDY_OF)

    def _enter_first(self, result: Result, metric: Metric, point: Point) -> None:
        self.docket.first_points.append(point)
        # What comes unasked is no cause for a warning, as on the first night after an upgrade.
        if metric.name == LATENCY or metric.name in STUDY_OF:
            self.docket.first_timers.add((result.device, result.case))
        if metric.name != LATENCY:
            return
        if change := self._change_of_conditions(result):
            self.docket.new_conditions[result.device, result.case] = change

    def _change_of_conditions(self, result: Result) -> str:
        """Since the case's last night, which is then in another series."""
        earlier = self._history.latest_conditions(result.device, result.case, before=self._run)
        if not earlier:
            return ""
        names = (name for name in earlier | result.conditions if name != "inputs")
        changes = [
            f"{name} {earlier.get(name, 'none')} -> {result.conditions.get(name, 'none')}"
            for name in names
            if earlier.get(name) != result.conditions.get(name)
        ]
        if earlier.get("inputs") != result.conditions.get("inputs"):
            changes.append("other inputs")
        return ", ".join(changes)

    def _enter_inquiry(self, inquiry: Inquiry) -> None:
        self.docket.inquiries.append(inquiry)
        # An inquiry is pure, so all that it may ask for is looked up now.
        for fingerprint in inquiry.fingerprints - self._recipes.keys():
            self._recipes[fingerprint] = recipe_at_hand(self._history, fingerprint)


def open_docket(history: History, request: Request, results: list[Result]) -> Docket:
    """Without the numbers that were judged before a resume."""
    named = {*request.settings.metrics, *request.settings.margins}
    watched = [metric for metric in METRICS.values() if metric.is_watched or metric.name in named]
    clerk = _Clerk(history, request)
    for result in results:
        intervals = result.intervals
        for metric in watched:
            if metric.name in intervals:
                clerk.enter(result, metric)
    return clerk.docket


def _standing_suspect(history: History, inquiry: Inquiry) -> int | None:
    series = {inquiry.point.series, *(point.series for point in inquiry.baseline.unjudged)}
    series |= {alert.series for alert in inquiry.alerts}
    return history.alerts.suspect_among(series)


def _slowdown(inquiry: Inquiry, confirming_run: int | None = None) -> Slowdown:
    first = inquiry.first_point_at_new_level()
    good = inquiry.ruling.against or inquiry.baseline.points[-1]
    step = inquiry.ruling.step
    return Slowdown(
        series=first.series,
        run=first.run,
        ratio=step.estimate if step else inquiry.point.median / inquiry.baseline.level,
        low=step.low if step else None,
        high=step.high if step else None,
        before=inquiry.baseline.level,
        good_run=good.run,
        baseline=good.fingerprint,
        confirming_run=confirming_run,
    )


def keep_suspicion(history: History, inquiry: Inquiry) -> None:
    if inquiry.looks_slower:
        history.alerts.put(_slowdown(inquiry), _standing_suspect(history, inquiry))


def keep_ruling(history: History, inquiry: Inquiry) -> None:
    """Call it inside a transaction."""
    ruling = inquiry.ruling
    first = inquiry.first_point_at_new_level() if ruling.step else inquiry.point
    for alert in ruling.fixed:
        history.alerts.fix(alert.id, first.run)
    if ruling.is_undecided:
        keep_suspicion(history, inquiry)
        return
    history.let_stand(inquiry.point)
    if ruling.step:
        history.confirm_step(first, ruling.step.estimate)
    if not (ruling.suspect or inquiry.alerts or inquiry.looks_slower):
        return
    suspect_id = _standing_suspect(history, inquiry)
    if ruling.suspect and ruling.suspect.outcome == "confirmed":
        slowdown = _slowdown(inquiry, confirming_run=inquiry.point.run)
        ruling.suspect.alert = history.alerts.put(slowdown, suspect_id)
    elif suspect_id:
        history.alerts.clear_suspect(suspect_id)
