"""Any two runs or commits. All cases are judged, and a page of them is looked at closely."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from ireebench_async.core.device import slot_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY, Result
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.table import metric_named
from ireebench_async.record import contrast
from ireebench_async.record.contrast import Match
from ireebench_async.record.history import History
from ireebench_async.record.history_lines import Outline
from ireebench_async.record.history_runs import Measured, Run
from ireebench_async.server.asking import Asked, Id, Json, NotFound, Text, has_words
from ireebench_async.server.dots import spark
from ireebench_async.views import contrast as words
from ireebench_async.views.page_data import contrast_data
from ireebench_async.workflow.sides import runs_called

_UNPAIRED = (
    "These runs were not paired, so they are weaker evidence than a confirmation: "
    "the intervals do not hold what drifted between them"
)


class CompareAsked(Asked, frozen=True):
    a: Text
    b: Text
    metric: Text = LATENCY
    q: Text = ""
    offset: Id = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


def _side(history: History, name: str) -> tuple[str, list[Run]]:
    try:
        return runs_called(history, name.strip())
    except UsageError as error:
        raise NotFound(
            str(error).replace("no run's folder, nor a run or a commit", "no run or commit")
        ) from None


def _in_full(
    history: History, runs: Sequence[Run], outlines: Sequence[Outline | None]
) -> tuple[Measured, list[Result | None]]:
    measured = history.runs.measured(runs, [(each.device, each.case) for each in outlines if each])
    results = measured.results
    return measured, [
        results[slot_of(it.device, it.pool), it.case] if it else None for it in outlines
    ]


def compare(history: History, asked: CompareAsked) -> Json:
    metric = metric_named(asked.metric)
    settings = Settings(metrics=(metric.name,))
    a_title, a_runs = _side(history, asked.a)
    b_title, b_runs = _side(history, asked.b)
    titles = (a_title, b_title)
    pairs = contrast.partners(
        *(history.lines.outlines(runs, metric.name) for runs in (a_runs, b_runs))
    )
    if not any(a and b for a, b in pairs):
        raise UsageError(f"no case on any device is in both {a_title} and {b_title}.")
    rows = [contrast.outlined_change(a, b, metric) for a, b in pairs]
    pair_of = dict(zip(map(id, rows), pairs, strict=True))
    if asked.q:
        rows = [row for row in rows if has_words(asked.q, row.device, row.case)]
    whole = contrast.summed_up(titles, [(row, None) for row in rows], settings)

    shown = [pair_of[id(row)] for row in whole.cases[asked.offset :][: asked.limit]]
    a, a_results = _in_full(history, a_runs, [before for before, _ in shown])
    b, b_results = _in_full(history, b_runs, [after for _, after in shown])
    changes = [
        contrast.case_change(it, (a, b), settings) for it in map(Match, a_results, b_results)
    ]
    notes = [_UNPAIRED]
    if len(shown) < len(rows):
        notes.append("The counts and the mean are of all cases. What differs is of those shown")
    document: Json = contrast_data(contrast.summed_up(titles, changes, settings, notes))
    if len(shown) < len(rows):
        document |= {"headline": words.headline(whole), "means": list(words.means(whole))}
    pools = {each.device: each.pool for pair in shown for each in pair if each}
    for line in document["lines"]:
        device, case = line["place"]
        line["trend"] = spark(history, device, pools.get(device), case, metric.name)
    return document | {"total": len(rows), "metric": metric.name}
