"""`job_summary.json` and `job_summary.md`, with the keys and columns of IREE's plugins."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from ireebench_async.core.cause import Cause
from ireebench_async.core.provenance import DISPATCH_COUNT, MODULE_BYTES
from ireebench_async.core.result import LATENCY, Held, Interval, Result, Tested
from ireebench_async.metrics.goldens import NANOSECONDS_A_MILLISECOND
from ireebench_async.support.files import to_json
from ireebench_async.views.goldens import named_tests
from ireebench_async.views.markdown import markdown_table

_ABSENT = "N/A"
_HEADERS = {
    "benchmark": [
        "Name",
        "Current Time (ms)",
        "Golden Time (ms)",
        "Tolerance Factor",
        "Threshold (ms)",
        "Status",
    ],
    "quality": ["Name", "Status"],
    "compstat": [
        "Name",
        "Golden Dispatch Count",
        "Current Dispatch Count",
        "Golden Binary Size (bytes)",
        "Current Binary Size (bytes)",
        "Status",
    ],
}
# Sharktank's lists, by metric. They hold rows alone.
_LISTS = {
    LATENCY: ("time_summary", "time (ms)"),
    DISPATCH_COUNT: ("dispatch_summary", "dispatch count"),
    MODULE_BYTES: ("size_summary", "binary size (bytes)"),
}
_ROOM = 150_000  # for each table. GitHub shows a summary of up to 1 MiB
Row = list[object]


def _status(result: Result) -> str:
    if result.cause == Cause.EXPECTED:
        return "XFAILED"
    return {"ok": "PASSED", "failed": "FAILED", "skipped": _ABSENT}[result.status]


def _milliseconds(nanoseconds: float | None) -> str:
    if nanoseconds is None:
        return _ABSENT
    return f"{nanoseconds / NANOSECONDS_A_MILLISECOND:.3f}"


def _count(value: float | None) -> object:
    return _ABSENT if value is None else int(value)


def _median(interval: Interval | None) -> float | None:
    if not interval:
        return None
    return interval.median


def _now(held: Held) -> float | None:
    return _median(held.measured)


def _typed_row(result: Result, test: Tested) -> tuple[str, Row]:
    """Without its name and its status."""
    if test.goal == "time" and test.goldens:
        held = test.goldens[0]
        now, value, limit = map(_milliseconds, (_now(held), held.golden.value, held.golden.limit))
        return "benchmark", [now, value, f"{held.golden.factor}", limit]
    if test.goal == "time":
        return "benchmark", [_milliseconds(_median(result.latency_ns)), _ABSENT, _ABSENT, _ABSENT]
    if test.goldens:
        return "compstat", [
            _count(it) for held in test.goldens for it in (held.golden.value, _now(held))
        ]
    return "quality", []


def _sharktank_rows(test: Tested, place: str) -> Iterator[tuple[str, Row]]:
    file = PurePath(test.file)
    names = [file.parent.name, file.stem.rpartition("_")[0] + place]
    for held in test.goldens:
        now = _now(held)
        golden = held.golden.value
        if now is None or golden is None:
            continue
        values: Row = [int(now), int(golden)]
        if held.golden.statistic:
            values = [str(now / NANOSECONDS_A_MILLISECOND), golden / NANOSECONDS_A_MILLISECOND]
        yield held.golden.metric, [*names, *values]


def job_summary(results: Sequence[Result]) -> dict[str, bytes]:
    """The files, by name. There are none for a run without such tests."""
    tests = named_tests(results)
    has_one_device = len({result.device for _, result in tests}) == 1
    typed: defaultdict[str, list[Row]] = defaultdict(list)
    listed: defaultdict[str, list[Row]] = defaultdict(list)
    for name, result in tests:
        test = result.test
        assert test
        place = name.removeprefix(result.model)
        if not has_one_device:
            place += f" on {result.device}"
        if test.family == "sharktank_models" and test.goal == "time":
            for metric, row in _sharktank_rows(test, place):
                listed[metric].append(row)
            continue
        title = PurePath(test.file).name if test.family == "torch_models" else result.model
        kind, cells = _typed_row(result, test)
        typed[kind].append([title + place, *cells, _status(result)])
    return _files(typed, listed) if tests else {}


def _files(typed: dict[str, list[Row]], listed: dict[str, list[Row]]) -> dict[str, bytes]:
    document: dict[str, object] = {}
    blocks = ["# Job Summary"]

    def add_table(title: str, header: list[str], rows: list[Row]) -> None:
        cells = [list(map(str, row)) for row in rows]
        blocks.append(f"## {title}\n\n{markdown_table(header, cells, room=_ROOM)}")

    for kind, rows in typed.items():
        document[kind] = {"headers": _HEADERS[kind], "rows": rows}
        add_table(f"{kind.capitalize()} Test Summary", _HEADERS[kind], rows)
    for metric, rows in listed.items():
        key, what = _LISTS[metric]
        document[key] = rows
        header = ["Model name", "Submodel name", f"Current {what}", f"Expected/golden {what}"]
        add_table(what.capitalize(), header, rows)
    return {
        "job_summary.json": to_json(document, indent=True),
        "job_summary.md": "\n\n".join(blocks).encode() + b"\n",
    }
