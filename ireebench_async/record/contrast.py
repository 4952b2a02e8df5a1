"""B against A, from two sets of results or from the pairs of one run. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from ireebench_async.analysis import unpaired
from ireebench_async.analysis.dispatches import growth
from ireebench_async.analysis.paired import verdict_on
from ireebench_async.core.difference import CaseChange, CaseVerdict, Change, Contrast, Differences
from ireebench_async.core.key import CaseKey, without_side
from ireebench_async.core.provenance import COUNTS
from ireebench_async.core.result import LATENCY, Identity, Ratio, Result
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.base import Metric
from ireebench_async.metrics.table import METRICS, STUDY_OF, margin_of, sample_count
from ireebench_async.record.differences import Place, differences, merged
from ireebench_async.record.history_lines import Outline
from ireebench_async.record.history_runs import Measured

UNPAIRED = (
    "These runs were not paired, so they are weaker evidence than `ab`: the intervals do not hold "
    "what drifted between them. --confirm reruns the suspects in pairs"
)
T = TypeVar("T")
_ORDER = ("failed", "slower", "inconclusive", "faster", "fixed", "new", "gone", "same")
_AS_MEASURED = Ratio(1.0, 1.0, 1.0)


class Match(NamedTuple):
    a: Result | None
    b: Result | None


def measured_of(results: Iterable[Result]) -> Measured:
    measured = Measured()
    for result in results:
        measured.results[result.identity] = result
        for metric in result.intervals:
            measured.samples[result.identity, metric] = sample_count(result, metric)
    return measured


# Which result goes with which


@lru_cache(maxsize=1 << 14)  # each device has the same ones
def _without_variant(case: str) -> str:
    key = CaseKey.parse(case)
    if not key:
        return case
    return str(replace(key, variant=""))


def _unique(results: Iterable[Identity]) -> dict[Identity, Identity]:
    """Their identities, by what is left without the variant, where that is only one's."""
    by_rest: dict[Identity, list[Identity]] = {}
    for slot, case in results:
        by_rest.setdefault((slot, _without_variant(case)), []).append((slot, case))
    return {rest: own[0] for rest, own in by_rest.items() if len(own) == 1}


def partners(
    before: dict[Identity, T], after: Mapping[Identity, T]
) -> list[tuple[T | None, T | None]]:
    """By device and case. If each has one device, or one variant of a case, those may differ.

    It takes those that have a partner out of `before`.
    """
    a_slots, b_slots = ({slot for slot, _ in side} for side in (before, after))
    if len(a_slots) == len(b_slots) == 1:
        (slot,) = b_slots
        before = {(slot, case): result for (_, case), result in before.items()}
    others = {}
    if not before.keys() >= after.keys():
        in_a = _unique(before)
        others = {own: in_a[rest] for rest, own in _unique(after).items() if rest in in_a}
    pairs: list[tuple[T | None, T | None]] = [
        (before.pop(others.get(key, key), None), each) for key, each in after.items()
    ]
    return pairs + [(each, None) for each in before.values()]


def match(a: Measured, b: Measured) -> list[Match]:
    before, after = (
        {identity: each for identity, each in side.results.items() if each.status != "skipped"}
        for side in (a, b)
    )
    return [Match(*pair) for pair in partners(before, after)]


# One case


def _is_measured_alike(a: Result, b: Result, metric: str) -> bool:
    """As by the same counter, or for as long."""
    study = STUDY_OF.get(metric)
    if not study or study.name not in a.studies.keys() & b.studies.keys():
        return True
    return a.studies[study.name].conditions == b.studies[study.name].conditions


def _unpaired_changes(
    a: Result, b: Result, sides: tuple[Measured, Measured], settings: Settings
) -> dict[str, Change]:
    changes = {}
    before = a.intervals
    after = b.intervals
    for name, metric in METRICS.items():
        if name not in before or name not in after or not _is_measured_alike(a, b, name):
            continue
        a_samples = sides[0].samples.get((a.identity, name))
        b_samples = sides[1].samples.get((b.identity, name))
        ratio = unpaired.ratio_of(before[name], after[name], a_samples, b_samples)
        margin = margin_of(name, settings)
        changes[name] = _change(metric, margin, before[name].median, after[name].median, ratio)
    return changes


def _change(metric: Metric, margin: float, a: float, b: float, ratio: Ratio) -> Change:
    verdict = verdict_on(ratio, max(margin, metric.least_change / a), metric.better)
    return Change(verdict, ratio, a, b, "exact" if metric.is_exact else "unpaired")


def _state(a: Result | Outline | None, b: Result | Outline | None) -> CaseVerdict | None:
    """None if both have numbers."""
    if not b:
        return "gone"
    if b.status == "failed":
        return "failed"
    if not a:
        return "new"
    if a.status == "failed":
        return "fixed"
    return None


