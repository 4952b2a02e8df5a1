"""Sweep, compare with the history, confirm each suspect by A/B, explain what was confirmed, and
report."""

import os
import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.terminal import prose, run_workflow, show_summary
from ireebench_async.core.text import size
from ireebench_async.views.text_reports import night_summary
from ireebench_async.workflow.archive import KEEP_DAYS
from ireebench_async.workflow.nightly import NightOptions, nightly


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SUITE.toml | MODEL", help="default: the default suite")
    add("--no-trace", action="store_true", help="do not trace confirmed slowdowns")
    add(
        "--keep-days",
        type=values.count(100_000, 0),
        default=KEEP_DAYS,
        metavar="N",
        help=f"prune older cached files (default {KEEP_DAYS})",
    )
    add(
        "--webhook",
        default=os.environ.get("IREEBENCH_WEBHOOK"),
        metavar="URL",
        help="post the summary (default: $IREEBENCH_WEBHOOK)",
    )
    options.add_verdicts(parser)
    options.add_sweep(parser)


def main(args: Namespace) -> int:
    request = asked.request(args, "nightly", asked.suite(args))
    if args.dry_run:
        return dry_run(request, args)
    chosen = NightOptions(trace=not args.no_trace, keep_days=args.keep_days, webhook=args.webhook)
    night = run_workflow(args, lambda front_end: nightly(request, args.out, front_end, chosen))
    show_summary(night.outcome, args)
    if not night.verdict:
        return night.outcome.status
    if night.webhook_error:
        warning = f"warning: the webhook did not take the summary: {night.webhook_error}"
        print(warning, file=sys.stderr)
    closing = f"Report: {night.outcome.folder.path / 'report.html'}."
    if night.freed_bytes:
        closing += f" Pruned {size(night.freed_bytes)} from the cache."
    print(f"\n{night_summary(night.verdict)}\n{closing}", file=prose(args))
    if args.json:
        print_json(night.verdict)
    return night.outcome.status
