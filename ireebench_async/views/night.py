"""The reports that a nightly leaves in its folder."""

from pathlib import Path

from ireebench_async.support.files import write_atomically
from ireebench_async.views.html import html_report
from ireebench_async.views.junit import junit_report
from ireebench_async.views.report import Report
from ireebench_async.views.text_reports import markdown_report

REPORTS = ("report.html", "report.md", "junit.xml")


def write_reports(report: Report) -> None:
    html, markdown, junit = (report.folder / name for name in REPORTS)
    write_atomically(html, html_report(report, report.folder))
    write_atomically(markdown, markdown_report(report))
    write_atomically(junit, junit_report(report))


def remove_reports(folder: Path) -> None:
    for name in REPORTS:
        (folder / name).unlink(missing_ok=True)
