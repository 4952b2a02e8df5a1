"""Going on from an earlier run: finishing it, or running its failures again."""

from pathlib import Path

from msgspec.structs import replace

from ireebench_async.core.errors import UsageError
from ireebench_async.record.journal import read_results
from ireebench_async.record.request import Request, read_request


def finisher_of(request: Request) -> str | None:
    """The command that can go on with this run."""
    if request.command not in ("run", "nightly", "lab"):
        return None
    return "lab submit" if request.queued else "run"


def earlier_request(folder: Path, command: str) -> Request:
    """The folder's request, if `command` is the one that can go on with it."""
    request = read_request(folder)
    finisher = finisher_of(request)
    if not finisher:
        raise UsageError(f"{folder} was made by `{request.command}`. Run that command again.")
    if finisher != command:
        where = "on the queue" if request.queued else "without the queue"
        raise UsageError(f"{folder} ran {where}. Give it to `ireebench {finisher}`.")
    return request


def request_for_failures(folder: Path, command: str) -> Request | None:
    """A new run of what failed there. None if nothing did."""
    request = earlier_request(folder, command)
    failed = [result for result in read_results(folder) if result.status == "failed"]
    if not failed:
        return None
    slots = {result.slot for result in failed}
    return replace(
        request,
        id="",
        command="lab" if request.queued else "run",
        only=tuple(result.identity for result in failed),
        devices=tuple(device for device in request.devices if device.slot in slots),
    )
