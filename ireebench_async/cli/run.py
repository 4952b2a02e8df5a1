"""Benchmark a suite or some models on the chosen devices, all at once."""

from argparse import ArgumentParser, Namespace

from ireebench_async.artifacts.formats.table import ENDINGS
from ireebench_async.cli import options
from ireebench_async.cli.again import earlier_request
from ireebench_async.cli.planning import dry_run
from ireebench_async.cli.running import print_json
from ireebench_async.cli.sweeping import conduct, nothing_failed, print_summary, remember
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.workflow.run import execute


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SUITE.toml | MODEL ...] [flags]"
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SUITE.toml | MODEL",
        help=f"{', '.join(ENDINGS[:-1])} or {ENDINGS[-1]}, by path or URL; or a suite",
    )
    options.add_again(parser)
    options.add_sweep(parser)


def main(args: Namespace) -> int:
    if args.resume or args.rerun_failed:
        request = earlier_request(args, "run")
    else:
        request = options.request_from(args, options.suite_from(args, args.sources), "run")
    if request.only == ():
        return nothing_failed(args)
    if args.dry_run:
        return dry_run(request, args)
    folder = RunFolder.resume(args.resume) if args.resume else RunFolder.create(args.out, request)
    outcome, interrupted = conduct(folder, args, execute)
    remember(outcome, args)
    print_summary(outcome, args, interrupted)
    if args.json:
        print_json(outcome.results)
    return interrupted or outcome.status
