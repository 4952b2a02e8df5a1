"""Google Benchmark's JSON, which IREE's tool and our own timer for wheels both print."""

import dataclasses
import json
import re
from contextlib import suppress
from statistics import median
from typing import Any

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.text import excerpt, integer
from ireebench_async.instruments.stopwatch import Cues
from ireebench_async.metrics.bench import Calls, Drill, Stretch
from ireebench_async.runtime.base import Timing
from ireebench_async.support.process import Completed

NANOSECONDS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
# The standard library's reader, because orjson refuses the bare NaN that Google Benchmark writes.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SOURCE_PLACE = re.compile(r"\S+\.cc?:\d+: (?=[A-Z_]+;)")
Row = dict[str, Any]
# A benchmark's name, or the head of the report, comes once all is loaded. The rows come at the end.
CUES = Cues(ready=("BM_", '"benchmarks"'), done=('"name":',))


def objects_after(text: str, pattern: str, *, from_match: bool = False) -> list[Row]:
    """The JSON object that follows each match, or starts with it, where there is a whole one."""
    values = []
    for match in re.finditer(pattern, text):
        start = match.start() if from_match else match.end()
        with suppress(ValueError, RecursionError):
            values.append(_DECODER.raw_decode(text, start)[0])
    return [value for value in values if isinstance(value, dict)]


def read_rows(text: str) -> list[Row]:
    """Each row by itself, so that a driver's chatter between them does no harm."""
    return objects_after(text, r'\{\s*"name"\s*:', from_match=True)


def nanoseconds(row: Row, field: str) -> float | None:
    """None unless it is a time that could be true."""
    value = row.get(field)
    scale = NANOSECONDS.get(str(row.get("time_unit")))
    if isinstance(value, int | float) and scale and 0 < value < 1e18:
        return value * scale
    return None


def is_dispatch(row: Row) -> bool:
    """IREE adds such rows with --dispatch_statistics."""
    return "calls" in row and "percent" in row


def is_repetition(row: Row) -> bool:
    return row.get("run_type", "iteration") == "iteration" and not is_dispatch(row)


def _tool_failed(what_happened: str, last_words: str) -> CaseError:
    return CaseError(Cause.TOOL_FAILED, ": ".join(filter(None, [what_happened, last_words])))


def failure(done: Completed) -> CaseError:
    messages = [str(row.get("error_message") or "") for row in read_rows(done.text)]
    # Where a row only blames an earlier one, the cause is on stderr.
    causes = [text for text in messages if text and "an earlier benchmark" not in text]
    last_words = excerpt(causes[0] if causes else done.stderr) or excerpt(done.stdout)
    return _tool_failed(f"exited with status {done.status}", _SOURCE_PLACE.sub("", last_words))


def has_failed(done: Completed, rows: list[Row]) -> bool:
    return bool(done.status) or any(row.get("error_occurred") or row.get("skipped") for row in rows)


def _repetitions(done: Completed, rows: list[Row]) -> list[Row]:
    samples = list(filter(is_repetition, rows))
    if not samples:
        last_words = excerpt(done.stderr) or excerpt(done.stdout)
        raise _tool_failed("exited with status 0 but reported no timing", last_words)
    names = sorted({str(row.get("run_name", row["name"])) for row in samples})
    if len(names) > 1:
        raise CaseError(
            Cause.TOOL_FAILED,
            f"timed several functions ({', '.join(names)}). Choose one with --function",
        )
    return samples


def _times(rows: list[Row], field: str) -> list[float]:
    return list(filter(None, (nanoseconds(row, field) for row in rows)))


def _real_times(samples: list[Row]) -> list[float]:
    real_times = _times(samples, "real_time")
    if len(real_times) < len(samples):
        raise CaseError(Cause.TOOL_FAILED, "reported a time that is zero or not a number")
    return real_times


def repetition_times(done: Completed) -> tuple[float, ...]:
    return tuple(_real_times(_repetitions(done, read_rows(done.text))))


def read_calls(done: Completed, drill: Drill) -> Calls:
    rows = read_rows(done.text)
    if has_failed(done, rows):
        raise failure(done)
    if not drill.stretches and not any("real_time" in row for row in rows):
        return Calls()
    samples = _repetitions(done, rows)
    counts = [integer(str(row.get("iterations"))) or drill.calls for row in samples]
    calls = Calls(list(map(Stretch, counts, _real_times(samples))))
    if counts[0] == 1:
        return calls
    return dataclasses.replace(calls, no_first_call="the tool timed several calls together")


def read_timing(done: Completed) -> Timing:
    rows = read_rows(done.text)
    if has_failed(done, rows):
        raise failure(done)
    samples = _repetitions(done, rows)
    real_times = _real_times(samples)
    cpu_times = _times(samples, "cpu_time")
    contexts = objects_after(done.text, r'"context"\s*:\s*')
    return Timing(
        latency_ns=median(real_times),
        cpu_time_ns=median(cpu_times) if cpu_times else None,
        raw={"context": next(iter(contexts), {}), "benchmarks": rows},
        first_over_last=round(real_times[0] / real_times[-1], 3) if real_times[1:] else None,
    )
