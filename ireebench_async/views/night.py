"""The reports that a nightly leaves in its folder."""

from pathlib import Path

from ireebench_async.record.history import History
from ireebench_async.support.files import write_atomically
from ireebench_async.views.html import html_report
from ireebench_async.views.report import gather_report
from ireebench_async.views.text_reports import junit_report, markdown_report

REPORTS = ("report.html", "report.md", "junit.xml")


def write_reports(folder: Path, history: History) -> str:
    """Returns the Markdown."""
    report = gather_report(folder, history)
    markdown = markdown_report(report)
    for name, text in zip(
        REPORTS, (html_report(report, folder), markdown, junit_report(report)), strict=True
    ):
        write_atomically(folder / name, text)
    return markdown
