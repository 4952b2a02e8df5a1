"""The metrics beyond the latency, as tables: one for each study, and one of the builds' sizes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ireebench_async.core.provenance import COUNTS
from ireebench_async.core.result import Interval, Result
from ireebench_async.instruments.memory import PEAK_MEMORY
from ireebench_async.metrics.table import METRICS, STUDIES
from ireebench_async.views.ranking import in_order

NO_NUMBER = "none"  # the notes say why


class MetricTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def shown(metric: str, interval: Interval) -> str:
    """With its interval: as a share, or by its ends where it is lopsided or wide."""
    show = METRICS[metric].show
    if interval.low == interval.high:
        return show(interval.median)
    reach = max(interval.high - interval.median, interval.median - interval.low) / interval.median
    if reach < 0.5:
        return f"{show(interval.median)} \u00b1{reach:.1%}"
    return f"{show(interval.median)} ({show(interval.low)} to {show(interval.high)})"


def _cell(result: Result, metric: str) -> str:
    if metric not in result.metrics:
        return NO_NUMBER
    return shown(metric, result.metrics[metric])


def _row(result: Result, metrics: Sequence[str]) -> list[str]:
    return [result.device, result.case, *(_cell(result, metric) for metric in metrics)]


def _table(title: str, results: Sequence[Result], metrics: Sequence[str]) -> MetricTable:
    ordered = sorted(results, key=lambda result: (result.device, in_order(result.case)))
    header = ["device", "case", *(METRICS[name].title for name in metrics)]
    return MetricTable(title, header, [_row(result, metrics) for result in ordered])


def study_tables(results: Sequence[Result]) -> Iterator[MetricTable]:
    for name, study in STUDIES.items():
        if studied := [result for result in results if name in result.studies]:
            yield _table(name.capitalize(), studied, [metric.name for metric in study.metrics])


def size_table(results: Sequence[Result]) -> MetricTable:
    metrics = (PEAK_MEMORY, *COUNTS)
    sized = [result for result in results if result.metrics.keys() & metrics]
    known = {name for result in sized for name in result.metrics}
    return _table("Memory and size", sized, [name for name in metrics if name in known])
