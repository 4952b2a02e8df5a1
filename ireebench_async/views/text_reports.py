"""A report as Markdown for a pull request, as JUnit XML, and as a few lines for the terminal."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from ireebench_async.core.text import latency, printable
from ireebench_async.record.describe import remarks, spread
from ireebench_async.record.verdict import Growth, NightlyVerdict
from ireebench_async.views.report import Item, Report, night_items
from ireebench_async.views.table import table

_SECTION_CHARACTERS = 15_000  # GitHub refuses a comment over 65,536
_GROWN = 3


def _plain(text: object) -> str:
    """Inert in Markdown. The zero-width space keeps @names, #numbers and addresses from becoming links."""
    escaped = re.sub(r"([\\`*_\[\]|~!$])", r"\\\1", " ".join(printable(str(text)).split())[:400])
    escaped = escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"(@|#|:(?=//)|\bwww)", r"\1&#8203;", escaped)


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines, used, left_out = [], 0, 0
    for row in rows:
        if used > _SECTION_CHARACTERS:
            left_out += 1
            continue
        lines.append(f"| {' | '.join(map(_plain, row))} |")
        used += len(lines[-1])
    head = [f"### {title}", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    return (
        "\n".join([*head, *lines, f"\n{left_out:,} more are in the HTML report." * bool(left_out)])
        if lines
        else ""
    )


def _describe_growth(each: Growth) -> str:
    return f"{each.name}: {latency(each.before_ns) if each.before_ns else 'new'} -> {latency(each.after_ns)}"


def _grown(item: Item) -> list[str]:
    """The dispatches that explain at least a twentieth of what was added."""
    added = sum(max(each.after_ns - each.before_ns, 0) for each in item.dispatches)
    return [
        _describe_growth(each)
        for each in item.dispatches[:_GROWN]
        if each.after_ns - each.before_ns > added / 20
    ]


def markdown_report(report: Report) -> str:
    expected = set(report.verdict.expected_failures)
    changed = (
        [
            f"{i.ratio - 1:+.1%}",
            i.device,
            i.case,
            i.label,
            "; ".join(filter(None, [i.detail, *_grown(i)])),
        ]
        for i in report.changed
    )
    missing: list[Sequence[object]] = [
        *([name, "", "device failed", why] for name, why in report.failed_devices.items()),
        *(
            [
                r.device,
                r.case,
                "expected failure" if (r.device, r.case) in expected else r.status,
                r.error,
            ]
            for r in sorted(report.results, key=lambda r: r.status)
            if r.status != "ok"
        ),
        *([slot, case, "never run", ""] for slot, case in report.never_run),
    ]
    timings = (
        [r.device, r.case, latency(r.latency_ns.median), spread(r), ", ".join(remarks(r))]
        for r in report.results
        if r.latency_ns
    )
    counts = ", ".join(
        f"{report.count(status):,} {status}" for status in ("ok", "failed", "skipped")
    )
    blocks = [
        f"## {report.headline}",
        counts + (f" at {_plain(report.commit)}." if report.commit else "."),
        *(f"Warning: {_plain(text)}." for text in report.verdict.warnings[:20]),
        _section("What changed", ["change", "device", "case", "finding", "details"], changed),
        _section("What is missing", ["device", "case", "status", "why"], missing),
        _section("Timings", ["device", "case", "latency", "interval", "notes"], timings),
    ]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def junit_report(report: Report) -> str:
    root, suites = (
        ElementTree.Element("testsuites", name="ireebench"),
        dict[str, ElementTree.Element](),
    )
    slower = {(item.device, item.case): item for item in report.changed if item.alarming}
    expected = set(report.verdict.expected_failures)

    def clean(text: str | None) -> str:
        return re.sub("[\ufffe\uffff]", "", printable(text or ""))

    def add(device: str, case: str, seconds: float, kind: str | None, message: str | None) -> None:
        if device not in suites:
            suites[device] = ElementTree.SubElement(root, "testsuite", name=clean(device))
        element = ElementTree.SubElement(
            suites[device],
            "testcase",
            classname=clean(device),
            name=clean(case),
            time=f"{seconds:.9f}",
        )
        if kind:
            ElementTree.SubElement(element, kind, message=clean(message))

    for each in report.results:
        key, seconds = (
            (each.device, each.case),
            each.latency_ns.median / 1e9 if each.latency_ns else 0,
        )
        if item := slower.get(key):
            add(
                *key,
                seconds,
                "failure",
                "; ".join([f"{item.ratio - 1:.1%} slower", item.detail, *_grown(item)]),
            )
        else:
            add(
                *key,
                seconds,
                None
                if each.status == "ok"
                else "skipped"
                if each.status == "skipped" or key in expected
                else "failure",
                each.error,
            )
    for slot, case in report.never_run:
        add(slot, case, 0, "failure", "never run")
    for element in (root, *suites.values()):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def night_summary(verdict: NightlyVerdict) -> str:
    items = night_items(verdict)
    rows = (
        [f"{item.ratio - 1:+.1%}", item.device, item.case, item.label, item.detail]
        for item in items
    )
    lines = [
        table(["change", "device", "case", "finding", "details"], rows, right=["change"])
        or "Nothing got slower."
    ]
    lines += [
        f"\n{item.case} on {item.device} grew in:\n  " + "\n  ".join(_grown(item))
        for item in items
        if _grown(item)
    ]
    return printable("\n".join([*lines, *(f"warning: {text}" for text in verdict.warnings)]))
