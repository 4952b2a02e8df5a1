"""After a night's sweep: reruns for what is out of line, and the verdict that they come to.

Each ruling goes into the history as soon as it is reached, so a night that is cut short loses
none. The verdict's alerts are then read back from there, with those that other nights left untold.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from ireebench_async.core.case import Recipe
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Reporter
from ireebench_async.core.result import LATENCY
from ireebench_async.core.text import plural
from ireebench_async.record.causes import group_alerts
from ireebench_async.record.conclusion import Findings
from ireebench_async.record.describe import in_words
from ireebench_async.record.history import History
from ireebench_async.record.history_alerts import Alert
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.verdict import VERDICT, NightlyVerdict, Suspect, by_case, read_verdict
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.workflow.docket import (
    Docket,
    keep_ruling,
    keep_suspicion,
    open_docket,
    recipe_at_hand,
)
from ireebench_async.workflow.expectations import note_expected_failures
from ireebench_async.workflow.news import News
from ireebench_async.workflow.remembering import with_history
from ireebench_async.workflow.reruns import Pair, Reruns
from ireebench_async.workflow.suspects import Answer, Inquiry, Questions
from ireebench_async.workflow.sweeper import Sweeper

T = TypeVar("T")
_Key = tuple[str, str, str]  # a device, a case and a metric


class _Pending(NamedTuple):
    inquiry: Inquiry
    questions: Questions
    older: Recipe | None = None  # None before its first question, and after its last

    def advance(self, answer: Answer | None = None) -> "_Pending":
        try:
            older = next(self.questions) if answer is None else self.questions.send(answer)
        except StopIteration:
            older = None
        return self._replace(older=older)


def _next_pairs(pending: list[_Pending]) -> dict[tuple[str, str], Pair]:
    """By device and case. A sweep holds each case once, so another older build waits its turn."""
    pairs: dict[tuple[str, str], Pair] = {}
    for inquiry, _, older in pending:
        assert older
        result = inquiry.result
        pair = pairs.get((result.device, result.case), Pair(result, older))
        if pair.older == older:
            metrics = (*pair.metrics, inquiry.metric.name)
            pairs[result.device, result.case] = pair._replace(metrics=metrics)
    return pairs


def _earlier_lines(folder: Path) -> dict[_Key, Suspect]:
    """What a night that is resumed had found. Its other lines come from the history."""
    with suppress(UsageError):
        if verdict := read_verdict(folder):
            return {line.key: line for line in verdict.lines if line.outcome != "known"}
    return {}


class Judge:
    def __init__(self, folder: RunFolder, history: Path, sweeper: Sweeper) -> None:
        self._folder = folder
        self._request = folder.request
        self._history_path = history
        self._reruns = Reruns(folder, sweeper)
        self._report = Reporter(folder.emit)
        self._docket = Docket()
        self._lines = _earlier_lines(folder.path)
        self.verdict = NightlyVerdict(is_whole=False)

    async def _with_history(self, action: Callable[[History], T]) -> T:
        return await with_history(self._history_path, self._report.warn, action)

    async def run(self, *, trace: bool) -> None:
        await self._with_history(self._open)
        pending = [_Pending(each, each.questions()).advance() for each in self._docket.inquiries]
        while True:
            news = await self._with_history(partial(self._keep, pending))
            pending = [each for each in pending if each.older]
            if not pending:
                break
            answers = await self._rerun(list(_next_pairs(pending).values()))
            for position, each in enumerate(pending):
                if each.inquiry.key in answers:
                    pending[position] = each.advance(answers[each.inquiry.key])
        self._report_failures()
        self.verdict.is_whole = True
        await self._explain(news, trace=trace)

    async def _rerun(self, pairs: list[Pair]) -> dict[_Key, Answer]:
        self._report.note("info", f"checking {plural(len(pairs), 'case')} against an earlier build")
        return {
            (pair.tonight.device, pair.tonight.case, metric): answer
            for pair, answers in zip(pairs, await self._reruns.compare(pairs), strict=True)
            for metric, answer in answers.items()
        }

    def _open(self, history: History) -> None:
        results = self._folder.state.results
        note_expected_failures(history.expected_failures(), results, self.verdict)
        docket = self._docket = open_docket(history, self._request, results)
        with history.writing():
            for point in docket.first_points:
                history.let_stand(point)
        warnings = self.verdict.warnings
        if docket.first_timers:  # a history that is lost each night would otherwise pass for ever
            count = plural(len(docket.first_timers), "result")
            warnings.append(f"{count} had nothing earlier in the history to be compared with")
        for change, cases in Counter(docket.new_conditions.values()).items():
            warnings.append(f"{plural(cases, 'case')} began a new series: {change}")
        if docket.superseded:
            count = plural(len(docket.superseded), "result")
            warnings.append(f"{count} went unjudged, because a later night has been judged")

    def _keep(self, pending: list[_Pending], history: History) -> News:
        with history.writing():
            for inquiry, _, older in pending:
                if older:
                    keep_suspicion(history, inquiry)
                    continue
                keep_ruling(history, inquiry)
                self._lines.pop(inquiry.key, None)
                if inquiry.ruling.suspect:
                    self._lines[inquiry.key] = inquiry.ruling.suspect
        news = News(self._request, self._folder.state, history.alerts.all())
        self._compose(news)
        self.verdict.alerts = group_alerts(history, news.confirmed)
        self.save()
        return news

    def _compose(self, news: News) -> None:
        lines = dict(self._lines)
        by_alert = {line.alert: line for line in lines.values()}
        suspects = [news.confirmed_line(alert, by_alert.get(alert.id)) for alert in news.confirmed]
        suspects += map(news.known_line, news.known)
        improvements = []
        for alert in news.fixed:
            result = news.result_for(alert)
            key = (result.device if result else alert.device, alert.case, alert.metric)
            improvement = None
            if key in lines and lines[key].outcome in ("improved", "unconfirmed", "fixed"):
                improvement = lines.pop(key)
            improvements.append(news.fixed_line(alert, improvement))
        for line in lines.values():
            if line.outcome in ("improved", "unconfirmed"):
                improvements.append(line)
            elif line.outcome not in ("confirmed", "fixed"):
                suspects.append(line)
        self.verdict.suspects = sorted(by_case(suspects), key=lambda line: -line.against_history)
        self.verdict.improvements = sorted(
            by_case(improvements), key=lambda line: line.against_history
        )

    def save(self) -> None:
        write_atomically(self._folder.path / VERDICT, to_json(self.verdict, indent=True))

    def _report_failures(self) -> None:
        failed = [inquiry for inquiry in self._docket.inquiries if inquiry.ruling.failure]
        if not failed:
            return
        details = [
            f"{each.result.case} on {each.result.device} looks "
            f"{in_words('slower', each.metric.name)}, and {each.ruling.failure}"
            for each in failed
        ]
        details.append("It is tried again each night, until `ireebench history accept` ends that")
        summary = f"{plural(len(failed), 'suspect')} could not be checked"
        self._report.problem(summary, "\n".join(details), resumable=True)

    async def _explain(self, news: News, *, trace: bool) -> None:
        lines = {line.alert: line for line in self.verdict.confirmed}
        # A sweep holds each case once, so of two alerts on one case the later is explained.
        unexplained = {
            news.identity(alert): alert
            for alert in news.confirmed
            if alert.metric == LATENCY
            and not (lines[alert.id].dispatches or lines[alert.id].capture)
        }

        def pairs_for(history: History) -> dict[Alert, Pair]:
            pairs = {}
            for alert in unexplained.values():
                tonight = news.result_for(alert)
                older = recipe_at_hand(history, alert.baseline)
                if older and tonight and tonight.status == "ok":
                    pairs[alert] = Pair(tonight, older)
            return pairs

        pairs = await self._with_history(pairs_for) if unexplained else {}
        if not pairs:
            return
        explanations = await self._reruns.explain(list(pairs.values()), trace=trace)
        for alert, explanation in zip(pairs, explanations, strict=True):
            line = lines[alert.id]
            line.dispatches, line.trace, line.timeline = explanation

    @property
    def findings(self) -> Findings:
        verdict = self.verdict
        docket = self._docket
        failed = sum(bool(inquiry.ruling.failure) for inquiry in docket.inquiries)
        doubts = Counter(f"still {_worse(line)}" for line in verdict.with_outcome("known"))
        doubts["undecided"] = max(len(verdict.with_outcome("inconclusive")) - failed, 0)
        doubts.update(
            f"{_worse(line)} with the same bytes" for line in verdict.with_outcome("environment")
        )
        doubts["not compared"] = len(docket.first_timers | docket.superseded)
        good_news = Counter(fixed=len(verdict.with_outcome("fixed")))
        improved = verdict.with_outcome("improved")
        good_news["faster"] = sum(line.metric == LATENCY for line in improved)
        good_news["better in other ways"] = len(
            {line.key[:2] for line in improved if line.metric != LATENCY}
        )
        return Findings(
            worse=verdict.worse,
            worse_cases=len({(line.device, line.case) for line in verdict.confirmed}),
            is_clear=verdict.is_whole and not doubts.total(),
            remarks=tuple(f"{count:,} {words}" for words, count in (doubts + good_news).items()),
            expected_failures=verdict.expected_failures,
        )


def _worse(line: Suspect) -> str:
    return in_words("slower", line.metric)
