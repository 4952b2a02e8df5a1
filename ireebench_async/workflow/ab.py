"""Two suites against each other, in interleaved pairs of launches."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.core.cause import Cause
from ireebench_async.core.key import without_side
from ireebench_async.core.result import LATENCY, Comparison, Result
from ireebench_async.record.request import Request
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.record.state import RunState
from ireebench_async.suite.plans import PairPlan
from ireebench_async.suite.suite import Suite, most_cases
from ireebench_async.workflow.conduct import FrontEnd, Outcome, conduct


@dataclass(frozen=True)
class Compared:
    outcome: Outcome
    comparisons: list[Comparison]


def pair_request(request: Request, a: Suite, b: Suite) -> Request:
    """All verdicts of the run share one false alarm rate."""
    slots = {device.slot for device in request.devices}
    settings = replace(request.settings, comparisons=most_cases(request.suite) * len(slots))
    return replace(request, suite=b, plan=PairPlan(a, b, settings.shard), settings=settings)


def _broken_pairs(state: RunState) -> list[Result]:
    """One result for each pair that could not be measured, which says why."""
    judged = {
        (comparison.device, key)
        for comparison in state.comparisons
        for key in (comparison.case, comparison.baseline)
    }
    results_on = Counter(result.device for result in state.results)
    broken: dict[tuple[str, str], Result] = {}
    for result in state.results:
        only_its_partner_failed = result.cause == Cause.STOPPED
        if result.status == "ok" or only_its_partner_failed:
            continue
        if (result.device, result.case) in judged:
            continue
        # Two models of different names are still one pair, if they are all that the device has.
        pair = without_side(result.case) if results_on[result.device] > 2 else ""
        broken.setdefault((result.device, pair), result)
    return list(broken.values())


def all_comparisons(folder: RunFolder) -> list[Comparison]:
    """The verdicts, and an inconclusive one for each pair that could not be measured."""
    state = folder.state
    metrics = folder.request.settings.metrics or (LATENCY,)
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
        for result in _broken_pairs(state)
        for metric in metrics
    ]
    return state.comparisons + unmeasured


async def ab(request: Request, out: Path | None, front_end: FrontEnd) -> Compared:
    """For a request from `pair_request`."""
    folder = RunFolder.create(out, request)
    outcome = await conduct(folder, front_end, front_end.sweeper)
    return Compared(outcome, all_comparisons(folder))
