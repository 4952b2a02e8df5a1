"""Flags beside --resume and --rerun-failed. Each is applied or refused."""

from argparse import Namespace

from msgspec.structs import asdict, replace

from ireebench_async.artifacts.toolchain import check_build
from ireebench_async.cli import asked
from ireebench_async.core.errors import UsageError
from ireebench_async.core.result import LATENCY
from ireebench_async.core.settings import Settings
from ireebench_async.device.inventory import load_inventory
from ireebench_async.record.request import KEEP_DAYS, NightOptions, Request
from ireebench_async.workflow.earlier import earlier_request, request_for_failures

# The others are named like their settings.
_FLAGS = {
    "verify": "no-verify",
    "pin_cpu": "pin-cpu-freq",
    "pin_gpu": "pin-gpu-freq",
    "metrics": "metric",
    "margins": "margin",
}


def _typed_settings(args: Namespace, request: Request) -> dict[str, object]:
    usual = asdict(Settings())
    # To type a default value is to ask for it too.
    typed = {name for name, value in vars(args).items() if type(value) in (int, float)}
    if any(metric in (None, LATENCY) for metric, _ in vars(args).get("margin") or ()):
        typed.add("margin")
    judges_by_metric = request.command in asked.JUDGING_BY_METRIC
    asked_for = asdict(asked.settings(args, judges_by_metric=judges_by_metric)).items()
    return {name: value for name, value in asked_for if value != usual[name] or name in typed}


def _refuse_other_cases(args: Namespace, request: Request) -> None:
    has_other_build = args.iree_build and check_build(args.iree_build) != request.suite.iree_build
    if args.sources or asked.suite_options(args).overrides or has_other_build:
        raise UsageError(
            f"{args.resume or args.rerun_failed} brings its own models and cases. "
            "Remove the others, or start a new run."
        )


def _changes_devices(args: Namespace, request: Request) -> bool:
    choice = asked.choice(args)
    devices = request.devices
    if not args.all_devices and not all(map(choice.includes, devices)):
        return True
    return bool(choice.unmatched(list(devices)))


def _changes_addresses(args: Namespace, request: Request) -> bool:
    if not args.devices_file or request.queued:
        return False
    listed = {device.name: device for device in load_inventory(args.devices_file).devices}
    return any(listed.get(device.name, device) != device for device in request.devices)


def _changed_flags(args: Namespace, request: Request) -> list[str]:
    stored = asdict(request.settings)
    changed = [
        name for name, value in _typed_settings(args, request).items() if value != stored[name]
    ]
    night = request.night or NightOptions()
    flags = vars(args)
    others = {
        "out": args.out and args.out.resolve() != args.resume.resolve(),
        "device or --tag": _changes_devices(args, request),
        "devices-file": _changes_addresses(args, request),
        "no-trace": flags.get("no_trace") and night.trace,
        "keep-days": flags.get("keep_days", KEEP_DAYS) not in (KEEP_DAYS, night.keep_days),
    }
    changed += [name for name, is_changed in others.items() if is_changed]
    return [f"--{_FLAGS.get(name, name).replace('_', '-')}" for name in changed]


def resumed_request(args: Namespace, command: str) -> Request:
    """A flag that only repeats what the run has already is no trouble."""
    request = earlier_request(args.resume, command)
    _refuse_other_cases(args, request)
    if changed := _changed_flags(args, request):
        instead = "use --rerun-failed" if "rerun_failed" in args else "start anew"
        raise UsageError(
            f"--resume goes on with the run's own settings, so {changed[0]} cannot change them. "
            f"Remove it, or {instead}."
        )
    return request


def rerun_request(args: Namespace, command: str) -> Request | None:
    """None if nothing failed. It is a new run, so it may be measured in another way."""
    request = request_for_failures(args.rerun_failed, command)
    if not request:
        return None
    _refuse_other_cases(args, request)
    if args.shard not in (None, request.settings.shard):
        raise UsageError("--rerun-failed runs all that failed, so --shard cannot divide it.")
    typed = _typed_settings(args, request)
    request = replace(request, settings=replace(request.settings, **typed))
    if not (asked.names_devices(args) or args.devices_file):
        return request
    if request.queued:
        if _changes_devices(args, request):
            raise UsageError("on the queue, --rerun-failed takes no --device or --tag.")
        return request
    fleet = asked.fleet(args)
    slots = {device.slot for device in request.devices}
    devices = tuple(device for device in fleet.devices if device.slot in slots)
    if not devices:
        raise UsageError(f"nothing failed on those devices in {args.rerun_failed}.")
    return replace(request, devices=devices, workstations=fleet.workstations)
