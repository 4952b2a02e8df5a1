"""Going on from an earlier run: finishing it, or running its failures again."""

from pathlib import Path
from shlex import quote

from msgspec.structs import replace

from ireebench_async.core.errors import UsageError
from ireebench_async.record.journal import read_state
from ireebench_async.record.request import Request, check_has_secrets, read_request
from ireebench_async.record.state import RunState


def finisher_of(request: Request) -> str | None:
    """The command that can go on with this run."""
    if request.tune:
        return "tune"
    if request.bisect:
        return "bisect"
    if request.command == "ab" and request.plan:
        return "ab"
    if request.command not in ("run", "nightly", "lab"):
        return None
    return "lab submit" if request.queued else "run"


def earlier_request(folder: Path, command: str) -> Request:
    """The folder's request, if `command` is the one that can go on with it."""
    request = read_request(folder)
    finisher = finisher_of(request)
    if not finisher:
        raise UsageError(f"{folder} was made by `{request.command}`. Run that command again.")
    if finisher != command and {finisher, command} != {"run", "lab submit"}:
        raise UsageError(
            f"{folder} was made by `{request.command}`. "
            f"Go on with `ireebench {finisher} --resume {quote(str(folder))}`."
        )
    if finisher != command:
        where = "on the queue" if request.queued else "without the queue"
        raise UsageError(f"{folder} ran {where}. Give it to `ireebench {finisher}`.")
    check_has_secrets(folder, request)
    return request


def _never_probed(request: Request, state: RunState) -> set[str]:
    """The slots whose cases are only a guess, since nothing is known of their cores and GPUs."""
    probed = {device.slot for device in request.devices if device.name in state.profiles}
    failed = {device.slot for device in request.devices if device.name in state.failed_devices}
    guessed = failed | {result.slot for result in state.results if result.status == "failed"}
    if request.only is not None:  # the others were given their keys
        guessed &= set(request.whole_slots)
    return guessed - probed


def request_for_failures(folder: Path, command: str) -> Request | None:
    """A new run of what failed there. None if nothing did."""
    request = earlier_request(folder, command)
    state = read_state(folder)
    failed = [result.identity for result in state.results if result.status == "failed"]
    whole_slots = _never_probed(request, state)
    slots = whole_slots | {slot for slot, _ in failed}
    if not slots and (state.never_run or not state.results):
        raise UsageError(f"{folder} was cut short, and nothing in it has failed. Use --resume.")
    if not slots:
        return None
    return replace(
        request,
        id="",
        command="lab" if request.queued else "run",
        only=tuple(failed),
        whole_slots=tuple(sorted(whole_slots)),
        devices=tuple(device for device in request.devices if device.slot in slots),
        night=None,
    )
