"""Reading what runs have left: their folders, their events and the history."""

import os
import pathlib
import warnings
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

import msgspec

from ireebench_async.api.asking import texts
from ireebench_async.api.keywords import Path, Texts
from ireebench_async.api.values import Event, Finished, HistoryPoint, public_event
from ireebench_async.core.difference import Contrast
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.metrics.table import metric_named
from ireebench_async.record import journal, trends
from ireebench_async.record.causes import group_alerts
from ireebench_async.record.folders import run_folders_in, run_name
from ireebench_async.record.follow import follow, wait_for_journal
from ireebench_async.record.history import default_path, open_history
from ireebench_async.record.verdict import AlertGroup
from ireebench_async.views.spreadsheet import result_rows

Row = dict[str, Any]


def _path(path: Path) -> pathlib.Path:
    return pathlib.Path(path).expanduser()


def _existing_history(history: Path | None) -> pathlib.Path | None:
    """Opening a mistyped one would make it, and it would then seem to have no alerts."""
    path = _path(history or default_path())
    if path.exists():
        return path
    warnings.warn(f"the history {path} does not exist", stacklevel=3)
    return None


def read_results(folder: Path) -> list[Result]:
    """Each case of a run once, also while the run is going on."""
    return journal.read_results(_path(folder))


def read_history(
    cases: Texts = (), *, devices: Texts = (), metric: str = LATENCY, history: Path | None = None
) -> list[HistoryPoint]:
    """The numbers of those cases, models or patterns: series by series, oldest first."""
    name = metric_named(metric).name
    path = _existing_history(history)
    if not path:
        return []
    points = []
    with open_history(path) as opened:
        for series in trends.find_series(opened, texts(devices), texts(cases), name):
            provenances = opened.provenances(series.id)
            for point in opened.points(series.id):
                built_with = provenances.get(point.run, Provenance()).built_with
                points.append(
                    HistoryPoint(
                        device=series.device,
                        case=series.case,
                        metric=name,
                        series=series.id,
                        time=point.time,
                        commit=point.label,
                        median=point.median,
                        low=point.low,
                        high=point.high,
                        compiler=built_with.compiler if built_with else None,
                        runtime_version=built_with.runtime if built_with else None,
                    )
                )
    return points


def read_alerts(*, history: Path | None = None) -> list[AlertGroup]:
    """What nights have confirmed, and is neither fixed nor accepted: by cause, the worst first."""
    path = _existing_history(history)
    if not path:
        return []
    with open_history(path) as opened:
        return group_alerts(opened, (each for each in opened.alerts.all() if each.is_unresolved))


async def events(folder: Path) -> AsyncIterator[Event]:
    """All of a run's, from its first until it ends, whichever process runs it."""
    await wait_for_journal(_path(folder))
    async for event in follow(_path(folder), idle=lambda: None):
        yield public_event(event)


def _flat(fields: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}_")
        else:
            yield prefix + name, value


def rows(data: Path | Contrast | Iterable[Any]) -> list[Row]:
    """Flat records for `pandas.DataFrame`: of any list from this API, or of runs' folders.

    Results have the columns of `ireebench export`.
    """
    if isinstance(data, Contrast):
        data = data.cases
    items: list[Any] = [data] if isinstance(data, str | os.PathLike) else list(data)
    if all(isinstance(item, str | os.PathLike) for item in items):
        folders = run_folders_in(map(_path, items))
        return [row for each in folders for row in result_rows(run_name(each), read_results(each))]
    if not all(isinstance(item, Result) for item in items):
        return [dict(_flat(msgspec.to_builtins(item))) for item in items]
    name = run_name(data.folder) if isinstance(data, Finished) and data.folder else ""
    return list(result_rows(name, items))
