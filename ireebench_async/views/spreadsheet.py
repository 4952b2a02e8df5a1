"""CSV in which text stays text, and a missing number stays empty."""

import csv
import io
from collections.abc import Iterable, Sequence

from ireebench_async.core.result import Result
from ireebench_async.views.ranking import rankings

OLD_COLUMNS = [
    "device",
    "model",
    "runtime",
    "driver/delegate",
    "taskset",
    "threads",
    "latency (ms)",
    "vmhwm (KB)",
    "vmrss (KB)",
    "rssfile (KB)",
]
_COLUMNS = [
    "device",
    "model",
    "case",
    "runtime",
    "variant",
    "driver",
    "cores",
    "mask",
    "threads",
    "status",
    "latency_ms",
    "low_ms",
    "high_ms",
    "cpu_time_ms",
    "peak_memory_bytes",
    "ratio_to_best",
    "standing",
    "verified",
    "noisy",
    "pinned",
    "error",
]


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and (
        cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    ):
        return f"'{cell}"
    return str(cell).lower() if isinstance(cell, bool) else cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _milliseconds(ns: float | None) -> float | None:
    return round(ns / 1e6, 9) if ns else None


def results_csv(results: Iterable[Result]) -> str:
    rows = []
    for ranking in rankings(results).values():
        for each in ranking.results:
            times = (
                (each.latency_ns.median, each.latency_ns.low, each.latency_ns.high)
                if each.latency_ns
                else [None] * 3
            )
            ratio = ranking.ratio(each)
            rows.append(
                [
                    each.device,
                    each.model,
                    each.case,
                    each.runtime,
                    each.variant,
                    each.driver,
                    each.cores,
                    each.mask and f"0x{each.mask}",
                    each.threads,
                    each.status,
                    *map(_milliseconds, times),
                    _milliseconds(each.cpu_time_ns),
                    each.peak_memory_bytes,
                    ratio and round(ratio, 4),
                    ranking.standing(each),
                    each.verified,
                    each.noisy,
                    each.pinned,
                    each.error,
                ]
            )
    return to_csv(_COLUMNS, rows)


def old_results_csv(results: Iterable[Result], *, mobile: bool) -> str:
    """The columns of IREE's old comparison scripts. The two that came from polling /proc stay empty."""
    rows = [
        [
            each.device,
            each.model + ("" if each.variant == "default" else f"_{each.variant}"),
            "tflite" if each.runtime == "litert" else each.runtime,
            each.driver,
            (each.mask or "").upper().zfill(2 * bool(each.mask)),
            each.threads,
            _milliseconds(each.latency_ns.median if each.latency_ns else None),
            each.peak_memory_bytes and each.peak_memory_bytes >> 10,
            None,
            None,
        ]
        for each in results
    ]
    kept = [at for at, name in enumerate(OLD_COLUMNS) if mobile or name != "taskset"]
    return to_csv([OLD_COLUMNS[at] for at in kept], ([row[at] for at in kept] for row in rows))
