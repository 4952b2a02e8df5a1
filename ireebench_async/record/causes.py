"""Alerts by their causes. What got worse in one run, for one reason, is one group."""

import math
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from ireebench_async.core.difference import Differences
from ireebench_async.core.result import LATENCY
from ireebench_async.metrics.table import cost_of
from ireebench_async.record.differences import COMPILER_FLAGS, RUN_FLAGS, Place, differences, merged
from ireebench_async.record.history import History
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.history_runs import Run
from ireebench_async.record.verdict import Affected, AlertGroup

ALERT = "alert:"  # and its id, in the place of a case
_UNKNOWN = "nothing that is on record differs"


@dataclass(frozen=True)
class Explained:
    alert: Alert
    differences: Differences

    @property
    def clues(self) -> set[str]:
        """Two alerts with a clue in common have one cause. Versions and hashes differ by device."""
        clues = set()
        for each in self.differences.changed:
            if each.what in (COMPILER_FLAGS, RUN_FLAGS):
                clues |= {word.rstrip(";") for word in each.change.split() if "--" in word} or {
                    each.what
                }
            elif each.of_build:
                clues.add(each.what)
        return clues or {_UNKNOWN}

    @property
    def place(self) -> Place:
        return Place.of(self.alert.device, self.alert.case)


class _Explainer:
    def __init__(self, history: History) -> None:
        self._runs = history.runs
        self._run_named = cache(history.runs.named)
        self._known: dict[tuple[object, ...], Differences] = {}  # a case's metrics share theirs

    def _differences(self, alert: Alert) -> Differences:
        runs = [self._run_named(name or "") for name in (alert.good_run, alert.first_run)]
        a, b = (
            run and self._runs.result(run, alert.case, alert.device, alert.pool) for run in runs
        )
        if a and b:
            return differences(a, b)
        return Differences()

    def explain(self, alert: Alert) -> Explained:
        key = (alert.device, alert.case, alert.good_run, alert.first_run)
        if key not in self._known:
            self._known[key] = self._differences(alert)
        return Explained(alert, self._known[key])


def severity(alert: Alert) -> float:
    return math.log(cost_of(alert.metric, alert.ratio))


def _worst_first(each: Explained) -> tuple[object, ...]:
    return each.alert.metric != LATENCY, -severity(each.alert), each.alert.id


def _by_cause(explained: Iterable[Explained]) -> list[list[Explained]]:
    groups: list[tuple[set[str], list[Explained]]] = []
    for each in explained:
        clues = each.clues
        members = [each]
        for group in [group for group in groups if group[0] & clues]:
            groups.remove(group)
            clues |= group[0]
            members += group[1]
        groups.append((clues, members))
    return [sorted(members, key=_worst_first) for _, members in groups]


def _reference(run: Run) -> str:
    return str(run.folder or run.name)


def _next_command(history: History, worst: Alert, more_flags: Sequence[str]) -> str:
    """It shows the change again, alone, on the very bytes."""
    runs = [history.runs.named(name or "") for name in (worst.good_run, worst.first_run)]
    good, bad = runs
    selection = ["--device", worst.device]
    if worst.metric != LATENCY:
        selection += ["--metric", worst.metric]
    if not good or not bad:
        return shlex.join(["ireebench", "history", "show", worst.case, *selection, *more_flags])
    words = [_reference(good), _reference(bad), "--only", worst.case, *selection, "--confirm"]
    if worst.metric == LATENCY:
        words.append("--dispatches")
    return shlex.join(["ireebench", "compare", *words, *more_flags])


def _group(history: History, members: Sequence[Explained], flags: Sequence[str]) -> AlertGroup:
    worst = members[0].alert
    together = merged([(each.place, each.differences) for each in members])
    of_build = [str(each) for each in together.changed if each.of_build]
    alerts = [each.alert for each in members]
    group_id = min(alert.id for alert in alerts)
    return AlertGroup(
        id=group_id,
        accept_command=shlex.join(["ireebench", "history", "accept", f"{ALERT}{group_id}", *flags]),
        commit=worst.commit,
        since=worst.since,
        last_good=worst.last_good or worst.good_run,
        cause="; ".join(of_build) or _UNKNOWN,
        differences=together.changed,
        unchanged=together.unchanged,
        cases=tuple(Affected(it.device, it.case, it.metric, it.ratio, it.id) for it in alerts),
        next_command=_next_command(history, worst, flags),
    )


def group_alerts(history: History, alerts: Iterable[Alert]) -> list[AlertGroup]:
    """The worst first."""
    explainer = _Explainer(history)
    by_commit: dict[str, list[Explained]] = {}
    for alert in alerts:
        by_commit.setdefault(alert.since, []).append(explainer.explain(alert))
    groups = [group for explained in by_commit.values() for group in _by_cause(explained)]
    groups.sort(key=lambda members: _worst_first(members[0]))
    return [_group(history, members, history.flags) for members in groups]


def alerts_with(history: History, alert_id: int) -> list[Alert]:
    """That alert, and the others of its cause. Empty if there is none."""
    alerts = {alert.id: alert for alert in history.alerts.all()}
    if alert_id not in alerts:
        return []
    siblings = [alert for alert in alerts.values() if alert.since == alerts[alert_id].since]
    for group in group_alerts(history, siblings):
        ids = [each.alert for each in group.cases]
        if alert_id in ids:
            return [alerts[each] for each in ids]
    return []
