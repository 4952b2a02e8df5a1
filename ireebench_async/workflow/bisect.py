"""Finding the first slow build, by one A/B sweep for each step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ireebench_async.analysis.bisection import Finding, Step, find_first_slow
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import DeviceError
from ireebench_async.core.events import Reporter, RunStarted
from ireebench_async.metrics.table import margin_of, metric_named, only_metric
from ireebench_async.record.conclusion import Findings
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import RunState
from ireebench_async.workflow.builds import BrokenBuild, Builds
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct, lasting_side_sweep
from ireebench_async.workflow.sweeper import Sweeper, open_workshop


@dataclass(frozen=True)
class Bisected:
    outcome: Outcome
    first_slow: list[str]  # one build, or the range that could not be split
    ratio: float | None  # of the newest to the oldest, if it is slower
    skipped: list[str]
    problem: str | None


def step_from(state: RunState) -> Step:
    """What one A/B sweep says. A build is slower if it is so in any case on any device."""
    comparisons = state.comparisons
    if state.failed_devices and not comparisons:
        raise DeviceError("; ".join(f"{name}: {why}" for name, why in state.failed_devices.items()))
    slowdowns = [
        metric_named(comparison.metric).cost(comparison.ratio.estimate)
        for comparison in comparisons
        if comparison.verdict == "slower" and comparison.ratio
    ]
    if slowdowns:
        return Step("slower", max(slowdowns))
    has_failed = any(result.status == "failed" for result in state.briefs)
    if has_failed or not any(comparison.ratio for comparison in comparisons):
        return Step("broken")
    is_cut_short = any(result.cause == Cause.BUDGET for result in state.briefs)
    if is_cut_short or any(comparison.verdict == "inconclusive" for comparison in comparisons):
        return Step("inconclusive")
    return Step("not slower")


class _Search:
    def __init__(self, folder: RunFolder, builds: Builds[Any], sweeper: Sweeper) -> None:
        self._folder = folder
        self._builds = builds
        self._sweeper = sweeper
        self._report = Reporter(folder.emit)
        self._workshop = open_workshop(folder.request.settings, folder.emit)
        self._built: dict[int, object] = {}
        self._metric = only_metric(folder.request.settings)
        self._steps = 0
        self.finding = Finding()

    async def run(self, folder: RunFolder) -> Findings:
        margin = margin_of(self._metric, folder.request.settings)
        self.finding = await find_first_slow(len(self._builds.names), self._compare, margin)
        if self.finding.problem:
            self._report.problem("no answer", self.finding.problem)
        worse = [self._metric] if self.finding.first_slow else []
        return Findings(worse, is_clear=True)

    async def _build(self, position: int) -> object:
        """Built once. None for a build that is broken."""
        if position not in self._built:
            try:
                built = await self._builds.build(position, self._workshop, self._folder.path)
            except BrokenBuild as error:
                self._report.note("warning", str(error))
                built = None
            self._built[position] = built
        return self._built[position]

    async def _compare(self, earlier: int, later: int, margin: float) -> Step:
        a = await self._build(earlier)
        b = await self._build(later)
        if not a or not b:
            return Step("broken")
        self._steps += 1
        names = self._builds.names
        self._report.note("info", f"step {self._steps}: {names[later]} against {names[earlier]}")
        whole = self._folder.request
        settings = replace(
            whole.settings,
            metrics=(self._metric,),
            margins={self._metric: margin},
            capture_tarball=None,
        )
        request = self._builds.pair(replace(whole, settings=settings, bisect=None), a, b)
        sweep = await lasting_side_sweep(self._folder, f"step{self._steps}", request, self._sweeper)
        return step_from(sweep.state)


async def bisect(
    request: Request, builds: Builds[Any], out: Path | None, front_end: FrontEnd
) -> Bisected:
    return await _search(RunFolder.create(out, request), builds, front_end)


async def resume_bisect(path: Path, builds: Builds[Any], front_end: FrontEnd) -> Bisected:
    """The search starts over, and each step keeps the pairs that it had measured."""
    folder = RunFolder.resume(path)
    folder.record(RunStarted(folder.request.id, (), resumed=True))
    return await _search(folder, builds, front_end)


async def _search(folder: RunFolder, builds: Builds[Any], front_end: FrontEnd) -> Bisected:
    search = _Search(folder, builds, front_end.sweeper)
    # Its own folder holds no result, so there is nothing for the history.
    outcome = await conduct(folder, front_end.without_history(), search.run)
    finding = search.finding
    return Bisected(
        outcome,
        first_slow=[builds.names[position] for position in sorted(finding.first_slow)],
        ratio=finding.ratio,
        skipped=[builds.names[position] for position in sorted(finding.skipped)],
        problem=finding.problem,
    )
