"""A run's status and headline, from what was asked for and what was done. Pure.

Nothing else decides them. The journal keeps the conclusion, and the terminal, the reports, the
webhook and the queue repeat it.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ireebench_async.core.brief import Brief
from ireebench_async.core.cause import Cause
from ireebench_async.core.events import Conclusion
from ireebench_async.core.result import LATENCY, Comparison
from ireebench_async.core.status import Status
from ireebench_async.core.text import listed, plural
from ireebench_async.device.selection import matches
from ireebench_async.metrics.table import STUDIES, title_of
from ireebench_async.record.request import Request
from ireebench_async.record.state import RunState
from ireebench_async.suite.only import unmatched
from ireebench_async.suite.reach import unplaced_models

ALL_CLEAR = "No confirmed slowdown"
ALL_INCONCLUSIVE = "every measured pair is inconclusive"
_MOST_NAMES = 3
# These go by another tool's statuses, or measure in folders inside their own.
_MAY_MEASURE_NOTHING = ("legacy", "bisect", "compare")


@dataclass(frozen=True)
class Findings:
    """What a workflow made of its measurements."""

    worse: Sequence[str] = ()  # the metric of each change for the worse that is confirmed, and new
    worse_cases: int = 0  # that those changes are in, if each can be in several
    is_clear: bool = False  # all was judged, and nothing is slower
    remarks: tuple[str, ...] = ()  # for the headline. They fail nothing
    expected_failures: Collection[tuple[str, str]] = ()  # by device and case


class _Shortfall(NamedTuple):
    """Something that was asked for and not done."""

    summary: str
    detail: str = ""  # empty where the results themselves say more


def is_all_inconclusive(comparisons: Sequence[Comparison]) -> bool:
    """Of those that were measured."""
    verdicts = {each.verdict for each in comparisons if each.ratio and not each.has_same_bytes}
    return verdicts == {"inconclusive"}


def pair_findings(state: RunState) -> Findings:
    comparisons = state.comparisons
    worse = [each.metric for each in comparisons if each.verdict == "slower"]
    open_pairs = {
        (each.device, each.case)
        for each in comparisons
        if each.verdict == "inconclusive" and each.ratio
    }
    if is_all_inconclusive(comparisons):
        return Findings(remarks=(ALL_INCONCLUSIVE,))
    if open_pairs:
        return Findings(worse, remarks=(f"{plural(len(open_pairs), 'pair')} inconclusive",))
    return Findings(worse, is_clear=bool(comparisons))


def _worse_in_words(metrics: Sequence[str]) -> Iterator[str]:
    counts = Counter(metrics)
    if slowdowns := counts.pop(LATENCY, 0):
        yield plural(slowdowns, "confirmed slowdown")
    if counts:
        titles = listed([title_of(metric) for metric in counts])
        yield f"{plural(counts.total(), 'confirmed regression')} in {titles}"


def _is_left_for_later(result: Brief) -> bool:
    """The user's own --budget or --skip-busy kept it from running."""
    return result.status == "skipped" and result.cause in (Cause.BUDGET, Cause.BUSY)


def _failures(state: RunState, findings: Findings) -> Iterator[_Shortfall]:
    failed = {(result.device, result.case) for result in state.briefs if result.status == "failed"}
    failed -= set(findings.expected_failures)
    over = {(each.device, each.case) for each in state.briefs if each.cause == Cause.GOLDEN}
    passing = {(it.device, it.case) for it in state.briefs if it.cause == Cause.UNEXPECTED_PASS}
    missing = len(failed - over - passing) + len(state.never_run)
    if failed & passing:
        yield _Shortfall(f"{plural(len(failed & passing), 'expected failure')} passed")
    if missing:
        yield _Shortfall(f"{plural(missing, 'case')} missing")
    if failed & over:
        yield _Shortfall(f"{plural(len(failed & over), 'case')} missed a limit")
    if state.failed_devices:
        yield _Shortfall(f"{plural(len(state.failed_devices), 'device')} failed")
    unjudged = [each for each in state.comparisons if not each.ratio]
    if unjudged:
        details = (
            f"The {title_of(each.metric)} cannot be compared on {each.device}: {each.error}"
            for each in unjudged
        )
        yield _Shortfall(
            f"{plural(len(unjudged), 'verdict')} missing", "\n".join(dict.fromkeys(details))
        )
    untraced = sum(bool(result.trace_error) for result in state.briefs)
    if untraced:
        yield _Shortfall(f"{plural(untraced, 'trace')} missing")
    if undrawn := sum(bool(result.timeline_error) for result in state.briefs):
        yield _Shortfall(f"{plural(undrawn, 'timeline')} missing")


def _may_measure_nothing(request: Request, results: Collection[Brief]) -> bool:
    if request.command in _MAY_MEASURE_NOTHING:
        return True
    if not results:  # there may be more shards than groups of cases
        return request.settings.shard is not None
    # To leave busy devices alone is what --skip-busy asks for, but that makes no night.
    causes = {result.cause for result in results if result.status == "skipped"}
    return Cause.BUSY in causes and Cause.BUDGET not in causes and request.command != "nightly"


