"""The reports that a nightly leaves in its folder."""

from pathlib import Path

from ireebench_async.support.files import write_atomically
from ireebench_async.views.html import html_report
from ireebench_async.views.junit import junit_report
from ireebench_async.views.report import Report
from ireebench_async.views.text_reports import markdown_report

REPORTS = ("report.html", "report.md", "junit.xml")


def write_reports(report: Report) -> None:
    texts = (html_report(report, report.folder), markdown_report(report), junit_report(report))
    for name, text in zip(REPORTS, texts, strict=True):
        write_atomically(report.folder / name, text)


def remove_reports(folder: Path) -> None:
    for name in REPORTS:
        (folder / name).unlink(missing_ok=True)
