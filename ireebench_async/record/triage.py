"""Deciding about alerts. The command line, the dashboard and the nights all go through this."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ireebench_async.core.errors import Conflict
from ireebench_async.record.history import History, Series
from ireebench_async.record.history_alerts import Alert, State
from ireebench_async.record.history_decisions import Kind, Remark
from ireebench_async.record.trends import find_series

_Twins = frozenset[Series]
_NEW_STATES: dict[Kind, State] = {
    "acknowledge": "acknowledged",
    "fixed": "claimed",
    "noise": "noise",
    "reopen": "open",
}


class Decided(NamedTuple):
    decision: int
    series: int  # how many it was about


def _accept(history: History, twins: _Twins) -> bool:
    points = [point for series in twins for point in history.points(series.id)]
    if not points:
        return False
    if sum(history.alerts.accept(series.id) for series in twins):
        # It is the night's slowdown that is meant, and not what someone has tried since.
        points = [point for point in points if point.is_night]
    latest = max(points, key=lambda point: point.time)
    history.let_stand(latest)
    for series in twins:
        history.accept(series.id, latest.time)
    return True


def _accept_all(history: History, pools: Iterable[_Twins]) -> int:
    return sum(len(twins) for twins in pools if _accept(history, twins))


def _pools_of(history: History, series: Iterable[Series]) -> set[_Twins]:
    return {frozenset(history.with_twins(each)) for each in series}


def accept_cases(
    history: History,
    devices: Sequence[str],
    cases: Sequence[str],
    metrics: Iterable[str],
    remark: Remark,
) -> int:
    """Make each series' latest result its baseline. Returns how many series one metric had."""
    by_metric = [_pools_of(history, find_series(history, devices, cases, name)) for name in metrics]
    ids = [series.id for pools in by_metric for twins in pools for series in twins]
    if not ids:
        return 0
    with history.decisions.recording("accept", remark, ids):
        return max(_accept_all(history, pools) for pools in by_metric)


def applies(kind: Kind, alert: Alert) -> bool:
    if kind == "note":
        return True
    if kind in ("accept", "noise"):
        return not alert.is_closed
    # A suspect stays one until a night has decided it.
    return alert.is_unresolved and alert.state != _NEW_STATES[kind]


def _why_not(alerts: Sequence[Alert]) -> str:
    if any(alert.state == "suspect" for alert in alerts):
        return "a suspect waits for a night's verdict. Accept it, mark it as noise, or add a note."
    states = " or ".join(sorted({alert.state for alert in alerts}))
    return f"nothing was changed: it is {states} already."


def _stop_suspecting(history: History, alert: Alert) -> None:
    """Or the next night would make a suspect of the same nights again."""
    for point in history.points(alert.series):
        if point.is_night and point.time >= alert.time:
            history.let_stand(point)


def decide(history: History, alerts: Sequence[Alert], kind: Kind, remark: Remark) -> Decided:
    """For those that it applies to. Read them in the transaction that this is called in."""
    chosen = [alert for alert in alerts if applies(kind, alert)]
    if not chosen:
        raise Conflict(_why_not(alerts))
    pools = _pools_of(history, (history.series(alert.series) for alert in chosen))
    ids = [series.id for twins in pools for series in twins]
    about = [alert.id for alert in chosen]
    with history.decisions.recording(kind, remark, ids, about) as recorded:
        if kind == "accept":
            _accept_all(history, pools)
        elif kind in _NEW_STATES:
            for alert in chosen:
                history.alerts.set_state(alert.id, _NEW_STATES[kind])
                if alert.state == "suspect":
                    _stop_suspecting(history, alert)
    return Decided(recorded.id, len(ids))


def reopen_claims(history: History, still_worse: Iterable[int], night: str) -> None:
    """Those that had been marked as fixed before that night began."""
    ids = set(still_worse)
    run = history.runs.named(night)
    assert run

    def was_claimed_before(alert: Alert) -> bool:
        decisions = history.decisions.of_alerts([alert.id])
        return all(each.time < run.time for each in decisions if each.kind == "fixed")

    claims = (alert for alert in history.alerts.all() if alert.state == "claimed")
    if refuted := [alert for alert in claims if alert.id in ids and was_claimed_before(alert)]:
        note = f"It was marked as fixed, and is still worse at {run.title}"
        decide(history, refuted, "reopen", Remark("the nightly", note))
