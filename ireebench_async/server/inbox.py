"""Alerts by commit and cause, and people's decisions about them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta

from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY
from ireebench_async.metrics.table import metric_named
from ireebench_async.record import triage
from ireebench_async.record.causes import group_alerts, severity
from ireebench_async.record.history import History
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.history_decisions import Remark
from ireebench_async.record.history_jobs import Target
from ireebench_async.record.verdict import AlertGroup, read_verdict
from ireebench_async.server.asking import Asked, Id, Json, NotFound, Text, Texts, has_words
from ireebench_async.server.dots import spark
from ireebench_async.server.files import address_of
from ireebench_async.support import controller
from ireebench_async.views.growth import growth_rows
from ireebench_async.workflow.subjects import obstacles_by_action

# From the state that needs a person most. A group is in the first that one of its cases is in.
STATES = ("open", "suspect", "acknowledged", "fixed", "accepted", "noise")
_SHOWN_AS = {"confirmed": "open", "announced": "open", "claimed": "fixed"}
_WAITING = STATES[:3]
_Decision = Literal["acknowledge", "accept", "noise", "fixed", "note"]
_MOST_EXPLAINED = 3


class AlertsAsked(Asked, frozen=True):
    state: Texts = []
    q: Text = ""
    device: Text = ""
    metric: Text = ""
    offset: Id = 0
    limit: Id | None = None


class OneAsked(Asked, frozen=True):
    id: Id


class DecisionAsked(Asked, frozen=True):
    alerts: Annotated[list[Id], Meta(min_length=1, max_length=1000)]
    decision: _Decision
    note: Annotated[str, Meta(max_length=2000)] = ""
    link: Text = ""
    person: Annotated[str, Meta(max_length=100)] = ""


def _state(alert: Alert) -> str:
    return _SHOWN_AS.get(alert.state, alert.state)


@dataclass(frozen=True)
class Group:
    cause: AlertGroup
    alerts: Sequence[Alert]  # the worst first

    @property
    def state(self) -> str:
        return min(map(_state, self.alerts), key=STATES.index)

    @property
    def leader(self) -> Alert:
        """The worst of those that give it its state."""
        state = self.state
        return next(alert for alert in self.alerts if _state(alert) == state)

    @property
    def order(self) -> tuple[object, ...]:
        """What waits goes from the worst down, and what is closed from the latest."""
        leader = self.leader
        if self.state in _WAITING:
            return STATES.index(self.state), leader.metric != LATENCY, -severity(leader)
        return len(_WAITING), False, -(leader.fixed_time or leader.time)

    def fits(self, asked: AlertsAsked) -> bool:
        alerts = self.alerts
        if asked.metric:
            name = metric_named(asked.metric).name
            alerts = [alert for alert in alerts if alert.metric == name]
        if asked.device:
            alerts = [alert for alert in alerts if asked.device in (alert.device, alert.pool)]
        shared = (self.cause.since, self.cause.cause, f"#{self.cause.id}")
        return any(has_words(asked.q, *shared, it.device, it.case, it.note) for it in alerts)

    def targets(self, history: History) -> list[Target]:
        """Those that still wait come first."""
        alerts = sorted(self.alerts, key=lambda alert: alert.is_closed)
        numbers: dict[str | None, int] = {run.name: run.id for run in history.runs.watched()}
        return [
            Target(
                it.device,
                it.pool,
                it.case,
                it.metric,
                numbers[it.first_run],
                numbers.get(it.good_run),
            )
            for it in alerts
        ]


def _case(alert: Alert) -> Json:
    shown = ("device", "case", "metric", "ratio", "low", "high", "before", "series", "fixed_at")
    return {name: getattr(alert, name) for name in shown} | {
        "alert": alert.id,
        "state": _state(alert),
    }


def _document(group: Group) -> Json:
    leader = group.leader
    cause = group.cause
    return {
        "id": cause.id,
        "commit": cause.commit,
        "state": group.state,
        "cases": list(map(_case, group.alerts)),
        "worst": group.alerts.index(leader),
        "since": cause.since,
        "last_good": cause.last_good,
        "time": leader.time,
        "cause": cause.cause,
        "note": next((alert.note for alert in group.alerts if alert.note), None),
        "is_unverified": any(alert.state == "claimed" for alert in group.alerts),
        "fixed_at": leader.fixed_at,
        "fixed_time": leader.fixed_time,
        "decisions": [
            kind
            for kind in get_args(_Decision)
            if any(triage.applies(kind, alert) for alert in group.alerts)
        ],
    }


def _explanations(history: History, group: Group) -> list[Json]:
    """The dispatches and traces that the night itself has measured."""
    ids = {alert.id for alert in group.alerts}
    found = []
    for name in dict.fromkeys(alert.confirmed_in for alert in group.alerts):
        run = history.runs.named(name or "")
        with suppress(UsageError, OSError):
            verdict = read_verdict(run.folder) if run and run.folder else None
            if not run or not verdict:
                continue
            found += [
                {
                    "device": line.device,
                    "case": line.case,
                    "dispatches": growth_rows(line.dispatches),
                    "trace": line.capture and address_of("runs", run.id, line.capture),
                }
                for line in verdict.confirmed
                if line.alert in ids and (line.dispatches or line.capture)
            ]
    return found[:_MOST_EXPLAINED]


def _checked_link(link: str) -> str:
    link = link.strip()
    with suppress(ValueError):
        parts = urlsplit(link)
        if not link or (parts.scheme in ("http", "https") and parts.netloc and link.isprintable()):
            return link
    raise UsageError("a link starts with http:// or https://.")


class Inbox:
    def __init__(self) -> None:
        # Finding causes is the slow part, and they change only with a commit's alerts.
        self._causes: dict[object, list[AlertGroup]] = {}

    def groups(self, history: History) -> list[Group]:
        by_commit: dict[str, dict[int, Alert]] = {}
        for alert in history.alerts.all():
            by_commit.setdefault(alert.since, {})[alert.id] = alert
        causes: dict[object, list[AlertGroup]] = {}
        groups = []
        for own in by_commit.values():
            key = tuple((it.id, it.ratio, it.first_run, it.good_run) for it in own.values())
            causes[key] = self._causes.get(key) or group_alerts(history, own.values())
            groups += [Group(it, [own[case.alert] for case in it.cases]) for it in causes[key]]
        self._causes = causes
        return sorted(groups, key=lambda group: group.order)

    def with_alerts(self, history: History, ids: Sequence[int]) -> list[Group]:
        """Any of its cases' ids names a group, so a link outlives a change in its members."""
        by_id = {alert.id: group for group in self.groups(history) for alert in group.alerts}
        for alert_id in ids:
            if alert_id not in by_id:
                raise NotFound(f"there is no alert {alert_id}. A suspect goes once it is cleared.")
        return list({by_id[each].cause.id: by_id[each] for each in ids}.values())

    def _chosen(self, history: History, asked: AlertsAsked) -> tuple[list[Group], Counter[str]]:
        """And how many in each state fit the other filters."""
        states = [word for text in asked.state for word in text.split(",")]
        if unknown := set(states) - set(STATES):
            raise UsageError(f"there is no state '{min(unknown)}'. Choose {', '.join(STATES)}.")
        if asked.metric:
            metric_named(asked.metric)
        fitting = [group for group in self.groups(history) if group.fits(asked)]
        chosen = [group for group in fitting if not states or group.state in states]
        return chosen[asked.offset :][: asked.limit], Counter(group.state for group in fitting)

    def listing(self, history: History, asked: AlertsAsked) -> list[Json]:
        return list(map(_document, self._chosen(history, asked)[0]))

    def page(self, history: History, asked: AlertsAsked) -> Json:
        groups, counts = self._chosen(history, asked)
        documents = []
        for group in groups:
            leader = group.leader
            trend = spark(history, leader.device, leader.pool, leader.case, leader.metric)
            documents.append(_document(group) | {"trend": trend})
        return {"alerts": documents, "counts": counts}

    def one(self, history: History, asked: OneAsked) -> Json:
        (group,) = self.with_alerts(history, [asked.id])
        targets = group.targets(history)
        leader = group.leader
        return _document(group) | {
            "differences": group.cause.differences,
            "unchanged": group.cause.unchanged,
            "next_command": group.cause.next_command,
            "runs": [leader.good_run, leader.first_run],
            "explanations": _explanations(history, group),
            "history": history.decisions.of_alerts([alert.id for alert in group.alerts]),
            "obstacles": obstacles_by_action(history, targets),
        }

    def decide(self, history: History, asked: DecisionAsked) -> Json:
        person = asked.person.strip() or controller.person()
        remark = Remark(person, asked.note.strip(), _checked_link(asked.link))
        if asked.decision == "note" and not (remark.note or remark.link):
            raise UsageError("a note needs some text, or a link.")
        with history.writing():
            groups = self.with_alerts(history, asked.alerts)
            alerts = [alert for group in groups for alert in group.alerts]
            decided = triage.decide(history, alerts, asked.decision, remark)
        changed = [
            group.cause.id
            for group in groups
            if any(triage.applies(asked.decision, alert) for alert in group.alerts)
        ]
        return {"id": decided.decision, "alerts": changed}


def undo(history: History, asked: OneAsked) -> Json:
    if not history.decisions.undo(asked.id):
        raise NotFound(f"there is no decision {asked.id}.")
    return {"id": asked.id}
