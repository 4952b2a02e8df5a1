"""A night: sweep, judge, prune, report and tell. The command line and the queue both run this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.errors import IreebenchError
from ireebench_async.core.events import Conclusion
from ireebench_async.record.history import History
from ireebench_async.record.request import NightOptions, Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.triage import reopen_claims
from ireebench_async.record.verdict import NightlyVerdict, Suspect, by_case
from ireebench_async.views.chat import Body, night_lines
from ireebench_async.views.night import remove_reports, write_reports
from ireebench_async.views.report import Report, add_history, report_of
from ireebench_async.views.text_reports import markdown_report
from ireebench_async.workflow.conduct import FrontEnd, OpenRun, Outcome, new_folder, open_run
from ireebench_async.workflow.judging import Judge
from ireebench_async.workflow.pruning import prune
from ireebench_async.workflow.remembering import with_history
from ireebench_async.workflow.webhook import check_webhook, post

T = TypeVar("T")
_SECONDS_TO_MARK = 2.0  # for the history's lock, once someone has pressed Ctrl-C


@dataclass(frozen=True)
class Night:
    outcome: Outcome
    verdict: NightlyVerdict | None = None  # None for a night that was interrupted
    freed_bytes: int = 0
    webhook_error: str | None = None


def _ids(lines: list[Suspect]) -> list[int]:
    return [line.alert for line in lines if line.alert]


class _NightWatch:
    """The steps after the sweep. One that fails does not keep the others from telling of it."""

    def __init__(self, run: OpenRun, history: Path, front_end: FrontEnd) -> None:
        self._run = run
        self._folder = run.folder
        self._options = run.folder.request.night or NightOptions()
        self._history = history
        self._judge = Judge(run.folder, history, front_end.sweeper)
        self._verdict = self._judge.verdict
        self._freed_bytes = 0
        self._webhook_error: str | None = None
        self._has_reports = False

    async def _with_history(self, action: Callable[[History], T]) -> T:
        return await with_history(self._history, self._run.report.warn, action)

    @contextmanager
    def _step(self, failure: str) -> Iterator[None]:
        try:
            yield
        except (IreebenchError, OSError) as error:
            self._run.report.problem(failure, f"{failure.capitalize()}: {error}", resumable=True)

    @contextmanager
    def _chore(self, failure: str) -> Iterator[None]:
        """The night's verdict does not depend on it."""
        try:
            yield
        except (IreebenchError, OSError) as error:
            self._warn(f"{failure}: {str(error).rstrip('.')}")

    def _warn(self, text: str) -> None:
        self._verdict.warnings.append(text)
        self._run.report.warn(text)

    @property
    def _news(self) -> list[int]:
        return _ids(self._verdict.confirmed + self._verdict.with_outcome("fixed"))

    async def finish(self) -> Night:
        run = self._run
        is_in_history = await run.keep()
        conclusion = None
        with run.interruption.allowed():
            await anyio.lowlevel.checkpoint()
            conclusion = await self._judge_and_tell(is_in_history=is_in_history)
        if not conclusion:
            return self._give_up()
        outcome = run.close(conclusion)
        if is_in_history and self._has_reports and not self._webhook_error:
            with run.interruption.allowed(_SECONDS_TO_MARK), self._chore("alerts stay new"):
                await self._with_history(self._mark_told)
        return Night(outcome, self._verdict, self._freed_bytes, self._webhook_error)

    def _give_up(self) -> Night:
        """No file may stay that gives another verdict than the journal."""
        conclusion = self._conclude()
        with suppress(OSError):
            remove_reports(self._folder.path)
            self._judge.save()
        return Night(self._run.close(conclusion))

    def _conclude(self) -> Conclusion:
        conclusion = self._run.conclude(self._judge.findings)
        self._verdict.status = conclusion.status
        self._verdict.headline = conclusion.headline
        return conclusion

    async def _judge_and_tell(self, *, is_in_history: bool) -> Conclusion:
        folder = self._folder
        if is_in_history and not folder.write_error:
            with self._step("the night was not judged"):
                await self._judge.run(trace=self._options.trace)
            with self._chore("the cache was not pruned"):
                pruning = partial(prune, cache=Cache(), days=self._options.keep_days)
                self._freed_bytes = await self._with_history(pruning)
        report = report_of(
            folder.path, folder.request, folder.state, self._verdict, self._conclude()
        )
        if is_in_history:
            with self._chore("the report has no history"):
                await self._with_history(partial(self._prepare_telling, report))
        with self._step("the reports were not written"):
            self._judge.save()
            await anyio.to_thread.run_sync(write_reports, report)
            self._has_reports = True
        report.conclusion = self._conclude()
        if self._options.webhook:
            await self._post(report)
        return report.conclusion

    def _prepare_telling(self, report: Report, history: History) -> None:
        add_history(report, history)
        with history.writing():
            history.alerts.count_attempt(self._news)

    async def _post(self, report: Report) -> None:
        message: Body = {
            "text": markdown_report(report),
            "status": report.conclusion.status,
            "headline": report.conclusion.headline,
            "run": self._folder.request.id,
            "alerts": self._verdict.alerts,
            "confirmed": by_case(self._verdict.confirmed),
            "improvements": self._verdict.improvements,
        }
        self._webhook_error = await post(self._options, message, night_lines(report))
        if self._webhook_error:
            consequence = ", so its alerts stay new" if self._news else ""
            self._warn(f"the webhook did not take the summary ({self._webhook_error}){consequence}")
            with suppress(OSError):
                self._judge.save()

    def _mark_told(self, history: History) -> None:
        with history.writing():
            history.alerts.mark_told(self._news, self._folder.request.id)
            known = self._verdict.with_outcome("known")
            history.alerts.mark_still_open(_ids(known))
            timed = {
                (each.device, each.case): each.intervals for each in self._folder.state.results
            }
            seen = [line for line in known if line.metric in timed[line.device, line.case]]
            reopen_claims(history, _ids(seen), self._folder.request.id)


async def _conduct_night(open_folder: Callable[[], RunFolder], front_end: FrontEnd) -> Night:
    history = front_end.history
    assert history
    # A bad file is better found now than after the sweep.
    await with_history(history, front_end.warn, lambda _: None)
    with open_run(open_folder(), front_end) as run:
        with suppress(OSError):  # those of a night that is resumed are out of date
            remove_reports(run.folder.path)
        with run.interruption.allowed():
            await front_end.sweeper(run.folder)
        return await _NightWatch(run, history, front_end).finish()


async def nightly(
    request: Request, out: Path | None, front_end: FrontEnd, options: NightOptions
) -> Night:
    check_webhook(options)
    request = replace(request, night=options)
    return await _conduct_night(partial(new_folder, out, request, front_end), front_end)


async def resume_night(
    path: Path,
    front_end: FrontEnd,
    webhook: str | None = None,
    usual_webhook: str | None = None,
    webhook_format: str | None = None,
) -> Night:
    """`webhook` replaces the night's own. `usual_webhook` is for a night that has none."""

    def open_folder() -> RunFolder:
        folder = RunFolder.resume(path)
        options = folder.request.night or NightOptions()
        options = replace(
            options,
            webhook=webhook or options.webhook or usual_webhook,
            webhook_format=webhook_format or options.webhook_format,
        )
        check_webhook(options)
        folder.request = replace(folder.request, night=options)
        return folder

    return await _conduct_night(open_folder, front_end)
