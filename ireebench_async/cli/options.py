"""Flags that several commands share. `asked.py` reads them."""

from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from typing import Any

from ireebench_async.artifacts.targets import VARIANTS
from ireebench_async.cli.iree_options import add_iree_suites
from ireebench_async.cli.values import (
    count,
    dimension,
    margin,
    metric,
    path,
    percent,
    seconds,
    shard,
    some_seconds,
    sustain,
)
from ireebench_async.core.case import DEFAULT_RUNTIME, EXPORT_ROUTES
from ireebench_async.core.limits import MAX_LAUNCHES, MAX_REPETITIONS
from ireebench_async.core.text import listed
from ireebench_async.metrics.table import METRICS, STUDIES
from ireebench_async.runtime.table import RUNTIMES


def _choices(names: Iterable[str], default: str) -> str:
    return listed([f"{name} (default)" if name == default else name for name in names], "or")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print one JSON document, and nothing else, on stdout"
    )


def add_history(parser: ArgumentParser) -> None:
    parser.add_argument("--history", type=path, metavar="FILE", help="the history database")


def add_series_metric(parser: ArgumentParser, usual: str) -> None:
    parser.add_argument(
        "--metric",
        type=metric,
        metavar="NAME",
        help=f"{listed(list(METRICS), 'or')} (default: {usual})",
    )


