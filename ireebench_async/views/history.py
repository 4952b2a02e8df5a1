"""The history's changes and series, as tables."""

import time
from collections.abc import Iterable, Mapping

from ireebench_async.core.provenance import Provenance
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.table import title_of
from ireebench_async.record.describe import maker
from ireebench_async.record.history import Change, Point
from ireebench_async.record.history_alerts import Alert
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
        f"{change.ratio - 1:+.1%}",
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
    place = [
        title_of(alert.metric),
        alert.device,
        alert.case,
        alert.commit or "",
        alert.last_good or "",
    ]
    return [alert.id, state, f"{alert.ratio - 1:+.1%}", *place, _minute(alert.time)]


def alerts_table(alerts: Iterable[Alert]) -> str:
    header = ["id", "state", "change", "in", "device", "case", "commit", "last good", "when"]
    return table(header, map(_alert_row, alerts), right=["id", "change"])
