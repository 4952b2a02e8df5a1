"""Two runs against each other, and paired reruns of what seems to have changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.difference import CaseChange, Change, Contrast, Differences
from ireebench_async.core.errors import UsageError
from ireebench_async.core.events import Reporter
from ireebench_async.core.result import Ratio, Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.status import Status
from ireebench_async.core.text import plural
from ireebench_async.metrics.table import margin_of, title_of
from ireebench_async.record import contrast
from ireebench_async.record.conclusion import Findings
from ireebench_async.record.contrast import Match
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct
from ireebench_async.workflow.reaching import measuring_as, stored_request
from ireebench_async.workflow.reruns import Pair, Reruns
from ireebench_async.workflow.sides import RunSide

_PARTLY_PAIRED = "Rows that are not marked as paired are weaker evidence, from the two runs alone"
_SAME = Ratio(1.0, 1.0, 1.0)


@dataclass
class _Line:
    pair: Match
    row: CaseChange
    differences: Differences


class Comparing:
    def __init__(self, a: RunSide, b: RunSide, settings: Settings) -> None:
        """Raises `UsageError` if they have nothing in common."""
        self._a = a
        self._b = b
        self._settings = settings
        self._judged = contrast.judged_in(settings)
        sides = (a.measured, b.measured)
        pairs = contrast.match(*sides)
        if not any(pair.a and pair.b for pair in pairs):
            raise UsageError(f"no case on any device is in both {a.title} and {b.title}.")
        self._lines = [_Line(pair, *contrast.case_change(pair, sides, settings)) for pair in pairs]
        self._notes = list(filter(None, [a.warning, b.warning]))
        self._was_confirmed = False
        self.outcome: Outcome | None = None  # of the reruns

    @property
    def contrast(self) -> Contrast:
        rows = [(line.row, line.differences) for line in self._lines]
        notes = list(self._notes)
        changes = (row.metrics.get(name) for row, _ in rows for name in self._judged)
        if any(change and change.evidence == "unpaired" for change in changes):
            notes.append(_PARTLY_PAIRED if self._was_confirmed else contrast.UNPAIRED)
        for name in self._unknown_metrics:
            notes.append(f"The {title_of(name)} is not known of both sides in any case")
        titles = (self._a.title, self._b.title)
        return contrast.summed_up(titles, rows, self._settings, notes)

    @property
    def _unknown_metrics(self) -> list[str]:
        """The first is left out, since a row that lacks it says so itself."""
        known = {name for line in self._lines for name in line.row.metrics}
        return [name for name in self._judged[1:] if name not in known]

    @property
    def _confirmed_worse(self) -> list[str]:
        changes = (each for line in self._lines for each in line.row.metrics.items())
        return [
            name
            for name, change in changes
            if name in self._judged and change.verdict == "slower" and change.evidence != "unpaired"
        ]

    @property
    def status(self) -> int:
        if self.outcome and self.outcome.interrupted:
            return self.outcome.status
        if self._confirmed_worse:
            return Status.SLOWER
        rows = [line.row for line in self._lines]
        has_new_failure = any(row.verdict == "failed" and not row.failed_before for row in rows)
        has_no_answer = not any(row.ratio for row in rows) or bool(self._unknown_metrics)
        if has_new_failure or has_no_answer or (self.outcome and self.outcome.status):
            return Status.FAILED
        return Status.OK

    # Confirming

    def _suspect_metrics(self, row: CaseChange) -> tuple[str, ...]:
        def is_suspect(name: str, change: Change) -> bool:
            if not change.ratio or change.evidence == "exact":
                return False
            size = max(change.ratio.estimate, 1 / change.ratio.estimate)
            return size > 1 + margin_of(name, self._settings)

        known = (name for name in self._judged if name in row.metrics)
        return tuple(name for name in known if is_suspect(name, row.metrics[name]))

    def _settle(self, line: _Line, metric: str, change: Change) -> None:
        line.row = contrast.with_pairing(line.row, metric, change)
        if line.row.verdict not in ("failed", "fixed"):  # a case that missed a limit has numbers
            line.row = contrast.with_verdict(line.row, self._judged[0])

    def _pairs_to_rerun(self) -> tuple[list[tuple[_Line, Pair]], list[str]]:
        """And why the other suspects cannot be."""
        pairs = []
        obstacles = []
        for line in self._lines:
            a, b = line.pair
            metrics = self._suspect_metrics(line.row)
            if not a or not b or not metrics:
                continue
            if line.row.has_same_bytes and a.slot == b.slot:  # the device or the day was different
                for metric in metrics:
                    self._settle(line, metric, Change("same", _SAME, evidence="exact"))
            elif obstacle := _obstacle(a, b):
                obstacles.append(f"{b.case} on {b.device} cannot be rerun: {obstacle}")
            elif a.recipe:
                pairs.append((line, Pair(b, a.recipe, metrics)))
        return pairs, obstacles

    async def confirm(
        self, devices_file: Path | None, out: Path | None, front_end: FrontEnd
    ) -> None:
        pairs, obstacles = self._pairs_to_rerun()
        self._was_confirmed = True
        if not pairs and not obstacles:
            return
        names = {pair.tonight.device for _, pair in pairs}
        settings = measuring_as(self._b.folders, self._settings)
        request = stored_request("compare", self._b.folders, names, devices_file, settings)

        async def work(folder: RunFolder) -> Findings:
            reruns = Reruns(folder, front_end.sweeper, self._settings.case_budget)
            problems = obstacles + await self._rerun(pairs, reruns)
            if problems:
                summary = f"{plural(len(problems), 'suspect')} could not be checked"
                Reporter(folder.emit).problem(summary, "\n".join(problems))
            return Findings(self._confirmed_worse, is_clear=True)

        folder = RunFolder.create(out, request)
        self.outcome = await conduct(folder, front_end.without_history(), work)
        self._notes += self.outcome.conclusion.details

    async def _rerun(self, pairs: Sequence[tuple[_Line, Pair]], reruns: Reruns) -> list[str]:
        """Returns what went wrong."""
        if not pairs:
            return []
        problems = []
        all_answers = await reruns.compare([pair for _, pair in pairs])
        for (line, pair), answers in zip(pairs, all_answers, strict=True):
            for metric, answer in answers.items():
                if answer.ratio:
                    self._settle(
                        line, metric, Change(answer.verdict, answer.ratio, evidence="paired")
                    )
                else:
                    place = f"{pair.tonight.case} on {pair.tonight.device}"
                    problems.append(f"The rerun of {place} failed: {answer.error}")
        changed = [each for each in pairs if each[0].row.verdict in ("slower", "faster")]
        if changed and self._settings.dispatches:
            plain = [pair._replace(metrics=()) for _, pair in changed]
            for (line, _), explanation in zip(
                changed, await reruns.explain(plain, trace=False), strict=True
            ):
                line.row = replace(line.row, dispatches=explanation.dispatches)
        return problems


def _obstacle(a: Result, b: Result) -> str | None:
    if a.slot != b.slot:
        return "the two ran on different devices"
    cache = Cache()
    for result in (a, b):
        if not result.recipe or not cache.has_all(result.recipe.digests):
            return "its files are no longer in the cache"
    return None
