"""Write runs' results as CSV, or in the JSON of IREE's retired scripts."""

import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.cli.values import path
from ireebench_async.core.errors import UsageError
from ireebench_async.record.folders import run_folders_in, run_name
from ireebench_async.record.journal import read_results
from ireebench_async.support.files import write_atomically
from ireebench_async.views.spreadsheet import old_results_csv, runs_csv


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders", nargs="+", type=path, metavar="DIR", help="runs, or folders of runs"
    )
    parser.add_argument("--format", choices=("csv", "legacy"), default="csv")
    parser.add_argument(
        "--old-columns", choices=("desktop", "mobile"), help="the columns of IREE's old results.csv"
    )
    parser.add_argument("--output", "-o", type=path, metavar="FILE", help="default: stdout")


def main(args: Namespace) -> int:
    folders = run_folders_in(args.folders)
    if len(folders) > 1 and (args.format == "legacy" or args.old_columns):
        raise UsageError("the old formats hold one run, and do not say which. Give one.")
    if args.format == "legacy":
        from ireebench_async.workflow.legacy import old_results_of

        content, left_out = old_results_of(folders[0])
        text = content.decode()
        if left_out:
            print(
                f"note: {left_out} left out: the old format has only IREE on CPUs, Vulkan and CUDA",
                file=sys.stderr,
            )
    elif args.old_columns:
        text = old_results_csv(read_results(folders[0]), mobile=args.old_columns == "mobile")
    else:
        text = runs_csv((run_name(folder), read_results(folder)) for folder in folders)
    if args.output:
        write_atomically(args.output, text)
    else:
        sys.stdout.write(text)
    return 0
