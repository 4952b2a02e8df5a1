"""What the shared flags ask for, as the values that workflows take."""

import os
import shutil
from argparse import Namespace
from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.cli.running import run_async, say, warn
from ireebench_async.core.errors import UsageError
from ireebench_async.core.generation import Generation
from ireebench_async.core.result import LATENCY
from ireebench_async.core.settings import Settings
from ireebench_async.device.selection import Choice
from ireebench_async.metrics.table import METRICS, metric_names
from ireebench_async.record.request import Request
from ireebench_async.suite.iree.base import Choices
from ireebench_async.suite.own_dims import with_own_dims
from ireebench_async.suite.suite import Suite
from ireebench_async.suite.unused import unused_overrides, unused_settings
from ireebench_async.support.config import Table
from ireebench_async.support.extras import EXTRAS, install_or_refuse
from ireebench_async.workflow.requests import Fleet, SuiteOptions, choose_fleet, new_request

JUDGING_BY_METRIC = ("ab", "bisect")
# A suite's keys, by the flags that replace them.
_SUITE_KEYS = {
    "driver": "drivers",
    "variant": "variants",
    "runtime": "runtimes",
    "litert_delegate": "litert_delegates",
    "cores": "cores",
    "threads": "threads",
    "function": "function",
    "input": "inputs",
    "dim": "dims",
    "static": "static",
    "export": "export",
    "torch_python": "torch_python",
    "only": "only",
    "model_names": "names",
    "expected_output": "expected_outputs",
    "parameters": "parameters",
    "compile_flag": "compile_flags",
    "run_flag": "run_flags",
    "mirror": "mirrors",
    "no_golden": "no_golden",
    **{name: name for name in Choices.__struct_fields__},
}
# These concern one runtime by definition, and scripts give them whichever runtime they choose.
_ONLY_A_WARNING = ("drivers", "variants", "litert_delegates")
# The flags that are named like their settings, and taken as they are.
_PLAIN_SETTINGS = (
    "launches",
    "repetitions",
    "min_time",
    "precision",
    "case_budget",
    "cooldown",
    "settle_timeout",
    "timeout",
    "compile_timeout",
    "trace_timeout",
    "dispatches",
    "timeline",
    "reconnect",
    "lease_wait",
    "skip_busy",
    "use_reservation",
    "budget",
    "shard",
    "commit",
    "logcat",
    "sustain",
    "fail_inconclusive",
)


def choice(args: Namespace) -> Choice:
    return Choice(args.all_devices, tuple(args.device), tuple(args.tag))


def names_devices(args: Namespace) -> bool:
    return bool(args.all_devices or args.device or args.tag)


def fleet(args: Namespace, *, all_by_default: bool = False) -> Fleet:
    everything = args.all_devices or (all_by_default and not names_devices(args))
    choice = Choice(everything, tuple(args.device), tuple(args.tag))

    def note(text: str) -> None:
        say(f"note: {text}")

    return run_async(lambda: choose_fleet(args.devices_file, choice, note))


def _dims(pairs: list[tuple[str, str]]) -> dict[str, str]:
    dims: dict[str, str] = {}
    for name, size in pairs:
        if dims.setdefault(name, size) != size:
            raise UsageError(
                f"--dim {name} is given as {dims[name]} and as {size}. "
                f"For both, write --dim {name}={dims[name]},{size}."
            )
    return dims


def warn_of_idle(args: Namespace, names: Sequence[str], why: str) -> None:
    """For flags that a command shares with others, and has no use for as it was called."""
    for name in names:
        value = getattr(args, name)
        if value is not False and value not in (None, []):
            warn(f"--{name.replace('_', '-')} does nothing here: {why}")


def check_overrides(suites: Sequence[Suite], overrides: Table) -> None:
    """Refuse a flag that would leave all of these suites as they are."""
    whole = Suite(entries=tuple(entry for each in suites for entry in each.entries))
    flags = {key: flag.replace("_", "-") for flag, key in _SUITE_KEYS.items()}
    for key, why in unused_overrides(whole, overrides):
        if key not in _ONLY_A_WARNING:
            raise UsageError(f"--{flags[key]} would change nothing here: {why}.")
        warn(f"--{flags[key]} changes nothing here: {why}")


