"""Write a run's report: one HTML file that opens offline, Markdown for a pull request, or JUnit
XML."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ireebench_async.cli import options, values
from ireebench_async.cli.running import warn
from ireebench_async.record.history import open_history
from ireebench_async.support.files import write_atomically
from ireebench_async.views.html import html_report
from ireebench_async.views.junit import junit_report
from ireebench_async.views.report import gather_report
from ireebench_async.views.text_reports import markdown_report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=values.path, metavar="DIR")
    parser.add_argument(
        "--html",
        type=values.path,
        metavar="FILE",
        help="default, if nothing is asked for: DIR/report.html",
    )
    parser.add_argument("--markdown", type=values.path, metavar="FILE")
    parser.add_argument("--junit", type=values.path, metavar="FILE")
    options.add_history(parser)


def _write(path: Path, text: bytes | str) -> None:
    write_atomically(path, text)
    print(f"Wrote {path}", file=sys.stderr)


def main(args: Namespace) -> int:
    with open_history(args.history, warn) as history:
        report = gather_report(args.folder, history)
    html = args.html
    if not (args.html or args.markdown or args.junit):
        html = args.folder / "report.html"
    if html:
        _write(html, html_report(report, html.parent))
    if args.markdown:
        _write(args.markdown, markdown_report(report))
    if args.junit:
        _write(args.junit, junit_report(report))
    return 0