def add_verdicts(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--margin",
        action="append",
        type=margin,
        metavar="[METRIC=]PERCENT",
        help='a difference within it is "same" (default 2 for latency); repeatable',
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


def add_torch_python(add: Callable[..., object]) -> None:
    add("--torch-python", metavar="PATH", help="your own Python with torch, or its environment")


def add_build(parser: ArgumentParser, *, several_variants: bool = False) -> None:
    """`several_variants` lets one --variant take a list, where no model can follow it."""
    add = parser.add_argument_group("compiling").add_argument
    repeating: dict[str, Any] = {"action": "append"}
    if several_variants:
        repeating = {"action": "extend", "nargs": "+"}
    add(
        "--variant",
        **repeating,
        metavar="NAME",
        help=f"{', '.join(each.name for each in VARIANTS)}, or all that fit; repeatable",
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
    add("--static", action="store_true", help="compile for exactly the inputs' sizes")
    add(
        "--export",
        choices=EXPORT_ROUTES,
        help="the route out of PyTorch (default: the first of them that compiles)",
    )
    add_torch_python(add)
    add(
        "--compile-timeout",
        type=some_seconds,
        metavar="TIME",
        help="the deadline of one export or compile (default 30m)",
    )


def add_choice(parser: ArgumentParser, *, can_name: bool = True) -> None:
    """`can_name` is false for a command whose --name means something else."""
    add = parser.add_argument_group("models").add_argument
    add(
        "--only",
        action="append",
        metavar="GLOB",
        help="only the models or cases that match; repeatable",
    )
    add(
        "--mirror",
        action="append",
        metavar="[URL=]PLACE",
        help="a server or a folder to take downloads from; repeatable",
    )
    if can_name:
        add(
            "--name",
            action="append",
            dest="model_names",
            metavar="NAME",
            help="for each model on the command line (default: its file's stem)",
        )


def add_inputs(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("inputs (`ireebench inspect` shows a model's)").add_argument
    add("--function", metavar="NAME", help="or a TFLite signature (default: read from the model)")
    add(
        "--input",
        action="append",
        metavar="SPEC",
        help="[NAME=]@x.npy, @all.npz, or 2x2xf32=1; repeatable. The rest are seeded",
    )
    add(
        "--dim",
        action="append",
        type=dimension,
        metavar="NAME=SIZE[,SIZE]",
        help="a dynamic dimension, with a case for each size (default: batch 1, others 32)",
    )


def add_cases(parser: ArgumentParser, *, can_name: bool = True) -> None:
    add_choice(parser, can_name=can_name)
    add_inputs(parser)
    add_build(parser)
    add = parser.add_argument_group(
        "cases (these replace a suite's own, and are repeatable)"
    ).add_argument
    add(
        "--driver",
        action="append",
        metavar="NAME",
        help="local-task, local-sync, cuda, hip, metal, vulkan, or gpu "
        "(default: local-task and each GPU)",
    )
    add("--runtime", action="append", metavar="NAME", help=_choices(RUNTIMES, DEFAULT_RUNTIME))
    add("--litert-delegate", action="append", metavar="NAME", help="xnnpack (default), cpu or gpu")
    add(
        "--cores",
        action="append",
        metavar="WHICH",
        help="big (default), mid, little, all, fastest, or a list such as 4-7",
    )
    add("--threads", action="append", metavar="N", help="default: one for each chosen core")
    add(
        "--expected-output",
        action="append",
        metavar="SPEC",
        help="default: from a reference runtime",
    )
    add("--parameters", action="append", metavar="[SCOPE=]FILE", help="a parameter file")
    add("--run-flag", action="append", metavar="=FLAG", help="an extra flag for IREE's tools")


def _add_sampling(parser: ArgumentParser) -> None:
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
    add(
        "--metric",
        action="append",
        metavar="NAME",
        help=f"also measure {listed(list(STUDIES), 'or')}; repeatable. "
        "A comparison goes by it, or by any other metric that is named, such as p90 or peak_memory",
    )
    add(
        "--sustain",
        type=sustain,
        metavar="TIME",
        help="how long `--metric sustained` goes without a pause (default 5m)",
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


def _add_tracing(parser: ArgumentParser) -> None:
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
    add(
        "--timeline",
        action="store_true",
        help="a Perfetto trace, from IREE's own profiling: no Tracy",
    )


def _add_sharing(parser: ArgumentParser, budget_help: str) -> None:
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
        help=budget_help,
    )
    add("--shard", type=shard, metavar="I/N", help="only the I-th of N equal parts, counted from 1")


def _add_output(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", type=path, metavar="DIR", help="the run's folder (default runs/<time>)")
    add("--commit", metavar="ID", help="a label for the history")
    add("--logcat", action="store_true", help="record each phone's logcat in the journal")
    add("--jsonl", action="store_true", help="stream results to stdout, one JSON object a line")
    add("--verbose", "-v", action="store_true", help="show every launch and the tools' own output")
    add_history(parser)
    add_json(parser)


def add_measuring(
    parser: ArgumentParser, budget_help: str = "end the sweep after this long; the rest is skipped"
) -> None:
    _add_sampling(parser)
    _add_tracing(parser)
    _add_sharing(parser, budget_help)
    _add_output(parser)


def add_resume(add: Callable[..., object]) -> None:
    add("--resume", type=path, metavar="DIR", help="finish that run, with its own settings")


def add_again(parser: ArgumentParser) -> None:
    again = parser.add_mutually_exclusive_group()
    add_resume(again.add_argument)
    again.add_argument(
        "--rerun-failed", type=path, metavar="DIR", help="a new run of that run's failures"
    )


def add_generation(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "language models (N may be a list, such as 128,512)"
    ).add_argument
    add("--prompt", action="append", metavar="N", help="tokens to prefill (default 128)")
    add("--generate", action="append", metavar="N", help="tokens to decode (default 32)")
    add("--depth", action="append", metavar="N", help="tokens in the cache before both (default 0)")
    add("--weights", action="append", metavar="TYPE", help="f32 (default), f16 or q8_0; repeatable")
    add("--gguf", metavar="FILE", help="for llama.cpp, in place of one from the same weights")
    add("--page-tokens", metavar="N", help="in a page of a ready module's cache (default 32)")


def add_sweep(parser: ArgumentParser, *, can_name: bool = True) -> None:
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan, with the reason for each skip"
    )
    add_devices(parser)
    add_cases(parser, can_name=can_name)
    add_generation(parser)
    add_iree_suites(parser)
    add_measuring(parser)
