"""A run of pairs as a contrast. Pure."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ireebench_async.core.cause import Cause
from ireebench_async.core.difference import CaseChange, Change, Contrast, Differences
from ireebench_async.core.key import without_side
from ireebench_async.core.result import Comparison, Result
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.table import METRICS
from ireebench_async.record import contrast
from ireebench_async.record.differences import RUNTIME, some_names
from ireebench_async.record.history_runs import Measured
from ireebench_async.record.request import Request
from ireebench_async.record.state import RunState
from ireebench_async.suite.plans import PairPlan

Row = tuple[CaseChange, Differences]


def broken_pairs(state: RunState) -> list[Result]:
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


def _paired_change(comparison: Comparison) -> Change:
    is_exact = comparison.has_same_bytes or not comparison.pairs
    return Change(comparison.verdict, comparison.ratio, evidence="exact" if is_exact else "paired")


def _row(
    pair: contrast.Match, comparisons: Sequence[Comparison], every: Measured, settings: Settings
) -> Row:
    row, found = contrast.case_change(pair, (every, every), settings)
    for comparison in comparisons:
        if comparison.metric in METRICS:
            row = contrast.with_pairing(row, comparison.metric, _paired_change(comparison))
    first = comparisons[0]
    # A model against itself has the same bytes too, and is measured.
    row = replace(row, verdict=first.verdict, ratio=first.ratio, error=first.error)
    return replace(row, has_same_bytes=first.has_same_bytes), found


def _rows(state: RunState, settings: Settings) -> Iterator[Row]:
    results = {(result.device, result.case): result for result in state.results}
    every = contrast.measured_of(state.results)
    by_pair: dict[tuple[str, str, str], list[Comparison]] = {}
    for each in state.comparisons:
        by_pair.setdefault((each.device, each.baseline, each.case), []).append(each)
    for (device, a, b), comparisons in by_pair.items():
        if (device, a) in results and (device, b) in results:
            pair = contrast.Match(results[device, a], results[device, b])
            yield _row(pair, comparisons, every, settings)
    for result in broken_pairs(state):
        if result.status == "failed":
            case = without_side(result.case)
            error = f"side {result.case[-1]}: {result.error}"
            row = CaseChange(device=result.device, case=case, verdict="failed", error=error)
            yield row, Differences()


def _notes(request: Request, state: RunState, rows: Sequence[Row]) -> Iterator[str]:
    same = {row.device for row, found in rows if RUNTIME in found.unchanged}
    same -= {row.device for row, _ in rows if any(it.what == RUNTIME for it in row.differences)}
    plan = request.plan
    has_two_builds = isinstance(plan, PairPlan) and (
        plan.a.iree_build != plan.b.iree_build or plan.a.tools != plan.b.tools
    )
    if same and has_two_builds:
        yield (
            f"Both sides ran on the same runtime on {some_names(same, 'device')}, so a "
            "change in the runtime is not measured there. See --a-tools and --b-tools"
        )
    skipped = Counter(each.error for each in broken_pairs(state) if each.status == "skipped")
    for why, count in skipped.items():
        yield f"{count:,} not compared: {why}"


def contrast_of_pairs(request: Request, state: RunState) -> Contrast:
    rows = list(_rows(state, request.settings))
    titles = request.plan.titles if isinstance(request.plan, PairPlan) else ("A", "B")
    notes = list(_notes(request, state, rows))
    return replace(contrast.summed_up(titles, rows, request.settings, notes), is_paired=True)