def models_run_nowhere(request: Request, cases: Sequence[tuple[str, str | None]]) -> dict[str, str]:
    """Why, by name. Each case is its model's name, and the reason if it does not apply."""
    if request.only is not None:
        return {}
    reasons: dict[str, str] = {}
    for suite in request.suites:
        reasons |= unplaced_models(suite, request.devices)
    if not request.settings.shard:  # another shard may run what this one skips
        attempted = {model for model, skip in cases if not skip}
        for model, skip in cases:
            if model not in attempted:
                reasons.setdefault(model, f"every case of it is skipped: {skip}")
    models = [entry.model for suite in request.suites for entry in suite.entries]
    # IREE's suites hold tests for many kinds of machine.
    required = {model.name for model in models if not model.optional and not model.test}
    required -= set(request.left_out)
    return {name: why for name, why in reasons.items() if name in required}


def unmatched_patterns(request: Request, cases: Sequence[tuple[str, str]]) -> list[str]:
    """Of `--only`, among keys with their models. A part of a run need not match each."""
    if request.settings.shard or request.only is not None or not request.suites:
        return []
    return unmatched(request.suite.only, cases)


def _why_unfit(result: Brief) -> str | None:
    return result.error if result.cause == Cause.UNSUPPORTED else None


def _unmatched_trace_patterns(request: Request, results: Collection[Brief]) -> list[str]:
    if request.settings.shard or request.only is not None or not request.suites:
        return []
    patterns = request.settings.trace
    names = {name for result in results if patterns for name in (result.case, result.model)}
    return [pattern for pattern in patterns if not any(matches(name, pattern) for name in names)]


def _omissions(request: Request, state: RunState) -> Iterator[_Shortfall]:
    """What no failed result speaks for."""
    results = state.briefs
    as_it_should_be = (Cause.SAME_BYTES, Cause.EXPECTED)
    is_empty = not any(each.status == "ok" or each.cause in as_it_should_be for each in results)
    if request.settings.fail_inconclusive and is_all_inconclusive(state.comparisons):
        yield _Shortfall(ALL_INCONCLUSIVE, "Raise --case-budget or --margin, or pin the clocks")
    if is_empty and not _may_measure_nothing(request, results):
        yield _Shortfall("nothing was measured")
    nowhere = models_run_nowhere(request, [(each.model, _why_unfit(each)) for each in results])
    if nowhere:
        who = listed(list(nowhere)) if len(nowhere) <= _MOST_NAMES else f"{len(nowhere):,} models"
        details = (f"{name} ran nowhere: {why}" for name, why in nowhere.items())
        advice = "Set `optional = true` on a model that may do so"
        yield _Shortfall(f"{who} ran nowhere", "\n".join([*details, advice]))
    for pattern in unmatched_patterns(request, [(each.case, each.model) for each in results]):
        yield _Shortfall("--only matches no case", f"--only {pattern} matches no case")
    if not is_empty:
        for pattern in _unmatched_trace_patterns(request, results):
            yield _Shortfall("nothing to trace", f"--trace-only {pattern} matches no case")


def _unmeasured(results: Collection[Brief]) -> list[str]:
    """Remarks on studies without their main number. Like a skip, that fails nothing."""
    counts = Counter(name for result in results for name in result.absent)
    main_metrics = (study.metrics[0] for study in STUDIES.values())
    return [
        f"no {metric.title} for {plural(counts[metric.name], 'case')}"
        for metric in main_metrics
        if counts[metric.name]
    ]


def _done_in_words(results: Collection[Brief]) -> str:
    timed = sum(bool(result.latency_ns) for result in results)
    untimed = sum(result.is_untimed for result in results)
    if not untimed:
        return f"{plural(timed, 'case')} measured"
    if not timed:
        return f"{plural(untimed, 'test')} passed"
    return f"{plural(timed, 'case')} measured, and {plural(untimed, 'other test')} passed"


def _headline(parts: list[str]) -> str:
    text = "; ".join(dict.fromkeys(parts))
    # A model's name keeps its spelling, wherever it comes.
    if text.startswith(("nothing ", "every ")):
        return text[0].upper() + text[1:]
    return text


def conclude(
    request: Request | None,
    state: RunState,
    findings: Findings | None = None,
    interrupted: int | None = None,
) -> Conclusion:
    """`interrupted` is the signal's status. Only a folder that lost its run.json has no request."""
    findings = findings or pair_findings(state)
    shortfalls = list(_failures(state, findings))
    if request and not interrupted:
        shortfalls += _omissions(request, state)
    shortfalls += [_Shortfall(problem.summary, problem.detail) for problem in state.problems]
    postponed = sum(map(_is_left_for_later, state.briefs))
    unmeasured = _unmeasured(state.briefs)

    parts = []
    if interrupted:
        parts.append("Interrupted")
    parts += _worse_in_words(findings.worse)
    if findings.worse_cases > len(findings.worse):
        parts[-1] += f", in {plural(findings.worse_cases, 'case')}"
    parts += [shortfall.summary for shortfall in shortfalls]
    if not parts and findings.is_clear and not postponed and not unmeasured:
        parts.append(ALL_CLEAR)
    elif not parts:
        parts.append(_done_in_words(state.briefs))
    if postponed:
        parts.append(f"{plural(postponed, 'case')} not run")
    parts += [*unmeasured, *findings.remarks]

    status = Status.FAILED if shortfalls else Status.OK
    if findings.worse:
        status = Status.SLOWER
    details = tuple(line for shortfall in shortfalls for line in shortfall.detail.splitlines())
    return Conclusion(int(interrupted or status), _headline(parts), details)
