"""Benchmark a suite or some models on the chosen devices, all at once."""

from argparse import ArgumentParser, Namespace
from functools import partial

from ireebench_async.artifacts.formats.table import ENDINGS
from ireebench_async.cli import asked, options
from ireebench_async.cli.again import rerun_request, resumed_request
from ireebench_async.cli.dry_run import dry_run
from ireebench_async.cli.terminal import run_workflow, show_nothing_failed, show_results, show_run
from ireebench_async.core.text import listed
from ireebench_async.record.request import Request
from ireebench_async.workflow.run import resume, run


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SUITE.toml | MODEL ...] [flags]"
    parser.add_argument(
        "sources",
        nargs="*",
        metavar="SUITE.toml | MODEL",
        help=f"{listed(ENDINGS, 'or')}, by path or URL; a transformers model, as its folder or "
        "hf://OWNER/NAME; a suite; or a file or folder of IREE's own suites",
    )
    options.add_again(parser)
    options.add_sweep(parser)


def request_for(args: Namespace) -> Request | None:
    if args.resume:
        return resumed_request(args, "run")
    if args.rerun_failed:
        return rerun_request(args, "run")
    return asked.request(args, "run", asked.suite(args))


def main(args: Namespace) -> int:
    request = request_for(args)
    if not request:
        return show_nothing_failed(args)
    if args.dry_run:
        return dry_run(request, args)
    if args.resume and request.command == "nightly":
        from ireebench_async.cli.nightly import finish_night  # it loads the reports' libraries

        return show_results(finish_night(args).outcome, args)
    if args.resume:
        del request  # the folder reads its own, and one of a large run is large
        return show_run(run_workflow(args, partial(resume, args.resume)), args)
    return show_run(run_workflow(args, partial(run, request, args.out)), args)
