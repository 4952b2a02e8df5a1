"""`--resume` and `--rerun-failed`: the request that an earlier run's folder stands for."""

from argparse import Namespace

from msgspec.structs import replace

from ireebench_async.cli import options
from ireebench_async.core.errors import UsageError
from ireebench_async.record.journal import read_results
from ireebench_async.record.request import Request, read_request


def finisher_of(request: Request) -> str | None:
    """The command that can go on with this run."""
    if request.command not in ("run", "nightly", "lab"):
        return None
    return "lab submit" if request.queued else "run"


def earlier_request(args: Namespace, command: str) -> Request:
    folder = args.resume or args.rerun_failed
    if args.sources or options.overrides_from(args):
        raise UsageError(
            f"{folder} brings its own models and cases. Remove the others, or start a new run."
        )
    request = read_request(folder)
    if not (finisher := finisher_of(request)):
        raise UsageError(f"{folder} was made by `{request.command}`. Run that command again.")
    if finisher != command:
        raise UsageError(
            f"{folder} ran {'on' if request.queued else 'without'} the queue. Give it to `ireebench {finisher}`."
        )
    if args.resume:
        return request
    failed = tuple(result.identity for result in read_results(folder) if result.status == "failed")
    slots = {slot for slot, _ in failed}
    devices = tuple(device for device in request.devices if device.slot in slots)
    return replace(
        request, id="", command="lab" if request.queued else "run", only=failed, devices=devices
    )