def case_change(
    pair: Match, sides: tuple[Measured, Measured], settings: Settings
) -> tuple[CaseChange, Differences]:
    a, b = pair
    either = b or a
    assert either
    state = _state(a, b)
    row = CaseChange(
        device=either.device,
        case=without_side(either.case),
        verdict=state or "inconclusive",
        error=b.error if b and state == "failed" else None,
        failed_before=bool(a and a.status == "failed"),
    )
    if not a or not b:
        return row, Differences()
    found = differences(a, b)
    row = replace(
        row,
        metrics=_unpaired_changes(a, b, sides, settings),
        has_same_bytes=bool(a.fingerprint) and a.fingerprint == b.fingerprint,
        dispatches=growth(a.dispatches, b.dispatches),
        differences=found.changed,
    )
    if a.compile_seconds and b.compile_seconds:
        row = replace(row, compile_seconds=(a.compile_seconds, b.compile_seconds))
    if not state:
        row = with_verdict(row, _deciding_metric(b, settings))
    return row, found


def outlined_change(a: Outline | None, b: Outline | None, metric: Metric) -> CaseChange:
    """As `case_change`, for one metric with its usual margin, and with nothing of what differs."""
    either = b or a
    assert either
    verdict = _state(a, b)
    change = None
    if a and b and a.median and b.median and a.own_conditions == b.own_conditions:
        ratio = unpaired.ratio_of(a, b, a.samples, b.samples)
        change = _change(metric, metric.margin, a.median, b.median, ratio)
    return CaseChange(
        device=either.device,
        case=either.case,
        verdict=verdict or (change.verdict if change else "inconclusive"),
        ratio=change.ratio if change and not verdict else None,
        metrics={metric.name: change} if change else {},
        failed_before=bool(a and a.status == "failed"),
    )


def judged_in(settings: Settings) -> tuple[str, ...]:
    return settings.metrics or (LATENCY,)


def _deciding_metric(result: Result, settings: Settings) -> str:
    """A test that is not timed has only its build to go by."""
    metric = judged_in(settings)[0]
    if result.is_untimed and metric not in COUNTS:
        return next((name for name in reversed(COUNTS) if name in result.metrics), metric)
    return metric


def with_verdict(row: CaseChange, metric: str) -> CaseChange:
    if metric not in row.metrics:
        why = f"its {METRICS[metric].title} is not known of both, or was not measured alike"
        return replace(row, verdict="inconclusive", ratio=None, error=row.error or why)
    change = row.metrics[metric]
    return replace(row, verdict=change.verdict, ratio=change.ratio)


def with_pairing(row: CaseChange, metric: str, paired: Change) -> CaseChange:
    """The paired verdict, beside the values that were known."""
    known = row.metrics.get(metric)
    if known:
        paired = replace(paired, a=known.a, b=known.b)
    return replace(row, metrics=row.metrics | {metric: paired})


# All cases


def _worst_first(row: CaseChange, judged: Sequence[str]) -> tuple[object, ...]:
    rank = _ORDER.index(row.verdict)
    for name in judged:
        if name in row.metrics:
            rank = min(rank, _ORDER.index(row.metrics[name].verdict))
    cost = METRICS[judged[0]].cost(row.ratio.estimate) if row.ratio else math.inf
    is_compared = row.verdict != "same" or not row.has_same_bytes
    return rank, not is_compared, -cost, row.case, row.device


def _geomeans(rows: Sequence[CaseChange]) -> dict[str, Ratio]:
    """A case with the same bytes on both sides counts as 1, in what others have measured."""
    geomeans = {}
    known = {name for row in rows for name in row.metrics}
    for name in filter(known.__contains__, METRICS):
        changes = (row.metrics[name] for row in rows if name in row.metrics)
        ratios = [change.ratio for change in changes if change.ratio]
        unmeasured = sum(
            row.has_same_bytes and row.verdict == "same" and name not in row.metrics for row in rows
        )
        if ratios:
            geomeans[name] = unpaired.geometric_mean(ratios + [_AS_MEASURED] * unmeasured)
    return geomeans


def summed_up(
    titles: tuple[str, str],
    rows: Sequence[tuple[CaseChange, Differences | None]],
    settings: Settings,
    notes: Sequence[str] = (),
) -> Contrast:
    judged = judged_in(settings)
    cases = sorted((row for row, _ in rows), key=lambda row: _worst_first(row, judged))
    known = [(row, found) for row, found in rows if found and found != Differences()]
    together = merged([(Place.of(row.device, row.case), found) for row, found in known])
    geomeans = _geomeans(cases)
    return Contrast(
        a=titles[0],
        b=titles[1],
        judged=judged,
        cases=tuple(cases),
        geomean=geomeans[judged[0]].estimate if judged[0] in geomeans else None,
        geomeans=geomeans,
        differences=together.changed,
        unchanged=together.unchanged,
        notes=tuple(notes),
    )
