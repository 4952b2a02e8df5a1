"""CSV in which text stays text, and a missing number stays empty."""

import csv
import io
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from ireebench_async.core.result import LATENCY, Result
from ireebench_async.instruments.memory import PEAK_MEMORY
from ireebench_async.metrics.table import METRICS
from ireebench_async.record.describe import fed
from ireebench_async.views.ranking import Ranking, rankings

_OTHER_METRICS = [name for name in METRICS if name not in (LATENCY, PEAK_MEMORY)]
_WITH_INTERVALS = [name for name in _OTHER_METRICS if not METRICS[name].is_exact]
_COLUMNS = (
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
    "check",
    "shape",
    "items_per_s",
    "inputs",
    "notes",
    "compiler",
    "runtime_version",
    "flags",
    "model_sha256",
    "repository",
    *_OTHER_METRICS,
    "run",
    "commit",
    "time",
    "os",
    "cause",
    "compile_seconds",
    *(f"{name}_{end}" for name in _WITH_INTERVALS for end in ("low", "high")),
)
_OLD_COLUMNS = (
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
)
_OLD_RUNTIME_NAMES = {"litert": "tflite"}


def _starts_like_a_formula(text: str) -> bool:
    return text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(cell, str) and _starts_like_a_formula(cell):
        return f"'{cell}"
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(map(_inert, row))
    return text.getvalue()


def _by_name(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """A column that a row does not have is left empty."""
    return to_csv(columns, ([row.get(column) for column in columns] for row in rows))


def _milliseconds(ns: float | None) -> float | None:
    if not ns:
        return None
    return round(ns / 1e6, 9)


def _rounded(value: float) -> float:
    """Nanoseconds, bytes and counts are whole, and joules are small."""
    if value >= 1000 or value == round(value):
        return round(value)
    return float(f"{value:.6g}")


def _row(result: Result, ranking: Ranking) -> dict[str, object]:
    row: dict[str, object] = {
        "device": result.device,
        "model": result.model,
        "case": result.case,
        "runtime": result.runtime,
        "variant": result.variant,
        "driver": result.driver,
        "cores": result.cores,
        "threads": result.threads,
        "status": result.status,
        "cpu_time_ms": _milliseconds(result.cpu_time_ns),
        "peak_memory_bytes": result.peak_memory_bytes,
        "standing": ranking.standing(result),
        "verified": result.verified,
        "noisy": result.noisy,
        "pinned": result.pinned,
        "error": result.error,
        "check": result.check,
        "shape": result.shape,
        "items_per_s": result.items_per_s and round(result.items_per_s, 3),
        "inputs": fed(result),
        "notes": ". ".join(result.notes),
        "repository": result.repository,
        "commit": result.commit,
        "os": result.software.get("os"),
        "cause": result.cause,
        "compile_seconds": result.compile_seconds,
    }
    for name in result.metrics.keys() & _OTHER_METRICS:
        interval = result.metrics[name]
        row[name] = _rounded(interval.median)
        row[f"{name}_low"] = _rounded(interval.low)
        row[f"{name}_high"] = _rounded(interval.high)
    if result.finished:
        row["time"] = datetime.fromtimestamp(result.finished, UTC).isoformat(timespec="seconds")
    if built_with := result.built_with:
        row["compiler"] = built_with.compiler
        row["runtime_version"] = built_with.runtime
        row["flags"] = shlex.join(built_with.flags)
        row["model_sha256"] = built_with.model_sha256
    if result.mask:
        row["mask"] = f"0x{result.mask}"
    if result.latency_ns:
        row["latency_ms"] = _milliseconds(result.latency_ns.median)
        row["low_ms"] = _milliseconds(result.latency_ns.low)
        row["high_ms"] = _milliseconds(result.latency_ns.high)
    ratio = ranking.ratio(result)
    if ratio is not None:
        row["ratio_to_best"] = round(ratio, 4)
    return row


def result_rows(run: str, results: Iterable[Result]) -> Iterator[dict[str, object]]:
    """By device and model, fastest first. Each has every column."""
    for ranking in rankings(results).values():
        for result in ranking.results:
            row = _row(result, ranking) | {"run": run}
            yield {column: row.get(column) for column in _COLUMNS}


def runs_csv(runs: Iterable[tuple[str, Iterable[Result]]]) -> str:
    """Each run with its name."""
    return _by_name(_COLUMNS, (row for run in runs for row in result_rows(*run)))


def _old_row(result: Result) -> dict[str, object]:
    """Without vmrss and rssfile, which the old scripts had from polling /proc."""
    row: dict[str, object] = {
        "device": result.device,
        "model": result.model,
        "runtime": _OLD_RUNTIME_NAMES.get(result.runtime, result.runtime),
        "driver/delegate": result.driver,
        "threads": result.threads,
    }
    if result.variant != "default":
        row["model"] = f"{result.model}_{result.variant}"
    if result.mask:
        row["taskset"] = result.mask.upper().zfill(2)
    if result.latency_ns:
        row["latency (ms)"] = _milliseconds(result.latency_ns.median)
    if result.peak_memory_bytes is not None:
        row["vmhwm (KB)"] = result.peak_memory_bytes // 1024
    return row


def old_results_csv(results: Iterable[Result], *, mobile: bool) -> str:
    """With the columns of IREE's old comparison scripts."""
    columns = [name for name in _OLD_COLUMNS if mobile or name != "taskset"]
    return _by_name(columns, map(_old_row, results))
