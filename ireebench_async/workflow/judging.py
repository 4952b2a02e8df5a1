"""After a night's sweep: the history nominates suspects, and a paired rerun decides."""

from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.case import Group, Recipe
from ireebench_async.core.events import Reporter
from ireebench_async.core.key import Side
from ireebench_async.core.result import Identity, Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import plural
from ireebench_async.metrics.table import metric_named
from ireebench_async.record.history import History, Point, open_history
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import RunState
from ireebench_async.record.trends import is_selected
from ireebench_async.record.verdict import VERDICT, Growth, NightlyVerdict
from ireebench_async.suite.plans import StoredPlan, stored_case
from ireebench_async.support.files import to_json, write_atomically
from ireebench_async.workflow.conduct import side_sweep
from ireebench_async.workflow.suspects import Nominee, nominate
from ireebench_async.workflow.sweeper import Sweeper


def growth(before: Result | None, after: Result | None) -> tuple[Growth, ...]:
    """Each dispatch in both builds, the one that grew most first."""
    if not (before and before.dispatches and after and after.dispatches):
        return ()
    old = {dispatch.name: dispatch.time_ns for dispatch in before.dispatches}
    new = {dispatch.name: dispatch.time_ns for dispatch in after.dispatches}
    rows = [Growth(name, old.get(name, 0), new.get(name, 0)) for name in new | old]
    return tuple(sorted(rows, key=lambda row: row.before_ns - row.after_ns))


class Judge:
    def __init__(self, folder: RunFolder, history: Path, sweeper: Sweeper) -> None:
        self._folder = folder
        self._request = folder.request
        self._history_path = history
        self._sweeper = sweeper
        self._metric = metric_named(folder.request.settings.metric)
        self._slots = {device.name: device.slot for device in folder.request.devices}
        self.verdict = NightlyVerdict()

    async def run(self, *, trace: bool) -> None:
        nominees = await anyio.to_thread.run_sync(self._consult_history)
        self.verdict.suspects = [nominee.suspect for nominee in nominees]
        doubted = [nominee for nominee in nominees if nominee.baseline]
        if doubted:
            await self._confirm(doubted)
        self._save()
        if guilty := [nominee for nominee in doubted if nominee.suspect.outcome == "confirmed"]:
            await self._explain(guilty, trace=trace)
            self._save()

    def _save(self) -> None:
        write_atomically(self._folder.path / VERDICT, to_json(self.verdict, indent=True))

    def _consult_history(self) -> list[Nominee]:
        """The worst first."""
        with open_history(self._history_path) as history:
            self._note_expected_failures(history)
            nominees = self._nominate(history)
        return sorted(nominees, key=lambda nominee: -nominee.suspect.against_history)

    def _note_expected_failures(self, history: History) -> None:
        verdict = self.verdict
        for rule in history.expected_failures():
            named = [
                result
                for result in self._folder.state.results
                if is_selected(result.device, [rule.device])
                and is_selected(result.case, [rule.case])
            ]
            for result in named:
                # A lost device is not the failure that was expected.
                if result.status == "failed" and not result.retryable:
                    verdict.expected_failures.append((result.device, result.case))
            label = f"'{rule.case}' on '{rule.device}'"
            if not named:
                verdict.warnings.append(f"the expected failure {label} matches no case")
            elif all(result.status == "ok" for result in named):
                verdict.warnings.append(f"{label} is expected to fail, and passes")

    def _earlier_points(self, history: History, result: Result) -> list[Point]:
        series = history.series_of(result, self._metric.name)
        if not series:
            return []
        points = history.points(series.id)
        return [point for point in points if series.accepted <= point.time < self._request.created]

    def _nominate(self, history: History) -> list[Nominee]:
        cache = Cache()

        def find_recipe(fingerprint: str | None) -> Recipe | None:
            recipe = history.recipe(fingerprint)
            if recipe and all(cache.blob(digest).exists() for digest in recipe.digests):
                return recipe
            return None

        nominees = []
        first_timers = 0
        for result in self._folder.state.results:
            if self._metric.name not in result.intervals:
                continue
            points = self._earlier_points(history, result)
            if not points:
                first_timers += 1
            elif nominee := nominate(
                result, points, self._metric, self._request.settings.margin, find_recipe
            ):
                nominees.append(nominee)
        if first_timers:  # a history that is lost each night would otherwise pass for ever
            self.verdict.warnings.append(
                f"{plural(first_timers, 'result')} had nothing earlier in the history "
                "to be compared with"
            )
        return nominees

    def _rerun_settings(self) -> Settings:
        return replace(
            self._request.settings,
            shard=None,
            capture_tarball=None,
            trace=(),
            dispatches=False,
            case_budget=None,
        )

    async def _rerun(
        self, name: str, nominees: list[Nominee], settings: Settings, *, paired: bool
    ) -> RunState:
        """Each one's last good build as side A, and tonight's as side B."""
        groups: dict[str, list[Group]] = {}
        for nominee in nominees:
            result = nominee.result
            assert nominee.baseline
            assert result.recipe
            last_good = stored_case(result, nominee.baseline, Side.A)
            tonight = stored_case(result, result.recipe, Side.B)
            groups.setdefault(result.device, []).append(Group((last_good, tonight), paired))
        plan = StoredPlan(groups)
        request = replace(
            self._request,
            command="ab",
            plan=plan,
            settings=settings,
            devices=plan.devices_among(self._request.devices),
        )
        return await side_sweep(self._folder, name, request, self._sweeper)

    def _identity(self, device: str, key: str) -> Identity:
        """By slot, because on the queue a twin may do the rerun."""
        return self._slots[device], key

    def _sides(self, rerun: RunState) -> dict[Identity, Result]:
        return {self._identity(result.device, result.case): result for result in rerun.results}

    async def _confirm(self, doubted: list[Nominee]) -> None:
        announcement = f"checking {plural(len(doubted), 'suspect')} against the last good build"
        Reporter(self._folder.emit).note("info", announcement)
        settings = replace(self._rerun_settings(), launches=None, comparisons=len(doubted))
        rerun = await self._rerun("confirm", doubted, settings, paired=True)
        sides = self._sides(rerun)
        comparisons = {
            self._identity(comparison.device, comparison.case): comparison
            for comparison in rerun.comparisons
        }
        for suspect in (nominee.suspect for nominee in doubted):
            identities = [self._identity(suspect.device, side.tag(suspect.case)) for side in Side]
            if comparison := comparisons.get(identities[-1]):
                suspect.ratio = comparison.ratio
                if comparison.verdict == "slower":
                    suspect.outcome = "confirmed"
                elif comparison.verdict != "inconclusive":
                    suspect.outcome = "cleared"
            for result in filter(None, map(sides.get, identities)):
                if result.status == "failed":
                    suspect.note = result.error

    async def _explain(self, guilty: list[Nominee], *, trace: bool) -> None:
        settings = replace(
            self._rerun_settings(),
            launches=1,
            dispatches=True,
            trace=(Side.B.tag("*"),) if trace else (),
        )
        sides = self._sides(await self._rerun("explain", guilty, settings, paired=False))
        for suspect in (nominee.suspect for nominee in guilty):
            before = sides.get(self._identity(suspect.device, Side.A.tag(suspect.case)))
            after = sides.get(self._identity(suspect.device, Side.B.tag(suspect.case)))
            suspect.dispatches = growth(before, after)
            if after and after.trace:
                suspect.trace = f"explain/{after.trace}"
