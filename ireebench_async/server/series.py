"""A metric over time, with its gaps, its alerts and what changed on the way."""

from collections.abc import Iterator, Sequence

from msgspec.structs import astuple

from ireebench_async.core.errors import UsageError, suggest
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.metrics.table import metric_named
from ireebench_async.record.differences import differences
from ireebench_async.record.history import History
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.history_lines import Line
from ireebench_async.record.history_runs import Run
from ireebench_async.record.trends import is_selected
from ireebench_async.server.asking import Asked, Json, NotFound, Text, Texts
from ireebench_async.views.troubles import NOT_RUN, state_of

MOST_LINES = 12  # more cannot be told apart


class SeriesAsked(Asked, frozen=True):
    case: Texts = []
    device: Texts = []
    lines: Text = ""  # numbers of series, with commas
    metric: Text = LATENCY


def line_numbered(history: History, number: int) -> Line:
    line = history.lines.of_series(number)
    if not line:
        raise NotFound(f"there is no series {number}.")
    return line


def _numbered(history: History, text: str) -> list[Line]:
    words = text.split(",")
    if not all(word.isascii() and word.isdigit() and len(word) < 16 for word in words):
        raise UsageError("`lines` are numbers, with commas between them.")
    return list(dict.fromkeys(line_numbered(history, int(word)) for word in words))


def _of_cases(history: History, patterns: Sequence[str]) -> list[Line]:
    exact = [history.lines.of_case(pattern) for pattern in patterns]
    if all(exact):
        return list(dict.fromkeys(line for own in exact for line in own))
    every = history.lines.all()
    names = {line.case for line in every}
    chosen = {name for name in names if is_selected(name, patterns)}
    if not chosen:
        raise NotFound(f"the history has no case '{patterns[0]}'. {suggest(patterns[0], names)}")
    return [line for line in every if line.case in chosen]


def _point(run: Run, result: Result, metric: str) -> Json:
    point: Json = {"run": run.id, "time": run.time, "commit": run.title, "is_night": run.is_night}
    interval = result.intervals.get(metric)
    if interval:
        point |= dict(zip(("median", "low", "high"), astuple(interval), strict=True))
    if result.status != "ok":
        return point | {"state": state_of(result), "error": result.error}
    return point | {"state": "ok" if interval else "not measured"}


def _points(results: Sequence[tuple[Run, Result]], metric: str) -> Iterator[Json]:
    """Each says what differs from the last timing before it."""
    last = None
    for run, result in results:
        point = _point(run, result, metric)
        if result.latency_ns:
            if last and _may_differ(last, result):
                changed = differences(last, result).changed
                point["changes"] = {each.what: each.change for each in changed}
            last = result
        yield point


def _may_differ(a: Result, b: Result) -> bool:
    aspects = ("fingerprint", "software", "conditions", "built_with")
    return any(getattr(a, name) != getattr(b, name) for name in aspects)


def _nights_missed(
    history: History, line: Line, results: Sequence[tuple[Run, Result]], nights: Sequence[Run]
) -> Iterator[Json]:
    """By commit, since a lab may have several nightlies. A twin's turn is no miss."""
    if not results:
        return
    covered = {run.title for run, _ in results}
    if line.pool:
        twins = history.lines.twins(line.pool, line.case)
        dots = history.lines.recent(twins, line.case, LATENCY, len(nights) + len(results))
        turns = {dot.run for dot in dots}
        covered |= {night.title for night in nights if night.id in turns}
    for night in nights:
        if night.time > results[0][0].time and night.title not in covered:
            covered.add(night.title)
            yield {"time": night.time, "commit": night.title, "state": NOT_RUN, "is_night": True}


def _line(
    history: History, line: Line, metric: str, nights: Sequence[Run], alerts: Sequence[Alert]
) -> Json:
    results = history.runs.over_time(line.device, line.case, metric)
    points = list(_points(results, metric))
    by_run = {run.name: point for (run, _), point in zip(results, points, strict=True)}
    for alert in alerts:
        if (alert.device, alert.case) == (line.device, line.case) and alert.first_run in by_run:
            mark = {"id": alert.id, "ratio": alert.ratio, "is_closed": alert.is_closed}
            by_run[alert.first_run]["alert"] = mark
    points += _nights_missed(history, line, results, nights)
    points.sort(key=lambda point: point["time"])
    return {"id": line.id, "device": line.device, "case": line.case, "points": points}


def series(history: History, asked: SeriesAsked) -> Json:
    metric = metric_named(asked.metric).name
    if asked.lines:
        candidates = _numbered(history, asked.lines)
    elif asked.case:
        candidates = _of_cases(history, asked.case)
    else:
        raise UsageError("give a `case`, or `lines`.")
    chosen = [
        line
        for line in candidates
        if is_selected(line.device, asked.device) or is_selected(line.place, asked.device)
    ]
    if not chosen:
        raise NotFound(f"the history has nothing of that on '{asked.device[0]}'.")
    nights = [run for run in history.runs.watched() if run.is_night]
    alerts = history.alerts.all(metric)
    cases = dict.fromkeys(line.case for line in chosen[:MOST_LINES])
    return {
        "metric": metric,
        "lines": [_line(history, line, metric, nights, alerts) for line in chosen[:MOST_LINES]],
        "left_out": len(chosen[MOST_LINES:]),
        "devices": sorted({line.device for case in cases for line in history.lines.of_case(case)}),
    }
