"""A report as Markdown for a pull request, and as a few lines for the terminal."""

import itertools
from collections.abc import Iterator

from ireebench_async.core.text import latency, printable
from ireebench_async.record.conclusion import ALL_CLEAR
from ireebench_async.record.describe import remarks, spread
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.views.growth import grown_dispatches
from ireebench_async.views.markdown import Row, inert, section
from ireebench_async.views.metrics import size_table, study_tables
from ireebench_async.views.origins import origins
from ireebench_async.views.report import Item, Report, night_items
from ireebench_async.views.shapes import shape_tables
from ireebench_async.views.table import table

_CHANGE_COLUMNS = ("change", "device", "case", "finding", "details")


def _change_row(item: Item, details: str) -> Row:
    return [item.change, item.device, item.case, item.label, details]


# For the terminal


def night_summary(verdict: NightlyVerdict) -> str:
    items = night_items(verdict)
    rows = [_change_row(item, item.detail) for item in items]
    lines = [table(_CHANGE_COLUMNS, rows, right=["change"])] if rows else []
    if verdict.headline == ALL_CLEAR and not rows:
        lines.append("Nothing got slower.")
    for item in items:
        grown = grown_dispatches(item)
        if grown:
            lines.append(f"\n{item.case} on {item.device} grew in:")
            lines += [f"  {dispatch}" for dispatch in grown]
    lines += [f"warning: {text}" for text in verdict.warnings]
    return printable("\n".join(lines))


# Markdown

_METRIC_CHARACTERS = 3_000
_MOST_SHAPE_TABLES = 5
_MOST_WARNINGS = 20


def markdown_report(report: Report) -> str:
    warnings = report.verdict.warnings[:_MOST_WARNINGS]
    timing_columns = ["device", "case", "latency", "interval", "notes"]
    shapes = itertools.islice(shape_tables(report.results), _MOST_SHAPE_TABLES)
    notes = ([model, line] for model, lines in origins(report.results) for line in lines)
    metric_tables = [*study_tables(report.results), size_table(report.results)]
    blocks = [
        f"## {inert(report.headline)}",
        _totals(report),
        *map(inert, report.conclusion.details[:_MOST_WARNINGS]),
        *(f"Warning: {inert(text)}." for text in warnings),
        section("What changed", _CHANGE_COLUMNS, _changed_rows(report)),
        section("What is missing", ["device", "case", "status", "why"], _missing_rows(report)),
        section("Timings", timing_columns, _timing_rows(report)),
        inert(report.advice),
        *(section(*each, room=_METRIC_CHARACTERS) for each in metric_tables),
        *(section(inert(title), list(map(inert, header)), rows) for title, header, rows in shapes),
        section("Inputs and checks", ["model", "notes"], notes),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _totals(report: Report) -> str:
    statuses = ("ok", "failed", "skipped")
    counts = ", ".join(f"{report.count(status):,} {status}" for status in statuses)
    if report.commit:
        return f"{counts} at {inert(report.commit)}."
    return f"{counts}."


def _changed_rows(report: Report) -> Iterator[Row]:
    for item in report.changed:
        details = filter(None, [item.detail, *grown_dispatches(item)])
        yield _change_row(item, "; ".join(details))


def _missing_rows(report: Report) -> Iterator[Row]:
    for device, why in report.failed_devices.items():
        yield [device, "", "device failed", why]
    expected_failures = set(report.verdict.expected_failures)
    untimed = [result for result in report.results if result.status != "ok"]
    for result in sorted(untimed, key=lambda result: result.status):  # failures before skips
        if (result.device, result.case) in expected_failures:
            yield [result.device, result.case, "expected failure", result.error]
        else:
            yield [result.device, result.case, result.status, result.error]
    for slot, case in report.never_run:
        yield [slot, case, "never run", ""]


def _timing_rows(report: Report) -> Iterator[Row]:
    for result in report.results:
        if result.latency_ns:
            median = latency(result.latency_ns.median)
            yield [result.device, result.case, median, spread(result), ", ".join(remarks(result))]
