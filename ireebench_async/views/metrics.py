"""The metrics beyond the latency, as tables: one for each study, and one of the builds' sizes."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ireebench_async.core.generation import DECODE, FIRST_TOKEN, PREFILL
from ireebench_async.core.provenance import COUNTS
from ireebench_async.core.result import Interval, Result
from ireebench_async.core.text import latency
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


def _generation_row(result: Result) -> list[str]:
    llm = result.llm
    assert llm
    assert result.latency_ns
    rates = [_cell(result, name).replace(" tokens/s", "") for name in (PREFILL, DECODE)]
    error = "not checked"
    if result.output_error is not None:
        error = f"{result.output_error:.2%}"
    traffic = ""
    if llm.bytes_for_a_token:
        traffic = f"{llm.bytes_for_a_token / result.latency_ns.median:.1f} GB/s"
    if "bandwidth" in result.ceiling:
        traffic += f", {result.ceiling['bandwidth']:.0%} of measured peak"
    return [
        result.device,
        result.case.replace(f"/{result.shape}", ""),
        *map(str, (llm.weights, llm.cache, llm.prompt, llm.generate, llm.depth, result.threads)),
        *rates,
        latency(result.metrics[FIRST_TOKEN].median),
        error,
        traffic,
        _build_of(result),
    ]


def _build_of(result: Result) -> str:
    """A program that tells its own build does so in a note."""
    told = (re.match(rf"{re.escape(result.runtime)} is (\S+)", note) for note in result.notes)
    if named := next(filter(None, told), None):
        return named[1]
    return result.built_with.runtime if result.built_with else ""


def generation_table(results: Sequence[Result]) -> MetricTable:
    header = ["device", "case", "weights", "cache", "prompt", "generate", "depth", "threads"]
    header += ["prefill/s", "decode/s", "first token", "error", "weights read", "build"]
    timed = [each for each in results if each.llm and FIRST_TOKEN in each.metrics]
    timed.sort(key=lambda each: (each.device, each.model, in_order(each.shape), each.case))
    title = "Tokens a second. The error is of the logits, against PyTorch in f32"
    return MetricTable(title, header, list(map(_generation_row, timed)))


def study_tables(results: Sequence[Result]) -> Iterator[MetricTable]:
    generations = generation_table(results)
    if generations.rows:
        yield generations
    for name, study in STUDIES.items():
        if studied := [result for result in results if name in result.studies]:
            yield _table(name.capitalize(), studied, [metric.name for metric in study.metrics])


def size_table(results: Sequence[Result]) -> MetricTable:
    metrics = (PEAK_MEMORY, *COUNTS)
    sized = [result for result in results if result.metrics.keys() & metrics]
    known = {name for result in sized for name in result.metrics}
    return _table("Memory and size", sized, [name for name in metrics if name in known])
