"""The history's changes and series, as tables."""

import time
from collections.abc import Iterable, Mapping

from ireebench_async.core.provenance import Provenance
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.table import title_of
from ireebench_async.record.describe import maker
from ireebench_async.record.history import Change, Point
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.verdict import AlertGroup
from ireebench_async.views.contrast import percent
from ireebench_async.views.table import table


def _minute(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _change_row(change: Change, metric: Metric) -> list[str]:
    notes = [change.note] if change.note else []
    if change.confirmed:
        notes.append("confirmed by A/B")
    if change.fixed_at:
        notes.append(f"fixed at {change.fixed_at}")
    if change.accepted:
        notes.append("accepted")
    return [
        percent(change.ratio),
        change.device,
        change.case,
        metric.show(change.before_ns),
        change.commit or "",
        _minute(change.time),
        "; ".join(notes),
    ]


def changes_table(changes: Iterable[Change], metric: Metric) -> str:
    header = ["change", "device", "case", "was", "commit", "when", "notes"]
    rows = [_change_row(change, metric) for change in changes]
    return table(header, rows, right=["change", "was"])


def _news_of(origin: Provenance, before: Provenance) -> list[str]:
    """Only what differs from the point before."""
    news = [note for note in origin.notes if note not in before.notes]
    if origin.inputs and origin.inputs != before.inputs:
        news.insert(0, f"Fed {', '.join(f'{each.name} {each.type}' for each in origin.inputs)}")
    if maker(origin.built_with) != maker(before.built_with):
        news.insert(0, maker(origin.built_with))
    return news


def points_table(
    noted_points: Iterable[tuple[Point, str | None]],
    origins: Mapping[int, Provenance],
    metric: Metric,
) -> str:
    """`origins` are by run."""
    rows = []
    before = Provenance()
    for point, note in noted_points:
        notes = "; ".join(filter(None, [note, *_news_of(origins[point.run], before)]))
        rows.append([_minute(point.time), point.label or "", metric.show(point.median), notes])
        before = origins[point.run]
    return table(["when", "commit", metric.title, "notes"], rows, right=[metric.title], indent="  ")


def _alert_row(alert: Alert) -> list[object]:
    state = f"fixed at {alert.fixed_at}" if alert.state == "fixed" else alert.state
    return [state, percent(alert.ratio), title_of(alert.metric), alert.device, alert.case]


def alerts_listing(alerts: Iterable[Alert], groups: Mapping[int, AlertGroup]) -> str:
    """A block for each cause. `groups` are by their alerts' ids."""
    by_group: dict[int, list[Alert]] = {}
    for alert in alerts:
        by_group.setdefault(groups[alert.id].id, []).append(alert)
    blocks = []
    for own in by_group.values():
        group = groups[own[0].id]
        title = f"Alert {group.id}, since {group.since} ({_minute(own[0].time)})"
        if group.last_good:
            title += f". Last good: {group.last_good}"
        order = [each.alert for each in group.cases]
        own.sort(key=lambda alert: order.index(alert.id))
        header = ["state", "change", "in", "device", "case"]
        body = table(header, map(_alert_row, own), right=["change"], indent="    ")
        notes = dict.fromkeys(f"  Note: {alert.note}" for alert in own if alert.note)
        lines = [title, f"  Cause: {group.cause}", *notes, body, f"  Next: {group.next_command}"]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
