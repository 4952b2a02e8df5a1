"""A night: sweep, judge, report, prune and tell. The command line and the queue both run this."""

from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.status import Status, failed_if
from ireebench_async.record.history import open_history
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.support.files import to_json
from ireebench_async.views.night import write_reports
from ireebench_async.workflow.archive import KEEP_DAYS, prune
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct
from ireebench_async.workflow.judging import Judge

_WEBHOOK_SECONDS = 20


@dataclass(frozen=True)
class NightOptions:
    trace: bool = True  # what is confirmed
    keep_days: int = KEEP_DAYS
    webhook: str | None = None


@dataclass(frozen=True)
class Night:
    outcome: Outcome
    verdict: NightlyVerdict | None = None  # None for a night that was cut short
    freed_bytes: int = 0
    webhook_error: str | None = None


def night_status(folder: RunFolder, verdict: NightlyVerdict) -> Status:
    if verdict.confirmed:
        return Status.SLOWER
    state = folder.state
    failed = {(result.device, result.case) for result in state.results if result.status == "failed"}
    unexpected = failed - set(verdict.expected_failures)
    return failed_if(unexpected or state.failed_devices or folder.write_error)


async def nightly(
    request: Request, out: Path | None, front_end: FrontEnd, options: NightOptions
) -> Night:
    """SQLite and the reports run in threads: a worker's heartbeats and leases share this loop."""
    history = front_end.history
    assert history
    await anyio.to_thread.run_sync(_check_history, history)
    folder = RunFolder.create(out, request)
    judge = Judge(folder, history, front_end.sweeper)

    async def sweep_and_judge(folder: RunFolder) -> None:
        await front_end.sweeper(folder)
        if not folder.write_error:
            await judge.run(trace=options.trace)

    verdict = judge.verdict
    outcome = await conduct(
        folder, front_end, sweep_and_judge, lambda folder: night_status(folder, verdict)
    )
    if outcome.interrupted or folder.write_error:
        return Night(outcome)
    markdown = await anyio.to_thread.run_sync(_write_reports, folder.path, history)
    freed_bytes = await anyio.to_thread.run_sync(_prune, history, options.keep_days)
    webhook_error = None
    if options.webhook:
        message = {"text": markdown, "status": int(outcome.status), "confirmed": verdict.confirmed}
        webhook_error = await _post(options.webhook, message)
    return Night(outcome, verdict, freed_bytes, webhook_error)


def _check_history(path: Path) -> None:
    """A bad file is better found now than after the sweep."""
    with open_history(path):
        pass


def _write_reports(folder: Path, history_path: Path) -> str:
    with open_history(history_path) as history:
        return write_reports(folder, history)


def _prune(history_path: Path, keep_days: int) -> int:
    with open_history(history_path) as history:
        return prune(history, Cache(), keep_days)


async def _post(url: str, message: object) -> str | None:
    """Returns what went wrong, without the URL, which is usually a secret."""
    import httpx

    headers = {"content-type": "application/json"}
    try:
        async with httpx.AsyncClient(timeout=_WEBHOOK_SECONDS) as client:
            reply = await client.post(url, content=to_json(message), headers=headers)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return type(error).__name__
    return None if reply.is_success else f"HTTP {reply.status_code}"
