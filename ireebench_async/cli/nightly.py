"""Sweep, compare with the history, confirm each suspect by A/B, explain what was confirmed, and report."""

import os
import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.cli import options, values
from ireebench_async.cli.planning import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.sweeping import conduct, print_summary, prose, remember
from ireebench_async.core.text import size
from ireebench_async.record.history import open_history
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.views.night import write_reports
from ireebench_async.views.text_reports import night_summary
from ireebench_async.workflow.archive import KEEP_DAYS, prune
from ireebench_async.workflow.nightly import judge_night, night_status, post_summary
from ireebench_async.workflow.run import Outcome, execute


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
    options.add_margin(parser)
    options.add_sweep(parser)


def main(args: Namespace) -> int:
    request = options.request_from(args, options.suite_from(args, args.sources), "nightly")
    if args.dry_run:
        return dry_run(request, args)
    with open_history(args.history):  # a bad file is better found now than after the sweep
        folder, verdict = RunFolder.create(args.out, request), NightlyVerdict()

    async def night(outcome: Outcome) -> None:
        await execute(outcome)
        if not folder.write_error:
            await judge_night(outcome, args.history, verdict, trace=not args.no_trace)

    outcome, interrupted = conduct(folder, args, night)
    remember(outcome, args)
    print_summary(outcome, args, interrupted)
    if interrupted or folder.write_error:
        return interrupted or 1
    with open_history(args.history) as history:
        markdown = write_reports(folder.path, history)
        freed = prune(history, Cache(), args.keep_days)
    status = night_status(outcome, verdict)
    if args.webhook and (problem := post_summary(args.webhook, markdown, verdict, status)):
        print(f"warning: the webhook did not take the summary: {problem}", file=sys.stderr)
    pruned = f" Pruned {size(freed)} from the cache." * bool(freed)
    print(
        f"\n{night_summary(verdict)}\nReport: {folder.path / 'report.html'}.{pruned}",
        file=prose(args),
    )
    if args.json:
        print_json(verdict)
    return status
