"""A report as Markdown for a pull request, as JUnit XML, and as a few lines for the terminal."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from ireebench_async.core.text import latency, printable
from ireebench_async.record.conclusion import ALL_CLEAR
from ireebench_async.record.describe import in_words, remarks, spread
from ireebench_async.record.verdict import Growth, NightlyVerdict
from ireebench_async.views.metrics import size_table, study_tables
from ireebench_async.views.origins import origins
from ireebench_async.views.report import Item, Report, night_items
from ireebench_async.views.shapes import shape_tables
from ireebench_async.views.table import table

Row = Sequence[object]
_CHANGE_COLUMNS = ("change", "device", "case", "finding", "details")
_MOST_GROWN_DISPATCHES = 3


def _describe_growth(growth: Growth) -> str:
    before = latency(growth.before_ns) if growth.before_ns else "new"
    return f"{growth.name}: {before} -> {latency(growth.after_ns)}"


def _grown_dispatches(item: Item) -> list[str]:
    """The dispatches that explain more than a twentieth of what was added."""
    added_ns = sum(max(growth.after_ns - growth.before_ns, 0) for growth in item.dispatches)
    return [
        _describe_growth(growth)
        for growth in item.dispatches[:_MOST_GROWN_DISPATCHES]
        if growth.after_ns - growth.before_ns > added_ns / 20
    ]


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
        grown = _grown_dispatches(item)
        if grown:
            lines.append(f"\n{item.case} on {item.device} grew in:")
            lines += [f"  {dispatch}" for dispatch in grown]
    lines += [f"warning: {text}" for text in verdict.warnings]
    return printable("\n".join(lines))


# Markdown

# GitHub refuses a comment of over 65,536 characters.
_SECTION_CHARACTERS = 10_000
_METRIC_CHARACTERS = 3_000
_MOST_SHAPE_TABLES = 5
_CELL_CHARACTERS = 400
_MOST_WARNINGS = 20
_MARKUP = re.compile(r"[\\`*_\[\]|~!$]")
_START_OF_LINK = re.compile(r"@|#|:(?=//)|\bwww")
_ZERO_WIDTH_SPACE = "&#8203;"


def markdown_report(report: Report) -> str:
    warnings = report.verdict.warnings[:_MOST_WARNINGS]
    timing_columns = ["device", "case", "latency", "interval", "notes"]
    shapes = itertools.islice(shape_tables(report.results), _MOST_SHAPE_TABLES)
    notes = ([model, line] for model, lines in origins(report.results) for line in lines)
    metric_tables = [*study_tables(report.results), size_table(report.results)]
    blocks = [
        f"## {_inert(report.headline)}",
        _totals(report),
        *map(_inert, report.conclusion.details[:_MOST_WARNINGS]),
        *(f"Warning: {_inert(text)}." for text in warnings),
        _section("What changed", _CHANGE_COLUMNS, _changed_rows(report)),
        _section("What is missing", ["device", "case", "status", "why"], _missing_rows(report)),
        _section("Timings", timing_columns, _timing_rows(report)),
        _inert(report.advice),
        *(_section(*each, room=_METRIC_CHARACTERS) for each in metric_tables),
        *(
            _section(_inert(title), list(map(_inert, header)), rows)
            for title, header, rows in shapes
        ),
        _section("Inputs and checks", ["model", "notes"], notes),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def _inert(value: object) -> str:
    """On one line, and with no meaning in Markdown."""
    text = " ".join(printable(str(value)).split())[:_CELL_CHARACTERS]
    text = _MARKUP.sub(r"\\\g<0>", text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # This keeps @names, #numbers and addresses from becoming links.
    return _START_OF_LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _totals(report: Report) -> str:
    statuses = ("ok", "failed", "skipped")
    counts = ", ".join(f"{report.count(status):,} {status}" for status in statuses)
    if report.commit:
        return f"{counts} at {_inert(report.commit)}."
    return f"{counts}."


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _section(
    title: str, header: Sequence[str], all_rows: Iterable[Row], room: int = _SECTION_CHARACTERS
) -> str:
    """A table of as many rows as there is room for. Nothing, if there are none."""
    rows = list(all_rows)
    if not rows:
        return ""
    lines = [f"### {title}", "", _table_line(header), "|---" * len(header) + "|"]
    characters = 0
    for shown, row in enumerate(rows):
        if characters > room:
            lines += ["", f"{len(rows) - shown:,} more are in the HTML report."]
            break
        line = _table_line(map(_inert, row))
        lines.append(line)
        characters += len(line)
    return "\n".join(lines)


def _changed_rows(report: Report) -> Iterator[Row]:
    for item in report.changed:
        details = filter(None, [item.detail, *_grown_dispatches(item)])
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


# JUnit

_NOT_IN_XML = re.compile("[\ufffe\uffff]")
_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "skipped": "skipped"}


@dataclass(frozen=True)
class _TestCase:
    device: str
    case: str
    seconds: float
    problem: Literal["failure", "skipped"] | None = None
    message: str | None = None


def junit_report(report: Report) -> str:
    """A test suite for each device. A confirmed slowdown is a failure."""
    root = ElementTree.Element("testsuites", name="ireebench")
    suites: dict[str, ElementTree.Element] = {}
    for test in _test_cases(report):
        if test.device not in suites:
            suites[test.device] = ElementTree.SubElement(root, "testsuite", name=_xml(test.device))
        suites[test.device].append(_element(test))
    for group in (root, *suites.values()):
        for attribute, tag in _COUNTED_TAGS.items():
            group.set(attribute, str(len(list(group.iter(tag)))))
        seconds = sum(float(test.attrib["time"]) for test in group.iter("testcase"))
        group.set("time", f"{seconds:.3f}")
        group.set("errors", "0")
    del root.attrib["skipped"]  # Jenkins's schema allows it only on a suite
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _test_cases(report: Report) -> list[_TestCase]:
    """The run as a whole is one more, if it has failed in a way that no case shows."""
    tests = list(_tests_of_cases(report))
    conclusion = report.conclusion
    has_failure = any(test.problem == "failure" for test in tests)
    if conclusion.status and (conclusion.details or not has_failure):
        message = "\n".join([conclusion.headline, *conclusion.details])
        tests.append(_TestCase("ireebench", "the run", 0, "failure", message))
    return tests


def _tests_of_cases(report: Report) -> Iterator[_TestCase]:
    slowdowns: dict[tuple[str, str], list[str]] = {}
    for item in report.changed:
        if item.alarming:
            slowdowns.setdefault((item.device, item.case), []).append(_describe_slowdown(item))
    expected_failures = set(report.verdict.expected_failures)
    for result in report.results:
        key = (result.device, result.case)
        seconds = result.latency_ns.median / 1e9 if result.latency_ns else 0
        if key in slowdowns:
            yield _TestCase(*key, seconds, "failure", "\n".join(slowdowns[key]))
        elif result.status == "ok":
            yield _TestCase(*key, seconds)
        elif result.status == "skipped" or key in expected_failures:
            yield _TestCase(*key, seconds, "skipped", result.error)
        else:
            yield _TestCase(*key, seconds, "failure", result.error)
    for slot, case in report.never_run:
        yield _TestCase(slot, case, 0, "failure", "never run")


def _describe_slowdown(item: Item) -> str:
    change = f"{abs(item.ratio - 1):.1%} {in_words('slower', item.metric)}"
    return "; ".join(filter(None, [change, item.detail, *_grown_dispatches(item)]))


def _element(test: _TestCase) -> ElementTree.Element:
    element = ElementTree.Element(
        "testcase", classname=_xml(test.device), name=_xml(test.case), time=f"{test.seconds:.9f}"
    )
    if test.problem:
        reason = _xml(test.message or "")
        # Some readers show the attribute, and some the text.
        ElementTree.SubElement(element, test.problem, message=reason).text = reason
    return element


def _xml(text: str) -> str:
    """Without the characters that XML cannot hold, even escaped."""
    return _NOT_IN_XML.sub("", printable(text))
