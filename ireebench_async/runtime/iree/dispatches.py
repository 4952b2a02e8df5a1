"""Where a case's time goes, dispatch by dispatch."""

from statistics import median
from typing import NamedTuple

from ireebench_async.core.case import CPU_DRIVERS
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.result import Dispatch
from ireebench_async.runtime.base import Explanation, Subject
from ireebench_async.runtime.google_benchmark import (
    Row,
    is_dispatch,
    nanoseconds,
    objects_after,
    read_rows,
)
from ireebench_async.runtime.iree import harness
from ireebench_async.runtime.iree.profiling import counted_launch, read_profile, record_profile

_MOST_ITERATIONS = 200


class _Cost(NamedTuple):
    """In one call of the model."""

    name: str
    calls: float
    time_ns: float


def _with_shares(costs: list[_Cost]) -> tuple[Dispatch, ...]:
    total = sum(cost.time_ns for cost in costs) or 1.0
    largest_first = sorted(costs, key=lambda cost: -cost.time_ns)
    return tuple(Dispatch(*cost, share=cost.time_ns / total) for cost in largest_first)


def read_dispatch_statistics(text: str) -> tuple[Dispatch, ...]:
    """The rows of `--dispatch_statistics=true`, as medians over the repetitions."""
    rows_by_name: dict[str, list[Row]] = {}
    for row in read_rows(text):
        if is_dispatch(row) and row.get("run_type") == "iteration":
            _, _, name = str(row["name"]).partition("/")
            rows_by_name.setdefault(name, []).append(row)
    costs = []
    for name, rows in rows_by_name.items():
        time_ns = median(nanoseconds(row, "real_time") or 0.0 for row in rows)
        costs.append(_Cost(name, float(rows[0]["calls"] or 0), time_ns))
    return _with_shares(costs)


def read_dispatch_profile(text: str, invocations: int) -> tuple[Dispatch, ...]:
    """What `iree-profile dispatch --format=jsonl` prints."""
    costs = []
    for row in objects_after(text, r'(?m)^(?=\{"type":"dispatch_group")'):
        if row.get("count", 0) > 1 and "total_ns" in row:
            calls = row["count"] / invocations
            # The slowest call is the warm-up.
            warm_call_ns = (row["total_ns"] - row["max_ns"]) / (row["count"] - 1)
            costs.append(_Cost(row["key"], calls, warm_call_ns * calls))
    return _with_shares(costs)


async def _on_cpu(subject: Subject, iterations: int) -> tuple[Dispatch, ...]:
    flags = ["--dispatch_statistics=true", harness.warm_up_flag(subject.session.timing_settings)]
    done = await counted_launch(subject, iterations, flags)
    return read_dispatch_statistics(done.text)


async def _on_gpu(subject: Subject, iterations: int) -> tuple[Dispatch, ...]:
    with subject.workshop.cache.scratch() as folder:
        profile = await record_profile(subject, iterations, "dispatch-events", folder)
        report = await read_profile(subject, "dispatch", "--format=jsonl", profile.file)
    return read_dispatch_profile(report.text, harness.calls_made(profile.done, iterations))


async def profile_dispatches(subject: Subject) -> Explanation:
    profile = _on_cpu if subject.case.driver in CPU_DRIVERS else _on_gpu
    iterations = harness.iterations_for(subject.latency_ns, _MOST_ITERATIONS)
    dispatches = await profile(subject, iterations)
    if not dispatches:
        raise CaseError(
            Cause.TOOL_FAILED,
            "the tool reported no dispatches. That takes IREE 3.13 or later, on a CPU or Vulkan",
        )
    return Explanation(dispatches=dispatches)
