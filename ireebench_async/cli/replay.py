"""Repeat a stored result with the same bytes, flags, cores and settings."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.running import print_json
from ireebench_async.cli.terminal import prose, run_workflow, show_summary
from ireebench_async.core.limits import MAX_LAUNCHES
from ireebench_async.core.text import latency, printable
from ireebench_async.record.request import Request
from ireebench_async.workflow.replay import replay_request, stored_results
from ireebench_async.workflow.run import run


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=values.path, metavar="DIR")
    add(
        "case",
        metavar="CASE",
        help="a case as results.jsonl names it, a model's name, or a pattern",
    )
    add("--launches", type=values.count(MAX_LAUNCHES), metavar="N", help="default: as in that run")
    add("--trace", action="store_true", help="also capture a Tracy trace")
    add("--dispatches", action="store_true", help="a table of where the time goes")
    add("--timeline", action="store_true", help="a Perfetto trace, from IREE's own profiling")
    add("--out", type=values.path, metavar="DIR", help="default runs/<time>")
    add("--verbose", "-v", action="store_true", help="show every launch and the tools' own output")
    options.add_devices(parser, "devices (default: those that ran it, reached as they were then)")
    options.add_history(parser)
    options.add_json(parser)


def request_for(args: Namespace) -> Request:
    return replay_request(
        args.folder,
        stored_results(args.folder, args.case, asked.choice(args)),
        devices_file=args.devices_file,
        launches=args.launches,
        trace=args.trace,
        dispatches=args.dispatches,
        timeline=args.timeline,
    )


def main(args: Namespace) -> int:
    stored = stored_results(args.folder, args.case, asked.choice(args))
    request = request_for(args)
    outcome = run_workflow(args, partial(run, request, args.out))
    show_summary(outcome, args)
    for old in stored:
        new = outcome.folder.state.by_identity.get((old.device, old.case))
        if new and new.latency_ns and old.latency_ns:
            change = f"{latency(old.latency_ns.median)} then, {latency(new.latency_ns.median)} now"
            print(printable(f"{old.case} on {old.device}: {change}"), file=prose(args))
    if args.json:
        print_json(outcome.results)
    return outcome.status
