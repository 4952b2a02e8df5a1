"""Models against devices, with each model's runtimes and variants under one another."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import median

from ireebench_async.core.key import CaseKey
from ireebench_async.core.result import LATENCY
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.table import metric_named
from ireebench_async.record.history import History
from ireebench_async.record.history_lines import Dot, Line
from ireebench_async.server.asking import Asked, Id, Json, Text, has_words
from ireebench_async.server.dots import SPARK, spark_of, state_of_dot
from ireebench_async.views.names import short_names
from ireebench_async.views.ranking import family_of

_CELLS_ON_A_PAGE = 600
_MOST_ROWS = 100
_STALE_SECONDS = 36 * 3600  # older than the last night by this much, it has missed one
_Place = tuple[str, str]  # a slot and a case


class GridAsked(Asked, frozen=True):
    metric: Text = LATENCY
    q: Text = ""
    offset: Id = 0  # in models


@lru_cache(maxsize=1 << 15)
def _model_of(case: str) -> str:
    """Each size of a model is a model of its own."""
    key = CaseKey.parse(case)
    if not key:
        return case
    return f"{family_of(key.model)} {key.shape}".strip()


def _cell(dots: Sequence[Dot], last_night: float) -> Json | None:
    if not dots:
        return None
    latest = dots[-1]
    cell: Json = {
        "state": state_of_dot(latest),
        "cause": latest.cause,
        "time": latest.time,
        "is_stale": latest.time < last_night - _STALE_SECONDS,
        "trend": spark_of(dots),
        "failures": sum(dot.status == "failed" for dot in dots),
    }
    if latest.median:
        cell |= {"median": latest.median, "low": latest.low, "high": latest.high}
        if earlier := [dot.median for dot in dots[:-1] if dot.median]:
            cell["change"] = latest.median / median(earlier)
    return cell


def _rank(cells: Sequence[Json | None], metric: Metric) -> None:
    """The best is named only if no other's interval meets its own."""
    timed = [each for each in cells if each and each["state"] == "ok" and not each["is_stale"]]
    if len(timed) < 2:
        return
    best, *others = sorted(timed, key=lambda cell: metric.cost(cell["median"]))
    for cell in others:
        cell["versus_best"] = metric.cost(cell["median"] / best["median"])
    has_interval = metric.is_exact or all(cell["low"] < cell["high"] for cell in timed)
    is_apart = all(cell["low"] > best["high"] or cell["high"] < best["low"] for cell in others)
    best["is_best"] = has_interval and is_apart


def _page(models: dict[str, set[str]], offset: int, columns: int) -> list[str]:
    """Whole models, as many as fit."""
    room = min(_MOST_ROWS, max(_CELLS_ON_A_PAGE // max(columns, 1), 1))
    names = []
    for name in sorted(models)[offset:]:
        if room <= 0:
            break
        names.append(name)
        room -= len(models[name])
    return names


def grid(history: History, asked: GridAsked) -> Json:
    metric = metric_named(asked.metric)
    places: dict[_Place, list[Line]] = {}
    models: dict[str, set[str]] = {}
    for line in history.lines.all():
        if not asked.q or has_words(asked.q, line.device, line.pool, line.case):
            places.setdefault((line.place, line.case), []).append(line)
            models.setdefault(_model_of(line.case), set()).add(line.case)
    slots = sorted({slot for slot, _ in places})
    shown = _page(models, asked.offset, len(slots))
    last_night = max((run.time for run in history.runs.watched() if run.is_night), default=0)
    waiting = {
        (it.device, it.case): it.id for it in history.alerts.all(metric.name) if it.is_unresolved
    }

    def cell_at(slot: str, case: str) -> Json | None:
        devices = [line.device for line in places.get((slot, case), ())]
        cell = _cell(history.lines.recent(devices, case, metric.name, SPARK), last_night)
        alerts = [waiting[device, case] for device in devices if (device, case) in waiting]
        if cell and alerts:
            cell["alert"] = alerts[0]
        return cell

    names = short_names(case for model in shown for case in models[model])
    groups = []
    for model in shown:
        cases = sorted(models[model])
        cells = [[cell_at(slot, case) for slot in slots] for case in cases]
        for column in zip(*cells, strict=True):
            _rank(column, metric)
        rows = [
            {"case": case, "name": names.by_key[case], "cells": own}
            for case, own in zip(cases, cells, strict=True)
        ]
        groups.append({"model": model, "rows": rows})
    return {
        "metric": metric.name,
        "columns": slots,
        "models": groups,
        "common": names.common,
        "total": len(models),
    }
