"""Benchmark a suite or some models on the chosen devices, all at once."""

import sys
from argparse import ArgumentParser, Namespace

from msgspec.structs import replace

from ireebench_async.cli import options
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.sweeping import conduct, print_summary, remember
from ireebench_async.core.errors import UsageError
from ireebench_async.core.text import cpu_mask, plural
from ireebench_async.record.journal import read_results
from ireebench_async.record.request import Request, read_request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.inspect_devices import inspect_devices
from ireebench_async.workflow.run import execute, open_workshop, suite_planner


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [SUITE.toml | MODEL ...] [flags]"
    parser.add_argument("sources", nargs="*", metavar="SUITE.toml | MODEL",
                        help=".mlir, .mlirbc, .onnx, .tflite or .vmfb, by path or URL; or a suite")  # fmt: skip
    parser.add_argument("--dry-run", action="store_true", help="print the plan, with the reason for each skip")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", type=options.path, metavar="DIR", help="finish that run, with its own settings")
    again.add_argument("--rerun-failed", type=options.path, metavar="DIR", help="a new run of that run's failures")
    options.add_sweep(parser)


def _earlier_request(args: Namespace) -> Request:
    folder = args.resume or args.rerun_failed
    if args.sources or options.overrides_from(args):
        raise UsageError(f"{folder} brings its own models and cases. Remove the others, or start a new run.")
    request = read_request(folder)
    if request.command not in ("run", "nightly"):
        raise UsageError(f"{folder} was made by `{request.command}`. Run that command again.")
    if args.resume:
        return request
    failed = tuple(result.identity for result in read_results(folder) if result.status == "failed")
    slots = {slot for slot, _ in failed}
    devices = tuple(device for device in request.devices if device.slot in slots)
    return replace(request, id="", command="run", only=failed, devices=devices)


def main(args: Namespace) -> int:
    if args.resume or args.rerun_failed:
        request = _earlier_request(args)
    else:
        request = options.request_from(args, options.suite_from(args, args.sources), "run")
    if args.dry_run:
        return _dry_run(request, args)
    folder = RunFolder.resume(args.resume) if args.resume else RunFolder.create(args.out, request)
    outcome, interrupted = conduct(folder, args, execute)
    remember(outcome, args)
    print_summary(outcome, args, interrupted)
    if args.json:
        print_json(outcome.results)
    return interrupted or outcome.status


def _dry_run(request: Request, args: Namespace) -> int:
    show = line_printer(sys.stderr)
    planner = run_async(lambda: suite_planner(open_workshop(request.settings, show), request))
    found = run_async(
        lambda: inspect_devices(
            request.devices, request.workstations, show, gpus=planner.uses_gpus, thorough=planner.names_gpus
        )
    )
    rows = [
        {
            "device": each.device.name,
            "case": case.key,
            "mask": cpu_mask(case.cpus) if case.cpus else None,
            "threads": case.threads,
            "target": case.target.name if case.target else None,
            "skip": case.skip or (None if each.profile else each.state),
        }
        for each in found
        for group in planner.plan(each.device, each.profile)
        for case in group.cases
    ]
    if args.json:
        print_json(rows)
    else:
        cells = (
            [row[key] or "" for key in list(row)[:-1]] + [f"skip: {row['skip']}" if row["skip"] else "run"]
            for row in rows
        )
        print(table(["device", "case", "mask", "threads", "target", "plan"], cells))
        skipped = sum(bool(row["skip"]) for row in rows)
        print(
            f"\n{plural(len(rows) - skipped, 'case')} to run and {skipped:,} to skip, on {plural(len(found), 'device')}."
        )
    return int(any(each.profile is None for each in found))