def suite_options(args: Namespace) -> SuiteOptions:
    flags = vars(args)  # not every command has all of them
    overrides: Table = {key: flags[flag] for flag, key in _SUITE_KEYS.items() if flags.get(flag)}
    if "dims" in overrides:
        overrides["dims"] = _dims(overrides["dims"])
    llm = {name: flags[name] for name in Generation.__struct_fields__ if flags.get(name)}
    if llm or flags.get("is_llm"):
        overrides["llm"] = llm
    warn_once = cache(warn)
    return SuiteOptions(overrides, args.iree_build, warn_once, takes_tests="markers" in flags)


def suite(args: Namespace, *, runs_here: bool = True) -> Suite:
    chosen = suite_options(args)
    return checked([chosen.load(args.sources)], chosen, runs_here=runs_here)[0]


def _install_extras(suites: Sequence[Suite]) -> None:
    for each in suites:
        for entry in each.entries:
            if name := format_of(entry.model).extra_for(entry.model):
                install_or_refuse(EXTRAS[name], entry.model.name)


def checked(
    suites: Sequence[Suite], chosen: SuiteOptions, *, runs_here: bool = True
) -> list[Suite]:
    """The suites of one run, once each flag has been held against them."""
    check_overrides(suites, chosen.overrides)
    if runs_here:
        _install_extras(suites)
    if "dims" not in chosen.overrides:
        return list(suites)
    workshop = Workshop(say=say)
    return run_async(lambda: with_own_dims(workshop, suites, chosen.overrides["dims"]))


def program(name: str, flag: str) -> str:
    path = shutil.which(os.path.expanduser(name))
    if not path:
        raise UsageError(f"{flag} {name}: no such program, or it is not executable.")
    return os.path.abspath(path)


def _traced(args: Namespace) -> tuple[str, ...]:
    if args.trace_only:
        return tuple(args.trace_only)
    if args.trace or args.capture_tarball:
        return ("*",)
    return ()


def _margins(typed: list[tuple[str | None, float]], judged: Sequence[str]) -> dict[str, float]:
    """One that names no metric is for those that are judged."""
    margins: dict[str, float] = {}
    for metric, value in sorted(typed, key=lambda pair: pair[0] is not None):
        if metric:
            margins[metric] = value
        else:
            margins |= dict.fromkeys(judged or [LATENCY], value)
    return margins


def _plain_settings(args: Namespace) -> dict[str, Any]:
    flags = vars(args)  # not every command has all of them
    return {name: flags[name] for name in _PLAIN_SETTINGS if flags.get(name) is not None}


def settings(args: Namespace, *, judges_by_metric: bool = False) -> Settings:
    if args.json and args.jsonl:
        raise UsageError("--json and --jsonl both write to stdout. Choose one.")
    if args.clock != "top" and not (args.pin_cpu_freq or args.pin_gpu_freq):
        raise UsageError(f"--clock {args.clock} needs --pin-cpu-freq or --pin-gpu-freq.")
    metrics = metric_names(args.metric or ())
    margins = _margins(vars(args).get("margin") or [], metrics if judges_by_metric else ())
    if judges_by_metric:
        for name in sorted(margins.keys() - set(metrics or [LATENCY])):
            warn(f"--margin for the {METRICS[name].title} does nothing without its --metric")
    return Settings(
        **_plain_settings(args),
        metrics=metrics,
        margin=margins.pop(LATENCY, METRICS[LATENCY].margin),
        margins=margins,
        verify=not args.no_verify,
        trace=_traced(args),
        capture_tool=program(args.capture_tool, "--capture-tool") if args.capture_tool else None,
        capture_tarball=str(args.capture_tarball.absolute()) if args.capture_tarball else None,
        pin_cpu=args.clock if args.pin_cpu_freq else None,
        pin_gpu=args.clock if args.pin_gpu_freq else None,
    )


def settings_for_reruns(args: Namespace) -> Settings:
    metrics = metric_names(args.metric or ())
    margins = _margins(args.margin or [], metrics)
    return Settings(**_plain_settings(args), metrics=metrics, margins=margins)


def settings_for(args: Namespace, command: str, chosen_suite: Suite) -> Settings:
    """Once each has been held against the suite."""
    chosen = settings(args, judges_by_metric=command in JUDGING_BY_METRIC)
    for warning in unused_settings(chosen_suite, chosen):
        warn(warning)
    return chosen


def request(args: Namespace, command: str, chosen_suite: Suite) -> Request:
    chosen_settings = settings_for(args, command, chosen_suite)
    chosen_fleet = fleet(args)
    chosen_fleet.check_files(chosen_settings)
    made = new_request(command, chosen_fleet, chosen_settings, chosen_suite)
    return replace(made, sources=tuple(getattr(args, "sources", ())))
