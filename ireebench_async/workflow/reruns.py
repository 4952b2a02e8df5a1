"""Running older builds again beside tonight's, in folders inside the night's."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ireebench_async.analysis.dispatches import growth
from ireebench_async.core.case import Group, Recipe
from ireebench_async.core.difference import Growth
from ireebench_async.core.key import Side
from ireebench_async.core.result import Identity, Result
from ireebench_async.core.settings import Settings
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.suite.plans import StoredPlan, stored_case
from ireebench_async.workflow.conduct import SideSweep, side_sweep
from ireebench_async.workflow.suspects import Answer
from ireebench_async.workflow.sweeper import Sweeper


class Pair(NamedTuple):
    tonight: Result  # side B
    older: Recipe  # side A
    metrics: tuple[str, ...] = ()  # that it is judged by


class Explanation(NamedTuple):
    dispatches: tuple[Growth, ...]
    trace: str | None
    timeline: str | None


def _why_no_ratio(sides: Sequence[Result | None], failed_devices: dict[str, str]) -> str:
    ended = [result for result in sides if result and result.error]
    # The partner of a failed case is skipped, and has less to say.
    errors = [result.error for result in sorted(ended, key=lambda each: each.status != "failed")]
    return next(filter(None, [*errors, *failed_devices.values()]), "it measured no pair")


class Reruns:
    def __init__(
        self, folder: RunFolder, sweeper: Sweeper, pair_budget: float | None = None
    ) -> None:
        self._folder = folder
        self._sweeper = sweeper
        self._slots = {device.name: device.slot for device in folder.request.devices}
        self._settings = replace(
            folder.request.settings,
            shard=None,
            capture_tarball=None,
            trace=(),
            dispatches=False,
            timeline=False,
            case_budget=pair_budget,
            metrics=(),
        )

    def _identity(self, device: str, key: str) -> Identity:
        """By slot, because on the queue a twin may do the rerun."""
        return self._slots[device], key

    async def _sweep(
        self, name: str, pairs: Sequence[Pair], settings: Settings, *, paired: bool
    ) -> SideSweep:
        groups: dict[str, list[Group]] = {}
        for tonight, older, metrics in pairs:
            assert tonight.recipe
            a = replace(stored_case(tonight, older, Side.A), metrics=metrics)
            b = replace(stored_case(tonight, tonight.recipe, Side.B), metrics=metrics)
            groups.setdefault(tonight.device, []).append(Group((a, b), paired))
        plan = StoredPlan(groups)
        whole = self._folder.request
        request = replace(
            whole,
            command="ab",
            plan=plan,
            settings=settings,
            devices=plan.devices_among(whole.devices),
            night=None,
        )
        rerun = await side_sweep(self._folder, name, request, self._sweeper)
        # On the queue, it may have been a twin that the request does not name.
        self._slots |= {brief.device: brief.slot for brief in rerun.state.briefs}
        return rerun

    def _sides(self, rerun: SideSweep, pairs: Sequence[Pair]) -> list[list[Result | None]]:
        """A's result and B's, for each pair."""
        results = {self._identity(each.device, each.case): each for each in rerun.state.results}
        return [
            [results.get(self._identity(tonight.device, side.tag(tonight.case))) for side in Side]
            for tonight, *_ in pairs
        ]

    async def compare(self, pairs: Sequence[Pair]) -> list[dict[str, Answer]]:
        """For each pair, by metric."""
        count = sum(len(pair.metrics) for pair in pairs)
        settings = replace(self._settings, launches=None, comparisons=count)
        rerun = await self._sweep("confirm", pairs, settings, paired=True)
        state = rerun.state
        answers: defaultdict[Identity, dict[str, Answer]] = defaultdict(dict)
        for each in state.comparisons:
            answer = Answer(each.verdict, each.ratio, each.error or "")
            answers[self._identity(each.device, each.case)][each.metric] = answer
        by_pair = []
        for (tonight, _, metrics), sides in zip(pairs, self._sides(rerun, pairs), strict=True):
            failure = Answer(error=_why_no_ratio(sides, state.failed_devices))
            own = answers[self._identity(tonight.device, Side.B.tag(tonight.case))]
            by_pair.append(dict.fromkeys(metrics, failure) | own)
        return by_pair

    async def explain(self, pairs: Sequence[Pair], *, trace: bool) -> list[Explanation]:
        traced = (Side.B.tag("*"),) if trace else ()
        settings = replace(
            self._settings, launches=1, dispatches=True, trace=traced, timeline_if_untraced=True
        )
        rerun = await self._sweep("explain", pairs, settings, paired=False)
        explanations = []
        for before, after in self._sides(rerun, pairs):
            files = after.files if after else {}
            paths = {field: f"{rerun.name}/{path}" for field, path in files.items()}
            rows = growth(before.dispatches, after.dispatches) if before and after else ()
            explanations.append(Explanation(rows, paths.get("trace"), paths.get("timeline")))
        return explanations
