"""iree-benchmark-module: its flags, and its Google Benchmark JSON."""

import json
import math
import re
from contextlib import suppress
from statistics import median
from typing import Any

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.result import Dispatch
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import excerpt
from ireebench_async.runtime.base import DEFAULT_REPETITIONS, Harness, Timing
from ireebench_async.support.process import Completed

JSON_FLAGS = ["--benchmark_format=json", "--time_unit=ns"]
_NANOSECONDS = {"ns": 1.0, "us": 1e3, "ms": 1e6, "s": 1e9}
_ALLOCATOR = re.compile(
    rb"(HOST|DEVICE)_LOCAL: *(\d+)B peak / *(\d+)B allocated / *(\d+)B freed / *(\d+)B live"
)
# The standard library's reader, because orjson refuses the bare NaN that Google Benchmark writes.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
Row = dict[str, Any]


def warm_up_flag(settings: Settings) -> str:
    return f"--benchmark_min_warmup_time={min(settings.min_time, 0.5):f}"


def _timing_flags(settings: Settings) -> list[str]:
    return [
        *JSON_FLAGS,
        "--print_statistics=true",
        f"--benchmark_repetitions={settings.repetitions or DEFAULT_REPETITIONS}",
        f"--benchmark_min_time={settings.min_time:f}s",  # only seconds: `20ms` is read as 20 s
        warm_up_flag(settings),
    ]


def thread_flags(cpus: tuple[int, ...], threads: int) -> list[str]:
    """IREE's workers set their own affinity, and leave a `taskset` mask unless told their CPUs."""
    if not cpus:
        return [f"--task_topology_max_group_count={threads}"]
    return [f"--task_topology_cpu_ids={','.join(map(str, sorted(cpus)))}"]


def _objects(text: str, start: str) -> list[Row]:
    found = []
    for match in re.finditer(start, text):
        with suppress(ValueError, RecursionError):
            found.append(_DECODER.raw_decode(text, match.end())[0])
    return [each for each in found if isinstance(each, dict)]


def read_rows(text: str) -> list[Row]:
    """Each row by itself, so that a driver's chatter between them does no harm."""
    return _objects(text, r'(?=\{\s*"name"\s*:)')


def _nanoseconds(row: Row, field: str) -> float | None:
    value, scale = row.get(field), _NANOSECONDS.get(str(row.get("time_unit")))
    if not isinstance(value, int | float) or not scale or not 0 < value < 1e18:
        return None
    return value * scale if math.isfinite(value) else None


def _is_dispatch(row: Row) -> bool:
    return "calls" in row and "percent" in row


def failure(done: Completed) -> CaseError:
    """Why a run of one of IREE's tools ended badly."""
    if missing := re.search(rb"no driver '(.+?)' registered", done.stderr + done.stdout):
        return Unsupported(
            f"the device's tools were built without the driver {missing[1].decode(errors='replace')}"
        )
    reported = [
        str(row["error_message"]) for row in read_rows(done.text) if row.get("error_message")
    ]
    reported = [
        text for text in reported if "an earlier benchmark" not in text
    ]  # the cause is then on stderr
    said = excerpt(reported[0] if reported else done.stderr) or excerpt(done.stdout)
    said = re.sub(r"\S+\.cc?:\d+: (?=[A-Z_]+;)", "", said)
    return CaseError(
        Cause.TOOL_FAILED, f"exited with status {done.status}" + (f": {said}" if said else "")
    )


def read_timing(done: Completed) -> Timing:
    rows = read_rows(done.text)
    if done.status or any(row.get("error_occurred") or row.get("skipped") for row in rows):
        raise failure(done)
    samples = [
        row
        for row in rows
        if row.get("run_type", "iteration") == "iteration" and not _is_dispatch(row)
    ]
    if not samples:
        said = excerpt(done.stderr) or excerpt(done.stdout)
        raise CaseError(
            Cause.TOOL_FAILED,
            "exited with status 0 but reported no timing" + (f": {said}" if said else ""),
        )
    if len(names := {str(row.get("run_name", row["name"])) for row in samples}) > 1:
        raise CaseError(
            Cause.TOOL_FAILED,
            f"timed several functions ({', '.join(sorted(names))}). Choose one with --function",
        )
    times = [_nanoseconds(row, "real_time") for row in samples]
    if None in times:
        raise CaseError(Cause.TOOL_FAILED, "reported a time that is zero or not a number")
    cpu_times = [value for row in samples if (value := _nanoseconds(row, "cpu_time"))]
    allocator = {
        heap.decode().lower(): dict(
            zip(("peak", "allocated", "freed", "live"), map(int, counts), strict=True)
        )
        for heap, *counts in reversed(_ALLOCATOR.findall(done.stderr))
    }
    context = _objects(done.text, r'"context"\s*:\s*')
    return Timing(
        median(value for value in times if value),
        median(cpu_times) if cpu_times else None,
        allocator,
        {"context": context[0] if context else {}, "benchmarks": rows},
    )


def _with_shares(costs: list[tuple[str, float, float]]) -> tuple[Dispatch, ...]:
    total = sum(time for _, _, time in costs) or 1.0
    return tuple(
        Dispatch(name, calls, time, time / total)
        for name, calls, time in sorted(costs, key=lambda c: -c[2])
    )


def read_dispatch_statistics(text: str) -> tuple[Dispatch, ...]:
    """The rows of `--dispatch_statistics=true`, as medians over the repetitions."""
    rows: dict[str, list[Row]] = {}
    for row in read_rows(text):
        if _is_dispatch(row) and row.get("run_type") == "iteration":
            rows.setdefault(str(row["name"]).partition("/")[2], []).append(row)
    return _with_shares(
        [
            (
                name,
                float(each[0]["calls"] or 0),
                median(_nanoseconds(row, "real_time") or 0.0 for row in each),
            )
            for name, each in rows.items()
        ]
    )


def read_dispatch_profile(text: str, invocations: int) -> tuple[Dispatch, ...]:
    """`iree-profile dispatch --format=jsonl`. Each dispatch's slowest call is its warm-up, and is left out."""
    costs = []
    for row in _objects(text, r'(?m)^(?=\{"type":"dispatch_group")'):
        if row.get("count", 0) > 1 and "total_ns" in row:
            calls = row["count"] / invocations
            costs.append(
                (row["key"], calls, (row["total_ns"] - row["max_ns"]) / (row["count"] - 1) * calls)
            )
    return _with_shares(costs)


HARNESS = Harness(
    "iree-benchmark-module",
    _timing_flags,
    read_timing,
    lambda files: [f"--output=@{f}" for f in files],
)
