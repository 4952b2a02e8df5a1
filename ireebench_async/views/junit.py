"""A report as JUnit XML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from ireebench_async.core.cause import Cause
from ireebench_async.core.text import printable
from ireebench_async.record.describe import in_words
from ireebench_async.views.growth import growth_lines
from ireebench_async.views.report import Item, Report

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
    for result in report.briefs:
        key = (result.device, result.case)
        seconds = result.latency_ns.median / 1e9 if result.latency_ns else 0
        if key in slowdowns:
            yield _TestCase(*key, seconds, "failure", "\n".join(slowdowns[key]))
        elif result.status == "ok" or result.cause == Cause.SAME_BYTES:
            yield _TestCase(*key, seconds)
        elif result.status == "skipped" or key in expected_failures:
            yield _TestCase(*key, seconds, "skipped", result.error)
        else:
            yield _TestCase(*key, seconds, "failure", result.error)
    for slot, case in report.never_run:
        yield _TestCase(slot, case, 0, "failure", "never run")


def _describe_slowdown(item: Item) -> str:
    change = f"{abs(item.ratio - 1):.1%} {in_words('slower', item.metric)}"
    return "; ".join(filter(None, [change, item.detail, *growth_lines(item.dispatches)]))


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
