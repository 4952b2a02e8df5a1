"""Contrasts, grids and contests as the JSON that `assets/answers.js` draws."""

from ireebench_async.analysis.unpaired import has_interval
from ireebench_async.core.difference import Contrast
from ireebench_async.core.text import latency
from ireebench_async.record.describe import spread
from ireebench_async.views import contrast as words
from ireebench_async.views.contest import Contest
from ireebench_async.views.grid import Grid
from ireebench_async.views.troubles import state_of

Json = dict[str, object]


def _line(line: words.Line) -> Json:
    data: Json = {"cells": line.cells, "tone": line.tone, "place": line.place}
    ratio = line.ratio
    if ratio and has_interval(ratio):
        data["ratio"] = [ratio.estimate, ratio.low, ratio.high]
    return data


def contrast_data(contrast: Contrast) -> Json:
    lines, common = words.lines(contrast)
    return {
        "headline": words.headline(contrast),
        "means": list(words.means(contrast)),
        "sides": [contrast.a, contrast.b],
        "differences": words.difference_lines(contrast.differences, contrast.unchanged),
        "lines": list(map(_line, lines)),
        "dispatches": list(words.dispatch_tables(contrast)),
        "notes": list(filter(None, [common, *(f"{note}." for note in contrast.notes)])),
    }


def grid_data(grid: Grid | None) -> Json | None:
    if not grid:
        return None
    rows = [[name, list(map(tuple, cells))] for name, cells in grid.rows]
    return {"columns": grid.columns, "rows": rows, "common": grid.common}


def contest_data(contest: Contest) -> Json:
    entrants: list[Json] = []
    for result, name, versus_best, share, notes in contest.entrants:
        if not result.latency_ns:
            entrants.append({"name": name, "state": state_of(result)})
            continue
        cells = [latency(result.latency_ns.median), spread(result), versus_best]
        entrants.append({"name": name, "cells": cells, "share": round(share, 4), "notes": notes})
    return {"title": contest.title, "verdict": contest.verdict, "entrants": entrants}
