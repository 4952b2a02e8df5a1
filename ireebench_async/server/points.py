"""One result: its launches, its sensors, its log, and how to get it again."""

import shlex
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ireebench_async.core.events import CaseFinished, Event
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.core.text import file_name
from ireebench_async.metrics.table import metric_named
from ireebench_async.record.describe import maker, remarks
from ireebench_async.record.differences import differences
from ireebench_async.record.history import History
from ireebench_async.record.history_jobs import Target
from ireebench_async.record.history_runs import Run
from ireebench_async.record.journal import JOURNAL, parse_event
from ireebench_async.server.asking import Asked, Id, Json, NotFound, Text
from ireebench_async.server.files import address_of, file_in
from ireebench_async.server.series import line_numbered
from ireebench_async.views.lines import lines_of
from ireebench_async.views.troubles import state_of
from ireebench_async.workflow.subjects import obstacles_by_action

_MOST_LOG_LINES = 400
_MOST_DISPATCHES = 30
_BLOCK_BYTES = 1 << 20


class PointAsked(Asked, frozen=True):
    series: Id
    run: Id
    metric: Text = LATENCY


def _lines_holding(path: Path, needle: bytes) -> Iterator[bytes]:
    """A journal can have hundreds of megabytes, so only those lines are split off."""
    with suppress(OSError), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            found = block.find(needle)
            while found >= 0:
                start = block.rfind(b"\n", 0, found) + 1
                end = block.find(b"\n", found) + 1 or len(block)
                yield block[start:end]
                found = block.find(needle, end)


def _events_of(folder: Path, result: Result) -> Iterator[Event]:
    needle = b'"case":' + msgspec.json.encode(result.case)
    device = msgspec.json.encode(result.device)
    own = (line for line in _lines_holding(folder / JOURNAL, needle) if device in line)
    for event in filter(None, map(parse_event, own)):
        place = event.result if isinstance(event, CaseFinished) else event
        if place.device == result.device:
            yield event


def _from_the_folder(run: Run, folder: Path, stored: Result) -> Json:
    result = None
    log: deque[tuple[str, str]] = deque(maxlen=_MOST_LOG_LINES)
    for event in _events_of(folder, stored):
        if isinstance(event, CaseFinished):
            result = event.result
        if lines := lines_of(event, "debug"):
            log.append((lines.level, lines.text.replace(f"{stored.device}  {stored.case}  ", "")))
    if not result:
        return {}
    names = {"log": f"logs/{file_name(result.device)}.log", "report": "report.html"}
    names |= result.files
    replay = ["ireebench", "replay", str(folder), result.case, "--device", result.device]
    return {
        "launches": result.launches,
        "dispatches": result.dispatches[:_MOST_DISPATCHES],
        "remarks": remarks(result) if result.latency_ns else [],
        "notes": result.notes,
        "log": list(log),
        "files": {
            kind: address_of("runs", run.id, name)
            for kind, name in names.items()
            if file_in(folder, name)
        },
        "replay": result.recipe and shlex.join(replay),
    }


def _find(history: History, asked: PointAsked) -> tuple[Run, Result, list[tuple[Run, Result]]]:
    """With the timings before it, the latest first."""
    line = line_numbered(history, asked.series)
    run = history.runs.numbered(asked.run)
    result = history.runs.result(run, line.case, line.device) if run else None
    if not run or not result:
        raise NotFound(f"run {asked.run} has no result of {line.case} on {line.device}.")
    results = reversed(history.runs.over_time(line.device, line.case, LATENCY))
    earlier = [(its, each) for its, each in results if its.time < run.time and each.latency_ns]
    return run, result, earlier


def _target(asked: PointAsked, result: Result, earlier: list[tuple[Run, Result]]) -> Target:
    """It is held against the last build that was another."""
    others = (run.id for run, each in earlier if each.fingerprint != result.fingerprint)
    metric = metric_named(asked.metric).name
    return Target(result.device, result.pool, result.case, metric, asked.run, next(others, None))


def target_of(history: History, asked: PointAsked) -> Target:
    _, result, earlier = _find(history, asked)
    return _target(asked, result, earlier)


def point(history: History, asked: PointAsked) -> Json:
    run, result, earlier = _find(history, asked)
    targets = [_target(asked, result, earlier)]
    document: Json = {
        "device": result.device,
        "case": result.case,
        "run": run.name,
        "commit": run.commit,
        "time": run.time,
        "state": "ok" if result.status == "ok" else state_of(result),
        "cause": result.cause,
        "error": result.error,
        "metrics": result.intervals,
        "built_with": maker(result.built_with),
        "flags": result.built_with.flags if result.built_with else (),
        "conditions": result.conditions | result.software,
        "notes": result.notes,
        "obstacles": obstacles_by_action(history, targets),
    }
    if earlier:
        last_run, last = earlier[0]
        document["before"] = {"run": last_run.name, "commit": last_run.title}
        document["differences"] = differences(last, result).changed
    if folder := run.folder:
        document |= _from_the_folder(run, folder, result)
    return document
