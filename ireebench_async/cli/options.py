"""Flags that several commands share."""

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace

from ireebench_async.artifacts.toolchain import check_build
from ireebench_async.cli.running import run_async
from ireebench_async.cli.values import count, dimension, path, percent, seconds, shard, some_seconds
from ireebench_async.core.device import Device
from ireebench_async.core.errors import UsageError
from ireebench_async.core.limits import MAX_LAUNCHES, MAX_REPETITIONS
from ireebench_async.core.settings import Settings
from ireebench_async.device.inventory import load_inventory
from ireebench_async.device.selection import Choice, choose_devices, workstations
from ireebench_async.record.request import Request
from ireebench_async.suite.suite import Suite, load_suite
from ireebench_async.support.config import Table
from ireebench_async.workflow.run import check_files


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON document, and nothing else, on stdout"
    )


def add_history(parser: ArgumentParser) -> None:
    parser.add_argument("--history", type=path, metavar="FILE", help="the history database")


def add_margin(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--margin",
        type=percent,
        metavar="PERCENT",
        help='a difference within it is "same" (default 2)',
    )


def add_devices(parser: ArgumentParser, title: str = "devices (default: all in the file)") -> None:
    add = parser.add_argument_group(title).add_argument
    add(
        "--all-devices",
        action="store_true",
        help="all in the file, and attached phones that it does not list",
    )
    add(
        "--device",
        action="append",
        default=[],
        metavar="GLOB",
        help="by name, serial or pool; repeatable",
    )
    add("--tag", action="append", default=[], help="by tag; repeatable")
    add(
        "--devices-file",
        type=path,
        metavar="FILE",
        help="default: ./devices.toml, or else this machine",
    )


def chosen_devices(
    args: Namespace, *, all_by_default: bool = False
) -> tuple[tuple[Device, ...], tuple[Device, ...]]:
    """The devices, and the workstations that some of them are attached to."""
    inventory = load_inventory(args.devices_file)
    everything = args.all_devices or (all_by_default and not (args.device or args.tag))
    choice = Choice(everything, tuple(args.device), tuple(args.tag))
    devices = run_async(
        lambda: choose_devices(
            inventory, choice, lambda text: print(f"note: {text}", file=sys.stderr)
        )
    )
    needed = {device.via for device in devices}
    return tuple(devices), tuple(host for host in workstations(inventory) if host.name in needed)


def add_build(parser: ArgumentParser, *, several_variants: bool = False) -> None:
    add = parser.add_argument_group("compiling").add_argument
    add(
        "--variant",
        action="extend" if several_variants else "append",
        nargs="+" if several_variants else None,
        metavar="NAME",
        help="default, padfuse, mmt4d, im2col_mmt4d, fp16, or all that fit; repeatable",
    )
    add(
        "--iree-build",
        metavar="DIR",
        help="your own IREE build: its compiler, and its tools where they run",
    )
    add(
        "--compile-flag",
        action="append",
        metavar="=FLAG",
        help="an extra compiler flag; repeatable",
    )
    add(
        "--compile-timeout",
        type=some_seconds,
        metavar="TIME",
        help="one compile's deadline (default 30m)",
    )


def add_cases(parser: ArgumentParser) -> None:
    add_build(parser)
    add = parser.add_argument_group(
        "cases (these replace a suite's own; all but --function are repeatable)"
    ).add_argument
    add(
        "--driver",
        action="append",
        metavar="NAME",
        help="local-task, local-sync, cuda, hip, metal, vulkan, or gpu (default: local-task and each GPU)",
    )
    add("--runtime", action="append", metavar="NAME", help="iree (default), litert or onnxruntime")
    add("--litert-delegate", action="append", metavar="NAME", help="xnnpack (default), cpu or gpu")
    add(
        "--cores",
        action="append",
        metavar="WHICH",
        help="big (default), mid, little, all, fastest, or a list such as 4-7",
    )
    add("--threads", action="append", metavar="N", help="default: one for each chosen core")
    add("--function", metavar="NAME", help="default: read from the model")
    add(
        "--input",
        action="append",
        metavar="SPEC",
        help="as IREE takes it: 2x2xf32=1, @x.npy (default: seeded values)",
    )
    add(
        "--expected-output",
        action="append",
        metavar="SPEC",
        help="default: from a reference runtime",
    )
    add(
        "--dim",
        action="append",
        type=dimension,
        metavar="NAME=SIZE",
        help="a dynamic dimension (default: batch 1, others 32)",
    )
    add("--parameters", action="append", metavar="[SCOPE=]FILE", help="a parameter file")
    add("--run-flag", action="append", metavar="=FLAG", help="an extra flag for IREE's tools")


def overrides_from(args: Namespace) -> Table:
    keys = {
        "driver": "drivers",
        "variant": "variants",
        "runtime": "runtimes",
        "litert_delegate": "litert_delegates",
        "cores": "cores",
        "threads": "threads",
        "function": "function",
        "input": "inputs",
        "dim": "dims",
        "expected_output": "expected_outputs",
        "parameters": "parameters",
        "compile_flag": "compile_flags",
        "run_flag": "run_flags",
    }
    given = {key: value for flag, key in keys.items() if (value := getattr(args, flag, None))}
    return given | ({"dims": dict(given["dims"])} if "dims" in given else {})


def suite_from(args: Namespace, sources: list[str]) -> Suite:
    return load_suite(
        sources, overrides_from(args), check_build(args.iree_build) if args.iree_build else None
    )


