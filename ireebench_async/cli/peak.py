"""Measure the memory bandwidth and compute of every CPU and GPU. Kept until the hardware changes."""

import sys
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.sweeping import conduct
from ireebench_async.core.case import GPU_DRIVERS
from ireebench_async.core.settings import Settings
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.sweep.ceiling import Peak
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.care import visit_each
from ireebench_async.workflow.peak import PeakSurvey, peak_settings, run_probe
from ireebench_async.workflow.run import execute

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


def _figures(peak: Peak) -> tuple[float | None, ...]:
    return (
        peak.p50_gbps,
        peak.p90_gbps,
        peak.noise_pct,
        peak.compute_tflops_fp32,
        peak.compute_tflops_fp16,
    )


def main(args: Namespace) -> int:
    devices, hosts = options.chosen_devices(args)
    settings, peaks = Settings(timeout=args.timeout), list[Peak]()
    if args.probe:
        program = Path(options.find_program(args.probe, "--probe"))
        show = line_printer(sys.stderr)
        findings = run_async(
            lambda: visit_each(
                devices,
                hosts,
                show,
                lambda visit: run_probe(visit, program, settings, peaks),
                gpus=True,
            )
        )
        failed = {finding.device: finding.detail for finding in findings}
    else:
        survey = PeakSurvey(Cache(), tuple(args.driver), refresh=args.refresh)
        alone = tuple(replace(device, pool=None) for device in devices)
        request = Request(
            command="peak",
            settings=peak_settings(settings),
            suite=Suite(entries=()),
            devices=alone,
            workstations=hosts,
        )
        with tempfile.TemporaryDirectory() as folder:
            outcome, interrupted = conduct(
                RunFolder.create(Path(folder), request), args, lambda o: execute(o, survey.planner)
            )
        if interrupted:
            return interrupted
        peaks, failed = survey.peaks(outcome.results), outcome.failed_devices
    peaks += [
        Peak(device=name, backend="cpu", error=why)
        for name, why in failed.items()
        if all(p.device != name for p in peaks)
    ]
    if args.json:
        print_json(peaks)
    elif peaks:
        rows = (
            [
                p.device,
                p.backend,
                p.gpu or "",
                *("" if v is None else f"{v:.4g}" for v in _figures(p)),
                p.error or "cached" * p.cached,
            ]
            for p in peaks
        )
        print(table(["device", "back end", "GPU", *_NUMBERS, "notes"], rows, right=_NUMBERS))
        if not args.probe:
            print(
                "\nThese are what IREE achieves on an addition and a large matmul, and not the hardware's rated peaks."
            )
    return int(any(peak.error for peak in peaks))
