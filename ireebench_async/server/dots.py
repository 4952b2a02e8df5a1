"""A line's latest results, for a sparkline."""

from collections.abc import Sequence

from ireebench_async.record.history import History
from ireebench_async.record.history_lines import Dot
from ireebench_async.views.troubles import state_without_number

SPARK = 20


def state_of_dot(dot: Dot) -> str:
    if dot.status == "ok":
        return "ok" if dot.median else "passed"
    return state_without_number(dot.status, dot.cause)


def spark_of(dots: Sequence[Dot]) -> list[float | str]:
    """A number, or the word for why there is none."""
    return [float(f"{dot.median:.5g}") if dot.median else state_of_dot(dot) for dot in dots]


def spark(
    history: History, device: str, pool: str | None, case: str, metric: str
) -> list[float | str]:
    devices = [device]
    if pool:
        devices = history.lines.twins(pool, case)
    return spark_of(history.lines.recent(devices, case, metric, SPARK))
