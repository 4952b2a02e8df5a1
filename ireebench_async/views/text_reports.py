"""A report as Markdown, and a night's as a few lines for the terminal."""

import itertools
from collections.abc import Iterator

from ireebench_async.core.text import latency, printable
from ireebench_async.record.conclusion import ALL_CLEAR
from ireebench_async.record.describe import remarks, spread
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.views.alerts import alert_markdown, alert_text, alert_views
from ireebench_async.views.comment import comment
from ireebench_async.views.contest import Contest, contests
from ireebench_async.views.goldens import suite_tables
from ireebench_async.views.grid import Grid
from ireebench_async.views.growth import growth_lines
from ireebench_async.views.markdown import Row, Strong, folded, inert, markdown_table, section
from ireebench_async.views.metrics import size_table, study_tables
from ireebench_async.views.origins import origins
from ireebench_async.views.report import Item, Report, beside_alerts, night_items
from ireebench_async.views.shapes import shape_tables
from ireebench_async.views.table import table
from ireebench_async.views.troubles import FAILED, SKIPPED, Trouble, state_of

_CHANGE_COLUMNS = ("change", "device", "case", "finding", "details")
_TROUBLE_COLUMNS = ("status", "cause", "why", "cases")
# GitHub refuses a comment of over 65,536 characters. What comes last is dropped first.
_MOST_CHARACTERS = 62_000
_METRIC_CHARACTERS = 3_000
_MOST_ALERTS = 8
_MOST_TABLES = 12  # of a kind
_MOST_WARNINGS = 20
_MOST_COLUMNS = 10
_BAR_CELLS = 20


def _change_row(item: Item, details: str) -> Row:
    return [item.change, item.device, item.case, item.label, details]


def night_summary(verdict: NightlyVerdict) -> str:
    """The alerts come last, where they stay in sight."""
    items = beside_alerts(night_items(verdict), verdict)
    rows = [_change_row(item, item.detail) for item in items]
    lines = [table(_CHANGE_COLUMNS, rows, right=["change"])] if rows else []
    if verdict.headline == ALL_CLEAR and not rows:
        lines.append("Nothing got slower.")
    lines += [f"warning: {text}" for text in verdict.warnings]
    blocks = ["\n".join(lines), *map(alert_text, alert_views(verdict))]
    return printable("\n\n".join(filter(None, blocks)))


def markdown_report(report: Report) -> str:
    if report.contrast:
        return comment(report.contrast, report.conclusion)
    blocks = []
    characters = 0
    for block in filter(None, _blocks(report)):
        characters += len(block)
        if characters > _MOST_CHARACTERS:
            blocks.append("The rest is in the HTML report.")
            break
        blocks.append(block)
    return "\n\n".join(blocks) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    alerts = alert_views(report.verdict)
    yield f"## {inert(report.headline)}"
    yield from map(alert_markdown, alerts[:_MOST_ALERTS])
    if alerts[_MOST_ALERTS:]:
        yield f"{len(alerts) - _MOST_ALERTS:,} more alerts are in the HTML report."
    yield _totals(report)
    yield report.abridgement
    yield from map(inert, report.conclusion.details[:_MOST_WARNINGS])
    yield from (f"Warning: {inert(text)}." for text in report.verdict.warnings[:_MOST_WARNINGS])
    yield section("What changed", _CHANGE_COLUMNS, _changed_rows(report))
    troubles = report.troubles
    missing = (_trouble_row(each) for each in troubles if each.state != SKIPPED)
    yield section("What is missing", _TROUBLE_COLUMNS, missing)
    yield from _timings(report)
    yield inert(report.advice)
    results = report.results
    for each in (*suite_tables(results), *study_tables(results), size_table(results)):
        yield section(*each, room=_METRIC_CHARACTERS)
    for shapes in itertools.islice(shape_tables(report.results), _MOST_TABLES):
        yield section(*shapes)
    skipped = (_trouble_row(each) for each in troubles if each.state == SKIPPED)
    yield section("What does not fit", _TROUBLE_COLUMNS, skipped)
    notes = ([model, line] for model, lines in origins(report.results) for line in lines)
    yield section("Inputs and checks", ["model", "notes"], notes)


def _totals(report: Report) -> str:
    statuses = ("ok", "failed", "skipped")
    counts = ", ".join(f"{report.count(status):,} {status}" for status in statuses)
    if report.commit:
        return f"{counts} at {inert(report.commit)}."
    return f"{counts}."


def _changed_rows(report: Report) -> Iterator[Row]:
    for item in report.other_changes:
        details = filter(None, [item.detail, *growth_lines(item.dispatches)])
        yield _change_row(item, "; ".join(details))


def _state_cell(state: str) -> str:
    return Strong(state.upper()) if state == FAILED else state


def _trouble_row(trouble: Trouble) -> Row:
    places = trouble.places
    if len(places) > 1:
        places[0] = f"{len(places):,} cases: {places[0]}"
    return [_state_cell(trouble.state), trouble.cause, trouble.why, "; ".join(places)]


def _timings(report: Report) -> Iterator[str]:
    grid = report.grid
    if grid:
        yield _grid(grid)
    ranked = contests(report.results)
    yield from map(_contest, ranked[:_MOST_TABLES])
    told = {id(each.result) for contest in ranked[:_MOST_TABLES] for each in contest.entrants}
    rows = [
        [
            each.device,
            each.case,
            latency(each.latency_ns.median),
            spread(each),
            ", ".join(remarks(each)),
        ]
        for each in sorted(report.results, key=lambda result: (result.device, result.case))
        if each.latency_ns and id(each) not in told
    ]
    header = ["device", "case", "latency", "interval", "notes"]
    if grid:
        yield folded("Each timing, with its interval and its notes", markdown_table(header, rows))
    else:
        yield section("Timings", header, rows)


def _grid(grid: Grid) -> str:
    header = ["case", *grid.columns]
    rows = [[name, *(_state_cell(cell.text) for cell in cells)] for name, cells in grid.rows]
    if len(header) > _MOST_COLUMNS and len(rows) < len(grid.columns):  # many devices, few cases
        header, *rows = map(list, zip(["device", *grid.columns], *rows, strict=True))
    notes = [f"All cases are {grid.common}."] if grid.common else []
    if header[_MOST_COLUMNS:]:
        notes.append(f"{len(header) - _MOST_COLUMNS:,} more columns are in the HTML report.")
    body = markdown_table(header[:_MOST_COLUMNS], rows, right=header[1:])
    return f"### Models against devices\n\n{body}\n\n{inert(' '.join(notes))}".rstrip()


def _contest(contest: Contest) -> str:
    rows: list[Row] = []
    for result, name, versus_best, share, notes in contest.entrants:
        if not result.latency_ns:
            rows.append([name, _state_cell(state_of(result)), "", "", "", ""])
            continue
        bar = "\u2588" * max(round(share * _BAR_CELLS), 1)
        rows.append(
            [name, latency(result.latency_ns.median), spread(result), versus_best, bar, notes]
        )
    header = ["how", "latency", "interval", "vs best", "", "notes"]
    body = markdown_table(header, rows, right=header[1:4], room=_METRIC_CHARACTERS)
    return f"### {inert(contest.title)}\n\n**{inert(contest.verdict)}**\n\n{body}"
