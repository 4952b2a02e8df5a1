"""Sweep, compare with the history, confirm each suspect by A/B, explain what was confirmed, and
report."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from functools import partial

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.again import resumed_request
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.terminal import prose, run_workflow, show_summary
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import size
from ireebench_async.record.request import KEEP_DAYS, NightOptions, Request
from ireebench_async.views.chat import FORMATS
from ireebench_async.views.text_reports import night_summary
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.nightly import Night, nightly, resume_night
from ireebench_async.workflow.sweeper import Sweeper, sweep_here


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SUITE.toml | MODEL", help="default: the default suite")
    add("--resume", type=values.path, metavar="DIR", help="finish that night, and judge it")
    add("--no-trace", action="store_true", help="do not trace confirmed slowdowns")
    add(
        "--keep-days",
        type=values.count(100_000, 0),
        default=KEEP_DAYS,
        metavar="N",
        help=f"prune older cached files (default {KEEP_DAYS})",
    )
    add("--webhook", metavar="URL", help="post the summary (default: $IREEBENCH_WEBHOOK)")
    add("--webhook-format", choices=FORMATS, help="default: by the webhook's host")
    options.add_verdicts(parser)
    options.add_sweep(parser)


def _show(night: Night, args: Namespace) -> None:
    show_summary(night.outcome, args)
    if not night.verdict:
        return
    page = night.outcome.folder.path / "report.html"
    closing = [f"Report: {page}."] if page.exists() else []
    if night.freed_bytes:
        closing.append(f"Pruned {size(night.freed_bytes)} from the cache.")
    blocks = filter(None, [night_summary(night.verdict), " ".join(closing)])
    print("", *blocks, sep="\n", file=prose(args))


def resuming(args: Namespace) -> Callable[[FrontEnd], Awaitable[Night]]:
    return partial(
        resume_night,
        args.resume,
        webhook=vars(args).get("webhook"),
        webhook_format=vars(args).get("webhook_format"),
        usual_webhook=os.environ.get("IREEBENCH_WEBHOOK"),
    )


def finish_night(args: Namespace, sweeper: Sweeper = sweep_here) -> Night:
    """For each command that has --resume."""
    night = run_workflow(args, resuming(args), sweeper)
    _show(night, args)
    return night


def request_for(args: Namespace) -> Request:
    if not args.resume:
        return asked.request(args, "nightly", asked.suite(args))
    request = resumed_request(args, "run")
    if request.command != "nightly":
        raise UsageError(f"{args.resume} is no night. Give it to `ireebench run --resume`.")
    return request


def starting(args: Namespace, request: Request) -> Callable[[FrontEnd], Awaitable[Night]]:
    chosen = NightOptions(
        trace=not args.no_trace,
        keep_days=args.keep_days,
        webhook=args.webhook or os.environ.get("IREEBENCH_WEBHOOK"),
        webhook_format=args.webhook_format,
    )
    return lambda front_end: nightly(request, args.out, front_end, chosen)


def main(args: Namespace) -> int:
    request = request_for(args)
    if args.dry_run:
        return dry_run(request, args)
    if args.resume:
        night = finish_night(args)
    else:
        night = run_workflow(args, starting(args, request))
        _show(night, args)
    if args.json and night.verdict:
        print_json(night.verdict)
    return night.outcome.status