def add_measuring(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("measuring").add_argument
    add(
        "--launches",
        type=count(MAX_LAUNCHES),
        metavar="N",
        help="processes for each case (default: until precise)",
    )
    add(
        "--repetitions",
        type=count(MAX_REPETITIONS),
        metavar="N",
        help="timings within a process (default 3)",
    )
    add(
        "--min-time",
        type=some_seconds,
        metavar="TIME",
        help="the least length of a repetition (default 50ms)",
    )
    add(
        "--precision",
        type=percent,
        metavar="PERCENT",
        help="stop when the interval is this tight (default 2)",
    )
    add(
        "--case-budget",
        type=some_seconds,
        metavar="TIME",
        help="or after this long (default 8s; 2m for a pair)",
    )
    add(
        "--cooldown",
        type=seconds,
        metavar="SECONDS",
        help="a fixed pause; 0 also turns off waiting for heat and battery",
    )
    add(
        "--settle-timeout",
        type=seconds,
        metavar="TIME",
        help="how long to wait for heat and battery (default 5m)",
    )
    add(
        "--timeout",
        type=some_seconds,
        metavar="SECONDS",
        help="one launch's deadline (default 600)",
    )
    add("--no-verify", action="store_true", help="do not check the outputs")
    add("--pin-cpu-freq", action="store_true", help="hold the CPU clocks; needs root")
    add("--pin-gpu-freq", action="store_true", help="hold the GPU clocks; needs root")
    add(
        "--clock",
        choices=("top", "sustainable"),
        default="top",
        help="where to hold them (sustainable: about 70%%)",
    )

    add = parser.add_argument_group("tracing").add_argument
    add("--trace", action="store_true", help="also capture a Tracy trace of each case")
    add(
        "--trace-only",
        action="append",
        default=[],
        metavar="GLOB",
        help="trace the cases or models that match; repeatable",
    )
    add(
        "--trace-timeout",
        type=some_seconds,
        metavar="TIME",
        help="the deadline of each phase (default 2m)",
    )
    add("--capture-tool", metavar="PROGRAM", help="default: the wheel's iree-tracy-capture")
    add("--capture-tarball", type=path, metavar="FILE", help="pack the traces into a .tar.gz")
    add("--dispatches", action="store_true", help="a table of where each case's time goes")

    add = parser.add_argument_group("sharing and surviving").add_argument
    add(
        "--reconnect",
        type=some_seconds,
        metavar="TIME",
        help="how long to try to get a lost device back (default 60s)",
    )
    add(
        "--lease-wait",
        type=seconds,
        metavar="TIME",
        help="how long to wait for a device in use (default 1h)",
    )
    add("--skip-busy", action="store_true", help="skip devices that are in use")
    add("--use-reservation", action="store_true", help="run on devices that you have reserved")
    add(
        "--budget",
        type=some_seconds,
        metavar="TIME",
        help="end the sweep after this long; the rest is skipped",
    )
    add("--shard", type=shard, metavar="I/N", help="only the I-th of N equal parts, counted from 1")

    add = parser.add_argument_group("output").add_argument
    add("--out", type=path, metavar="DIR", help="the run's folder (default runs/<time>)")
    add("--commit", metavar="ID", help="a label for the history")
    add("--logcat", action="store_true", help="record each phone's logcat in the journal")
    add("--jsonl", action="store_true", help="stream results to stdout, one JSON object a line")
    add("--verbose", "-v", action="store_true", help="show every launch and the tools' own output")
    add_history(parser)
    add_json(parser)


def find_program(name: str, flag: str) -> str:
    if not (found := shutil.which(os.path.expanduser(name))):
        raise UsageError(f"{flag} {name}: no such program, or it is not executable.")
    return os.path.abspath(found)


def settings_from(args: Namespace) -> Settings:
    if args.json and args.jsonl:
        raise UsageError("--json and --jsonl both write to stdout. Choose one.")
    same_names = (
        "launches repetitions min_time precision case_budget cooldown settle_timeout timeout compile_timeout "
        "trace_timeout dispatches reconnect lease_wait skip_busy use_reservation budget shard commit logcat "
        "margin"
    )
    return Settings(
        **{
            name: value
            for name in same_names.split()
            if (value := getattr(args, name, None)) is not None
        },
        verify=not args.no_verify,
        trace=tuple(args.trace_only) or (("*",) if args.trace or args.capture_tarball else ()),
        capture_tool=find_program(args.capture_tool, "--capture-tool")
        if args.capture_tool
        else None,
        capture_tarball=str(args.capture_tarball.absolute()) if args.capture_tarball else None,
        pin_cpu=args.clock if args.pin_cpu_freq else None,
        pin_gpu=args.clock if args.pin_gpu_freq else None,
    )


def add_again(parser: ArgumentParser) -> None:
    again = parser.add_mutually_exclusive_group()
    again.add_argument(
        "--resume", type=path, metavar="DIR", help="finish that run, with its own settings"
    )
    again.add_argument(
        "--rerun-failed", type=path, metavar="DIR", help="a new run of that run's failures"
    )


def add_sweep(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan, with the reason for each skip"
    )
    add_devices(parser)
    add_cases(parser)
    add_measuring(parser)


def request_from(args: Namespace, suite: Suite, command: str) -> Request:
    settings = settings_from(args)
    devices, hosts = chosen_devices(args)
    check_files([*devices, *hosts], settings)
    return Request(
        command=command, settings=settings, suite=suite, devices=devices, workstations=hosts
    )
