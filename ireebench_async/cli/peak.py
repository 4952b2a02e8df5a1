"""Measure the memory bandwidth and compute of every CPU and GPU. Kept until the hardware
changes."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.terminal import run_workflow
from ireebench_async.core.case import GPU_DRIVERS
from ireebench_async.record.ceiling import Peak
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.peak import PeakPlan, measure_peaks
from ireebench_async.workflow.peak_probe import probe_peaks

_NUMBERS = ["p50 GB/s", "p90 GB/s", "noise %", "fp32 TFLOP/s", "fp16 TFLOP/s"]


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--refresh", action="store_true", help="measure again, whatever is cached")
    add(
        "--driver",
        action="append",
        default=[],
        choices=("local-task", "gpu", *GPU_DRIVERS),
        help="default: the CPU and each GPU",
    )
    add("--probe", metavar="PROGRAM", help="push and run your own probe, and read its JSON")
    add(
        "--timeout",
        type=values.some_seconds,
        default=120.0,
        metavar="SECONDS",
        help="one launch's deadline (default 120)",
    )
    add("--verbose", "-v", action="store_true", help="show the tools' own output")
    options.add_devices(parser)
    options.add_json(parser)


def _row(peak: Peak) -> list[str]:
    figures = (
        peak.p50_gbps,
        peak.p90_gbps,
        peak.noise_pct,
        peak.compute_tflops_fp32,
        peak.compute_tflops_fp16,
    )
    cells = ["" if figure is None else f"{figure:.4g}" for figure in figures]
    note = "cached" if peak.cached else ""
    return [peak.device, peak.backend, peak.gpu or "", *cells, peak.error or note]


def main(args: Namespace) -> int:
    if args.probe:
        asked.warn_of_idle(args, ("driver",), "a probe chooses its own")
    fleet = asked.fleet(args)
    if args.probe:
        program = Path(asked.program(args.probe, "--probe"))
        show = line_printer(sys.stderr)
        answer = run_async(lambda: probe_peaks(fleet, program, args.timeout, show))
    else:
        plan = PeakPlan(tuple(args.driver), args.refresh)
        answer = run_workflow(args, partial(measure_peaks, fleet, plan, args.timeout))
    if answer.interrupted:
        return answer.status
    if args.json:
        print_json(answer.peaks)
    elif answer.peaks:
        header = ["device", "back end", "GPU", *_NUMBERS, "notes"]
        print(table(header, map(_row, answer.peaks), right=_NUMBERS))
        if not args.probe:
            print(
                "\nThese are what IREE achieves on an addition and a large matmul, "
                "and not the hardware's rated peaks."
            )
    return answer.status
