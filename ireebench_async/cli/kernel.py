"""From a slow dispatch to its instructions, and back: extract a model's assembly, edit it, run it, profile it."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.sweeping import conduct, prose, remember
from ireebench_async.core.case import Group
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, DeviceError, UsageError
from ireebench_async.core.key import Side
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import printable
from ireebench_async.kernel import jittor, profilers, trials
from ireebench_async.kernel.folder import (
    Workbench,
    check_unedited,
    index_rows,
    open_workbench,
    write_index,
)
from ireebench_async.record.describe import describe_comparison
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.suite import Suite
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.care import Visit, visit_each
from ireebench_async.workflow.compare import all_comparisons, fixed_planner
from ireebench_async.workflow.run import execute

T = TypeVar("T")
Hosts = tuple[Device, ...]
_PAIR_BUDGET_SECONDS = 20.0  # someone is waiting at the keyboard
_SAME_DEVICE = "device (default: the one that it was extracted for)"


def add_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[[Namespace], int]) -> ArgumentParser:
        sub = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        sub.set_defaults(action=action)
        return sub

    extract = command("extract", _extract)
    extract.add_argument("model", metavar="MODEL")
    extract.add_argument("--out", type=values.path, required=True, metavar="DIR")
    options.add_devices(extract, "device (one)")
    options.add_cases(extract)
    options.add_json(extract)

    run = command("run", _run)
    run.add_argument("folder", type=values.path, metavar="DIR")
    options.add_margin(run)
    options.add_devices(run, _SAME_DEVICE)
    options.add_measuring(run)

    profile = command("profile", _profile)
    profile.add_argument("folder", type=values.path, metavar="DIR")
    profile.add_argument(
        "--profiler", choices=profilers.PROFILERS, help="default: simpleperf on Android, else perf"
    )
    profile.add_argument(
        "--seconds",
        type=values.some_seconds,
        default=1.0,
        metavar="TIME",
        help="how long to record (default 1)",
    )
    options.add_devices(profile, _SAME_DEVICE)
    options.add_json(profile)

    operator = command("jittor", _jittor)
    operator.add_argument(
        "file", type=values.path, metavar="FILE", help="the operator's .cc, .s, .so or .so.key"
    )
    operator.add_argument("command", choices=jittor.COMMANDS)
    operator.add_argument("--timeout", type=values.some_seconds, default=600.0, metavar="SECONDS")
    options.add_json(operator)


def _one_device(args: Namespace, bench: Workbench | None = None) -> tuple[Device, Hosts]:
    if bench and not (args.device or args.tag or args.all_devices):
        if not args.devices_file:
            return bench.manifest.device, bench.manifest.workstations
        args.device = [bench.manifest.device.name]
    devices, hosts = options.chosen_devices(args)
    if len(devices) != 1:
        raise UsageError(
            f"the workbench is for one device. Choose with --device: {', '.join(each.name for each in devices)}."
        )
    return replace(devices[0], pool=None), hosts


def _on(device: Device, hosts: Hosts, work: Callable[[Visit], Awaitable[T]]) -> T:
    outcome: list[T] = []

    async def action(visit: Visit) -> None:
        outcome.append(await work(visit))

    for finding in run_async(lambda: visit_each([device], hosts, line_printer(sys.stderr), action)):
        raise DeviceError(f"{finding.device}: {finding.detail}")
    return outcome[0]


def _extract(args: Namespace) -> int:
    """compile for a device, and leave the assembly with an index of its dispatches"""
    check_unedited(args.out)
    suite, (device, hosts) = options.suite_from(args, [args.model]), _one_device(args)
    bench, dispatches = _on(
        device, hosts, lambda visit: trials.extract(visit, suite, args.out, hosts, Settings())
    )
    write_index(bench, rows := index_rows(bench, dispatches))
    print(
        table(["dispatch", "line", "time", "share"], rows, right=["line", "time", "share"]),
        file=prose(args),
    )
    print(f"\nEdit {bench.assembly}, then: ireebench kernel run {args.out}", file=prose(args))
    if args.json:
        print_json({"assembly": str(bench.assembly), "dispatches": dispatches})
    return 0


def _run(args: Namespace) -> int:
    """build the assembly as edited, check its outputs against the original's, and compare their speed"""
    bench, settings = open_workbench(args.folder), options.settings_from(args)
    settings = replace(settings, case_budget=settings.case_budget or _PAIR_BUDGET_SECONDS)
    device, hosts = _one_device(args, bench)
    try:
        original, edited, difference = _on(
            device, hosts, lambda visit: trials.check_edit(visit, bench, settings)
        )
    except CaseError as error:
        if args.json:
            print_json(
                {
                    "outputs_match": False,
                    "ratio": None,
                    "verdict": "inconclusive",
                    "error": str(error),
                }
            )
        raise
    pair = tuple(
        replace(job.case, key=side.tag(job.case.key), recipe=job.recipe)
        for job, side in ((original, Side.A), (edited, Side.B))
    )
    request = Request(
        command="kernel",
        settings=settings,
        suite=Suite(entries=()),
        devices=(device,),
        workstations=hosts,
    )
    folder = RunFolder.create(args.out, request, under=bench.path / "runs")
    outcome, interrupted = conduct(
        folder,
        args,
        lambda each: execute(each, fixed_planner({device.name: [Group(pair, paired=True)]})),
    )
    if interrupted:
        return interrupted
    remember(outcome, args)
    comparison = all_comparisons(outcome)[0]
    if args.json:
        print_json(
            {
                "outputs_match": not difference,
                "ratio": comparison.ratio,
                "verdict": comparison.verdict,
                "error": difference or comparison.error,
            }
        )
    outputs = (
        f"The outputs DIFFER from the original's: {difference}"
        if difference
        else "The outputs match the original's"
    )
    print(
        printable(
            f"\n{outputs}.\nEdited (B) against original (A): {describe_comparison(comparison)}."
        ),
        file=prose(args),
    )
    return 1 if difference or outcome.status else 3 * (comparison.verdict == "slower")


def _profile(args: Namespace) -> int:
    """record the assembly as edited on the device, and show the hottest functions and instructions"""
    bench = open_workbench(args.folder)
    functions = _on(
        *_one_device(args, bench),
        lambda visit: trials.profile(visit, bench, args.profiler, args.seconds, Settings()),
    )
    if args.json:
        print_json({"functions": functions})
    print(
        f"{profilers.profile_text(functions)}\n\nThe data and the whole listing are in {bench.path / 'profile'}",
        file=prose(args),
    )
    return 0


def _jittor(args: Namespace) -> int:
    """the same loop for a Jittor operator"""
    text = run_async(
        lambda: jittor.run_command(
            args.file, args.command, lambda line: print(line, file=sys.stderr), args.timeout
        )
    )
    print_json({"output": text}) if args.json else print(printable(text))
    return 0


def main(args: Namespace) -> int:
    status: int = args.action(args)
    return status
