"""Stand in for IREE's retired run_benchmarks_on_android.py and run_benchmarks_on_linux.py."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ireebench_async.artifacts.sources import is_remote
from ireebench_async.cli import asked, options, values
from ireebench_async.cli.running import print_answer, print_json, run_async
from ireebench_async.cli.terminal import prose, run_workflow
from ireebench_async.core.errors import UsageError
from ireebench_async.core.limits import MAX_LAUNCHES
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import plural
from ireebench_async.device.inventory import LOCAL
from ireebench_async.legacy.config import OldCase, cases_for, load_config
from ireebench_async.legacy.translate import Options, passes_filters, read_build_config
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow import legacy
from ireebench_async.workflow.requests import Fleet, new_request

_SWITCHES = (
    "compatible_only",
    "pin_cpu_freq",
    "pin_gpu_freq",
    "keep_going",
    "continue_from_previous",
    "verify",
    "no_clean",
    "verbose",
)
_DEFAULT_TMP = Path("/tmp/iree-benchmarks")
_OLD_SECONDS_PER_REPETITION = 0.5  # Google Benchmark's default


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from None


def _add_old_flags(parser: ArgumentParser, *, android: bool) -> None:
    def add(*names: str, **settings: Any) -> None:
        """Each name is taken with underscores, as then, and with hyphens."""
        spellings = [
            f"--{spelling}" for name in names for spelling in (name, name.replace("_", "-"))
        ]
        parser.add_argument(*dict.fromkeys(spellings), **settings)

    add("e2e_test_artifacts_dir", required=True, metavar="DIR", help="a folder or a URL")
    add("execution_benchmark_config", required=True, type=values.path, metavar="FILE")
    add("target_device_name", required=True, metavar="NAME")
    add("shard_index", type=int, metavar="N")
    add(
        "normal_benchmark_tool_dir",
        "benchmark_tool_dir",
        type=values.path,
        metavar="DIR",
        help="default: each device's own",
    )
    add("traced_benchmark_tool_dir", type=values.path, metavar="DIR")
    add("trace_capture_tool", metavar="PROGRAM")
    add("capture_tarball", type=values.path, metavar="FILE")
    for name in ("driver_filter_regex", "model_name_regex", "mode_regex"):
        add(name, type=_pattern, default="", metavar="REGEX")
    parser.add_argument("--output", "-o", type=values.path, metavar="FILE")
    add(
        "tmp_dir",
        "tmpdir",
        type=values.path,
        metavar="DIR",
        help=f"default {_DEFAULT_TMP}; only our own folder in it is removed",
    )
    add("benchmark_min_time", type=values.seconds, default=0, metavar="SECONDS")
    for name in _SWITCHES:
        add(name, action="store_true")
    parser.set_defaults(android=android, device_model=None, cpu_uarch=None, gpu_id=0)
    if not android:
        add("device_model", metavar="NAME")
        add("cpu_uarch", metavar="NAME")
        add("gpu_id", type=values.count(1024, 0), metavar="N")


def _add_new_flags(parser: ArgumentParser, *, android: bool) -> None:
    new = parser.add_argument_group("beyond the old scripts").add_argument
    new(
        "--launches",
        type=values.count(MAX_LAUNCHES),
        default=1,
        metavar="N",
        help="processes for each case (default 1, as before)",
    )
    new(
        "--timeout",
        type=values.some_seconds,
        default=3600.0,
        metavar="SECONDS",
        help="one launch's deadline",
    )
    new("--commit", metavar="ID", help="default: HEAD of this folder's git checkout")
    new("--dry-run", action="store_true", help="list the cases")
    default = "the one attached phone" if android else "this machine"
    options.add_devices(parser, f"devices (default: {default})")
    options.add_history(parser)
    options.add_json(parser)


def add_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in ("android", "linux"):
        script = commands.add_parser(name, help=f"the flags of run_benchmarks_on_{name}.py")
        _add_old_flags(script, android=name == "android")
        _add_new_flags(script, android=name == "android")
    listing = commands.add_parser("list", help="what an old execution or compilation config holds")
    listing.add_argument("config", type=values.path, metavar="CONFIG")
    options.add_json(listing)


def _list(cases: list[OldCase], compilations: list[str], args: Namespace) -> int:
    header = ["device", "shard", "case"]
    rows = [[case.device, case.shard, case.name] for case in cases]
    rows += [["", "", name] for name in compilations]
    document = [dict(zip(header, row, strict=True)) for row in rows]
    text = f"{table(header, rows)}\n{plural(len(rows), 'case')}"
    print_answer(document, text.strip(), as_json=args.json)
    return 0


def _check_folders(args: Namespace) -> None:
    folders = [args.normal_benchmark_tool_dir, args.traced_benchmark_tool_dir, args.tmp_dir]
    if not is_remote(args.e2e_test_artifacts_dir):
        folders.append(Path(args.e2e_test_artifacts_dir))
    for folder in filter(None, folders):
        if not folder.is_dir():
            raise UsageError(f"{folder}: no such folder.")


def _chosen_fleet(args: Namespace) -> Fleet:
    is_chosen = asked.names_devices(args) or args.devices_file
    if not is_chosen and not args.android:
        return Fleet((LOCAL,))
    fleet = legacy.of_kind(asked.fleet(args, all_by_default=not is_chosen), android=args.android)
    if not is_chosen:
        fleet = legacy.the_attached_phone(fleet)
    show = line_printer(sys.stderr)
    return run_async(lambda: legacy.those_that_fit(fleet, args.target_device_name, show))


def _fleet(args: Namespace) -> Fleet:
    """One pool, since the old scripts ran each case once. The given tools replace their own."""
    changes = {"pool": args.target_device_name}
    if args.normal_benchmark_tool_dir:
        changes["tools"] = str(args.normal_benchmark_tool_dir.absolute())
    if args.traced_benchmark_tool_dir:
        changes["traced_tools"] = str(args.traced_benchmark_tool_dir.absolute())
    fleet = _chosen_fleet(args)
    return Fleet(tuple(replace(device, **changes) for device in fleet.devices), fleet.workstations)


def _old_repetitions(args: Namespace) -> int:
    if args.benchmark_min_time:
        return 1
    return 4 if args.capture_tarball else 10


def _settings(args: Namespace) -> Settings:
    tracing = [args.traced_benchmark_tool_dir, args.trace_capture_tool, args.capture_tarball]
    if any(tracing) and not all(tracing):
        raise UsageError(
            "--traced_benchmark_tool_dir, --trace_capture_tool and --capture_tarball go together."
        )
    settings = Settings(
        launches=args.launches,
        repetitions=_old_repetitions(args),
        min_time=args.benchmark_min_time or _OLD_SECONDS_PER_REPETITION,
        timeout=args.timeout,
        verify=args.verify,
        pin_cpu="top" if args.pin_cpu_freq else None,
        pin_gpu="top" if args.pin_gpu_freq else None,
        keep_raw=True,
        fail_fast=not args.keep_going,
        commit=args.commit or legacy.head_commit() or "unknown",
    )
    if not all(tracing):
        return settings
    capture_tool = asked.program(args.trace_capture_tool, "--trace_capture_tool")
    return replace(settings, trace=("*",), capture_tool=capture_tool)


def _translation(args: Namespace) -> Options:
    return Options(
        artifacts=args.e2e_test_artifacts_dir,
        android=args.android,
        gpu_id=str(args.gpu_id or 0),
        cpu_uarch=args.cpu_uarch,
        compatible_only=args.compatible_only,
        fixed_repetitions=not args.benchmark_min_time,
        verify=args.verify,
        built_with=read_build_config(
            args.normal_benchmark_tool_dir or args.traced_benchmark_tool_dir
        ),
    )


def _files(args: Namespace) -> legacy.OldFiles:
    shard = "all" if args.shard_index is None else args.shard_index
    device_info = {"model": args.device_model, "cpu_uarch": args.cpu_uarch}
    return legacy.OldFiles(
        tmp_dir=args.tmp_dir or _DEFAULT_TMP,
        name=f"ireebench-{args.target_device_name}-{shard}",
        output=args.output,
        capture_tarball=args.capture_tarball,
        device_info={key: value for key, value in device_info.items() if value},
        resume=args.continue_from_previous,
        keep=args.no_clean,
    )


def main(args: Namespace) -> int:
    if "config" in args:
        config = load_config(args.config)
        return _list(config.cases, config.compilations, args)
    listed = cases_for(args.execution_benchmark_config, args.target_device_name, args.shard_index)
    filters = (args.driver_filter_regex, args.model_name_regex, args.mode_regex)
    cases = [case for case in listed if passes_filters(case, *filters)]
    if args.dry_run:
        return _list(cases, [], args)
    _check_folders(args)
    settings = _settings(args)
    fleet = _fleet(args)
    fleet.check_files(settings)
    request = new_request("legacy", fleet, settings)
    plan = legacy.OldPlan(cases, _translation(args))
    old_run = run_workflow(args, partial(legacy.run_old_cases, request, plan, _files(args)))
    print(f"\n{old_run.summary}", file=prose(args))
    if args.json:
        print_json(old_run.outcome.results)
    return old_run.outcome.status
