"""Write a run's report: one HTML file that opens offline, Markdown for a pull request, or JUnit XML."""

import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.cli import options, values
from ireebench_async.record.history import open_history
from ireebench_async.support.files import write_atomically
from ireebench_async.views.html import html_report
from ireebench_async.views.report import gather_report
from ireebench_async.views.text_reports import junit_report, markdown_report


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


def main(args: Namespace) -> int:
    with open_history(args.history) as history:
        report = gather_report(args.folder, history)
    html = args.html or (None if args.markdown or args.junit else args.folder / "report.html")
    for path, render in (
        (html, lambda r: html_report(r, (html or args.folder).parent)),
        (args.markdown, markdown_report),
        (args.junit, junit_report),
    ):
        if path:
            write_atomically(path, render(report))
            print(f"Wrote {path}", file=sys.stderr)
    return 0
