"""B against A, from two sets of results or from the pairs of one run. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ireebench_async.analysis import unpaired
from ireebench_async.analysis.dispatches import growth
from ireebench_async.analysis.paired import verdict_on
from ireebench_async.core.difference import CaseChange, CaseVerdict, Change, Contrast, Differences
from ireebench_async.core.key import CaseKey, without_side
from ireebench_async.core.result import LATENCY, Identity, Ratio, Result
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.table import METRICS, STUDY_OF, margin_of, sample_count
from ireebench_async.record.differences import Place, differences, merged
from ireebench_async.record.history_runs import Measured

UNPAIRED = (
    "These runs were not paired, so they are weaker evidence than `ab`: the intervals do not hold "
    "what drifted between them. --confirm reruns the suspects in pairs"
)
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


def _without_variant(identity: Identity) -> Identity:
    slot, case = identity
    key = CaseKey.parse(case)
    return slot, str(replace(key, variant="")) if key else case


def _unique(results: Mapping[Identity, Result]) -> dict[Identity, Identity]:
    """Their identities, by what is left without the variant, where that is only one's."""
    by_rest: dict[Identity, list[Identity]] = {}
    for identity in results:
        by_rest.setdefault(_without_variant(identity), []).append(identity)
    return {rest: own[0] for rest, own in by_rest.items() if len(own) == 1}


def match(a: Measured, b: Measured) -> list[Match]:
    """By device and case. If each has one device, or one variant of a case, those may differ."""
    before, after = (
        {identity: each for identity, each in side.results.items() if each.status != "skipped"}
        for side in (a, b)
    )
    a_slots, b_slots = ({slot for slot, _ in side} for side in (before, after))
    if len(a_slots) == len(b_slots) == 1:
        (slot,) = b_slots
        before = {(slot, case): result for (_, case), result in before.items()}
    partners = {identity: identity for identity in after if identity in before}
    in_a = _unique(before)
    for rest, identity in _unique(after).items():
        if rest in in_a:
            partners[identity] = in_a[rest]
    matches = [Match(before.pop(partners.get(key, key), None), each) for key, each in after.items()]
    return matches + [Match(each, None) for each in before.values()]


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
        margin = max(margin_of(name, settings), metric.least_change / before[name].median)
        changes[name] = Change(
            verdict_on(ratio, margin, metric.better),
            ratio,
            before[name].median,
            after[name].median,
            "exact" if metric.is_exact else "unpaired",
        )
    return changes


def _state(a: Result | None, b: Result | None) -> CaseVerdict | None:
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
        row = with_verdict(row, judged_in(settings)[0])
    return row, found


def judged_in(settings: Settings) -> tuple[str, ...]:
    return settings.metrics or (LATENCY,)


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
    verdicts = [row.verdict, *(row.metrics[name].verdict for name in judged if name in row.metrics)]
    cost = METRICS[judged[0]].cost(row.ratio.estimate) if row.ratio else math.inf
    is_compared = row.verdict != "same" or not row.has_same_bytes
    return min(map(_ORDER.index, verdicts)), not is_compared, -cost, row.case, row.device


def _geomeans(rows: Sequence[CaseChange]) -> dict[str, Ratio]:
    """A case with the same bytes on both sides counts as 1, in what others have measured."""
    geomeans = {}
    for name in METRICS:
        changes = (row.metrics[name] for row in rows if name in row.metrics)
        ratios = [change.ratio for change in changes if change.ratio]
        unmeasured = sum(
            row.has_same_bytes and row.verdict == "same" and name not in row.metrics for row in rows
        )
        if ratios:
            geomeans[name] = unpaired.geometric_mean(ratios + [_AS_MEASURED] * unmeasured)
    return geomeans


def _place(row: CaseChange) -> Place:
    return Place.of(row.device, row.case)


def summed_up(
    titles: tuple[str, str],
    rows: Sequence[tuple[CaseChange, Differences]],
    settings: Settings,
    notes: Sequence[str] = (),
) -> Contrast:
    judged = judged_in(settings)
    cases = sorted((row for row, _ in rows), key=lambda row: _worst_first(row, judged))
    together = merged([(_place(row), found) for row, found in rows if found != Differences()])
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
