"""What the history holds: its last night, its runs, and a search of all that has a page."""

from collections import Counter
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from ireebench_async.core.errors import UsageError
from ireebench_async.record.history import History
from ireebench_async.record.history_runs import Run
from ireebench_async.record.verdict import read_verdict
from ireebench_async.server.asking import Asked, Id, Json, Text, has_words
from ireebench_async.server.files import address_of, file_in


class SearchAsked(Asked, frozen=True):
    q: Text = ""
    offset: Id = 0
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


def _run(run: Run) -> Json:
    return {"name": run.name, "commit": run.commit, "time": run.time, "is_night": run.is_night}


def last_night(history: History, _: Asked) -> Json | None:
    """An empty inbox is good news only if the nights still run, and measure."""
    nights = [run for run in history.runs.watched() if run.is_night]
    if not nights:
        return None
    night = nights[-1]
    document = _run(night) | {"results": history.lines.statuses(night.id)}
    document["before"] = _run(nights[-2]) if nights[1:] else None
    if folder := night.folder:
        with suppress(UsageError, OSError):
            if verdict := read_verdict(folder):
                document |= {"status": verdict.status, "headline": verdict.headline}
        if file_in(folder, "report.html"):
            document["report"] = address_of("runs", night.id, "report.html")
    return document


def runs(history: History, asked: SearchAsked) -> list[Json]:
    """Newest first."""
    found = [
        it for it in reversed(history.runs.watched()) if has_words(asked.q, it.name, it.commit)
    ]
    return list(map(_run, found[asked.offset :][: asked.limit]))


def cases(history: History, asked: SearchAsked) -> Json:
    lines = history.lines.all()
    if asked.q:
        lines = [line for line in lines if has_words(asked.q, line.case, line.device, line.pool)]
    counts = Counter(line.case for line in lines)
    shown = sorted(counts)[asked.offset :][: asked.limit]
    return {
        "cases": [{"case": case, "devices": counts[case]} for case in shown],
        "devices": sorted({line.device for line in lines}),
        "total": len(counts),
    }
