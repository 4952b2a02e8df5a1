"""Stand in for IREE's retired run_benchmarks_on_android.py and run_benchmarks_on_linux.py."""

import re
import shutil
import subprocess
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ireebench_async.artifacts.sources import is_remote
from ireebench_async.cli import options, values
from ireebench_async.cli.running import print_json, run_async
from ireebench_async.cli.sweeping import conduct, print_summary, remember
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, UsageError
from ireebench_async.core.limits import MAX_LAUNCHES
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import file_name, plural
from ireebench_async.device.inventory import LOCAL
from ireebench_async.legacy.config import OldCase, cases_for, load_config
from ireebench_async.legacy.translate import Options, passes_filters, read_build_config
from ireebench_async.record.request import Request
from ireebench_async.suite.suite import Suite
from ireebench_async.views.lines import line_printer
from ireebench_async.views.table import table
from ireebench_async.workflow import legacy
from ireebench_async.workflow.run import check_files, pack_traces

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
    options.add_devices(
        parser, f"devices (default: {'the one attached phone' if android else 'this machine'})"
    )
    options.add_history(parser)
    options.add_json(parser)


def add_arguments(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in ("android", "linux"):
        _add_old_flags(
            commands.add_parser(name, help=f"the flags of run_benchmarks_on_{name}.py"),
            android=name == "android",
        )
    listing = commands.add_parser("list", help="what an old execution or compilation config holds")
    listing.add_argument("config", type=values.path, metavar="CONFIG")
    options.add_json(listing)


def _list(cases: list[OldCase], compilations: list[str], args: Namespace) -> int:
    rows = [[case.device, case.shard, case.name] for case in cases] + [
        ["", "", name] for name in compilations
    ]
    header = ["device", "shard", "case"]
    if args.json:
        print_json([dict(zip(header, row, strict=True)) for row in rows])
    else:
        print(f"{table(header, rows)}\n{plural(len(rows), 'case')}".strip())
    return 0


def _devices(args: Namespace) -> tuple[tuple[Device, ...], tuple[Device, ...]]:
    asked = bool(args.all_devices or args.device or args.tag or args.devices_file)
    if not asked and not args.android:
        return (LOCAL,), ()
    devices, hosts = options.chosen_devices(args, all_by_default=not asked)
    devices = tuple(device for device in devices if (device.transport == "adb") == args.android)
    if not devices:
        raise DeviceError(
            "no phone is attached or chosen. See `ireebench devices`"
            if args.android
            else "no Linux host is chosen"
        )
    if not asked and (devices := legacy.the_attached_phone(devices))[1:]:
        raise UsageError(
            "there are several phones. Choose one with --device or ANDROID_SERIAL, or share the work with --all-devices."
        )
    return run_async(
        lambda: legacy.that_fit(devices, hosts, args.target_device_name, line_printer(sys.stderr))
    ), hosts


def _settings(args: Namespace) -> Settings:
    tracing = [args.traced_benchmark_tool_dir, args.trace_capture_tool, args.capture_tarball]
    if any(tracing) and not all(tracing):
        raise UsageError(
            "--traced_benchmark_tool_dir, --trace_capture_tool and --capture_tarball go together."
        )
    head = (
        subprocess.run(
            ["git", "rev-parse", "--verify", "-q", "HEAD"], capture_output=True, text=True
        )
        if shutil.which("git")
        else None
    )
    return Settings(
        launches=args.launches,
        repetitions=1 if args.benchmark_min_time else 4 if all(tracing) else 10,
        min_time=args.benchmark_min_time or _OLD_SECONDS_PER_REPETITION,
        timeout=args.timeout,
        verify=args.verify,
        trace=("*",) * all(tracing),
        capture_tool=options.find_program(args.trace_capture_tool, "--trace_capture_tool")
        if all(tracing)
        else None,
        pin_cpu="top" if args.pin_cpu_freq else None,
        pin_gpu="top" if args.pin_gpu_freq else None,
        keep_raw=True,
        fail_fast=not args.keep_going,
        commit=args.commit or (head and head.stdout.strip()) or "unknown",
    )


def main(args: Namespace) -> int:
    if "config" in args:
        config = load_config(args.config)
        return _list(config.cases, config.compilations, args)
    cases = cases_for(args.execution_benchmark_config, args.target_device_name, args.shard_index)
    cases = [
        case
        for case in cases
        if passes_filters(case, args.driver_filter_regex, args.model_name_regex, args.mode_regex)
    ]
    if args.dry_run:
        return _list(cases, [], args)
    tools, traced, artifacts = (
        args.normal_benchmark_tool_dir,
        args.traced_benchmark_tool_dir,
        args.e2e_test_artifacts_dir,
    )
    for folder in (tools, traced, args.tmp_dir, None if is_remote(artifacts) else Path(artifacts)):
        if folder and not folder.is_dir():
            raise UsageError(f"{folder}: no such folder.")
    settings, (devices, hosts) = _settings(args), _devices(args)
    given = {
        key: str(folder.absolute())
        for key, folder in (("tools", tools), ("traced_tools", traced))
        if folder
    }
    devices = tuple(replace(device, pool=args.target_device_name, **given) for device in devices)
    check_files([*devices, *hosts], settings)
    translation = Options(
        artifacts,
        args.android,
        str(args.gpu_id or 0),
        args.cpu_uarch,
        args.compatible_only,
        not args.benchmark_min_time,
        args.verify,
        read_build_config(tools or traced),
    )
    work = (args.tmp_dir or _DEFAULT_TMP).absolute() / file_name(settings.commit or "")
    request = Request(
        command="legacy",
        settings=settings,
        suite=Suite(entries=()),
        devices=devices,
        workstations=hosts,
    )
    name = file_name(
        f"ireebench-{args.target_device_name}-{'all' if args.shard_index is None else args.shard_index}"
    )
    folder = legacy.open_folder(work / name, request, resume=args.continue_from_previous)
    described = {"model": args.device_model, "cpu_uarch": args.cpu_uarch}
    legacy.note_cases(folder.path, cases, {key: value for key, value in described.items() if value})

    outcome, interrupted = conduct(
        folder, args, lambda each: legacy.run_old_cases(each, cases, translation)
    )
    remember(outcome, args)
    if args.output:
        legacy.write_old_results(folder.path, args.output)
    if args.capture_tarball:
        members = {
            f"{work}/captures/{r.case}.tracy".lstrip("/"): folder.path / r.trace
            for r in outcome.results
            if r.trace
        }
        pack_traces(args.capture_tarball, members)
    keep = bool(interrupted or outcome.status or args.no_clean or args.continue_from_previous)
    print_summary(
        outcome, args, interrupted, where=folder.path if keep else args.output or "in the history"
    )
    if args.json:
        print_json(outcome.results)
    if not keep:
        shutil.rmtree(folder.path)
    return interrupted or outcome.status
