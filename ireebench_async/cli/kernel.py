"""From a slow dispatch to its instructions, and back: extract a model's assembly, edit it, run it,
profile it."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from shlex import quote

from msgspec.structs import replace

from ireebench_async.cli import asked, options, values
from ireebench_async.cli.running import print_answer, print_json, run_async
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.core.text import printable
from ireebench_async.kernel import jittor, profilers, trials
from ireebench_async.kernel.folder import Workbench, check_unedited, index_rows, open_workbench
from ireebench_async.metrics.table import only_metric
from ireebench_async.record.describe import describe_comparison
from ireebench_async.record.request import check_has_secrets
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow.requests import Fleet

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
    options.add_verdicts(run)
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


def _one_device(args: Namespace, bench: Workbench | None = None) -> Fleet:
    if bench and not asked.names_devices(args):
        if not args.devices_file:
            check_has_secrets(bench.path, bench.manifest)
            return Fleet((bench.manifest.device,), bench.manifest.workstations)
        args.device = [bench.manifest.device.name]
    fleet = asked.fleet(args)
    if len(fleet.devices) != 1:
        names = ", ".join(device.name for device in fleet.devices)
        raise UsageError(f"the workbench is for one device. Choose with --device: {names}.")
    return Fleet((replace(fleet.devices[0], pool=None),), fleet.workstations)


def _extract(args: Namespace) -> int:
    """compile for a device, and leave the assembly with an index of its dispatches"""
    check_unedited(args.out)
    chosen = asked.suite_options(args)
    (suite,) = asked.checked([chosen.load([args.model])], chosen)
    fleet = _one_device(args)
    show = line_printer(sys.stderr)
    bench, dispatches = run_async(lambda: trials.extract(fleet, suite, args.out, show))
    header = ["dispatch", "line", "time", "share"]
    print(table(header, index_rows(bench, dispatches), right=header[1:]), file=prose(args))
    next_step = f"ireebench kernel run {quote(str(args.out))}"
    print(f"\nEdit {bench.assembly}, then: {next_step}", file=prose(args))
    if args.json:
        print_json({"assembly": str(bench.assembly), "dispatches": dispatches})
    return 0


def _run(args: Namespace) -> int:
    """build the assembly as edited, check its outputs against the original's, and compare their
    speed"""
    bench = open_workbench(args.folder)
    settings = asked.settings(args, judges_by_metric=True)
    only_metric(settings)
    fleet = _one_device(args, bench)
    try:
        edit = run_async(
            lambda: trials.check_edit(fleet, bench, settings, line_printer(sys.stderr))
        )
    except CaseError as error:
        if args.json:
            verdict = {"outputs_match": False, "ratio": None, "verdict": "inconclusive"}
            print_json(verdict | {"error": str(error)})
        raise
    compared = run_workflow(args, partial(trials.time_edit, fleet, edit, settings, args.out))
    if compared.outcome.interrupted:
        return compared.outcome.status
    comparison = compared.comparisons[0]
    if args.json:
        print_json(
            {
                "outputs_match": not edit.difference,
                "ratio": comparison.ratio,
                "verdict": comparison.verdict,
                "error": edit.difference or comparison.error,
            }
        )
    outputs = "The outputs match the original's"
    if edit.difference:
        outputs = f"The outputs DIFFER from the original's: {edit.difference}"
    speed = f"Edited (B) against original (A): {describe_comparison(comparison)}"
    print(printable(f"\n{outputs}.\n{speed}."), file=prose(args))
    print(compared.outcome.verdict_text, file=prose(args))
    return compared.outcome.status


def _profile(args: Namespace) -> int:
    """record the assembly as edited on the device, and show the hottest functions and
    instructions"""
    bench = open_workbench(args.folder)
    fleet = _one_device(args, bench)
    show = line_printer(sys.stderr)
    functions = run_async(lambda: trials.profile(fleet, bench, args.profiler, args.seconds, show))
    if args.json:
        print_json({"functions": functions})
    print(profilers.profile_text(functions), file=prose(args))
    print(f"\nThe data and the whole listing are in {bench.path / 'profile'}", file=prose(args))
    return 0


def _jittor(args: Namespace) -> int:
    """the same loop for a Jittor operator"""
    say = partial(print, file=sys.stderr)
    text = run_async(lambda: jittor.run_command(args.file, args.command, say, args.timeout))
    print_answer({"output": text}, printable(text), as_json=args.json)
    return 0


def main(args: Namespace) -> int:
    status: int = args.action(args)
    return status
