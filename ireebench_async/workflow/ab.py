"""Two suites against each other, in interleaved pairs of launches."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.core.difference import Contrast
from ireebench_async.core.result import Comparison
from ireebench_async.record.contrast import judged_in
from ireebench_async.record.pairs import broken_pairs, contrast_of_pairs
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.suite.plans import PairPlan
from ireebench_async.suite.suite import Suite, most_cases
from ireebench_async.views.night import write_reports
from ireebench_async.views.report import report_of
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct, new_folder


@dataclass(frozen=True)
class Compared:
    outcome: Outcome
    comparisons: list[Comparison]

    @property
    def contrast(self) -> Contrast:
        folder = self.outcome.folder
        return contrast_of_pairs(folder.request, folder.state)


def pair_request(
    request: Request, a: Suite, b: Suite, titles: tuple[str, str] = ("A", "B")
) -> Request:
    """All verdicts of the run share one false alarm rate."""
    slots = {device.slot for device in request.devices}
    verdicts = most_cases(request.suite) * len(slots) * len(judged_in(request.settings))
    settings = replace(request.settings, comparisons=verdicts)
    return replace(request, suite=b, plan=PairPlan(a, b, settings.shard, titles), settings=settings)


def all_comparisons(folder: RunFolder) -> list[Comparison]:
    """The verdicts, and an inconclusive one for each pair that could not be measured."""
    state = folder.state
    metrics = judged_in(folder.request.settings)
    unmeasured = [
        Comparison(
            device=result.device,
            verdict="inconclusive",
            ratio=None,
            case=result.case,
            baseline="",
            metric=metric,
            error=result.error,
        )
        for result in broken_pairs(state)
        for metric in metrics
    ]
    return state.comparisons + unmeasured


async def ab(request: Request, out: Path | None, front_end: FrontEnd) -> Compared:
    """For a request from `pair_request`."""
    return await _compare(new_folder(out, request, front_end), front_end)


async def resume_ab(path: Path, front_end: FrontEnd) -> Compared:
    return await _compare(RunFolder.resume(path), front_end)


async def _compare(folder: RunFolder, front_end: FrontEnd) -> Compared:
    outcome = await conduct(folder, front_end, front_end.sweeper)
    report = report_of(
        folder.path, folder.request, folder.state, NightlyVerdict(), outcome.conclusion
    )
    with suppress(OSError):  # the journal has it all, and `report` writes them again
        await anyio.to_thread.run_sync(write_reports, report)
    return Compared(outcome, all_comparisons(folder))
