"""Ways of running one model on one device, ranked, in words that every form shares."""

from collections.abc import Iterable
from typing import NamedTuple

from ireebench_async.core.key import CaseKey
from ireebench_async.core.result import Result
from ireebench_async.record.describe import remarks
from ireebench_async.views.advice import beside_other_runtimes
from ireebench_async.views.ranking import FEWEST_TO_WIN, Ranking, is_sure, rankings


class Entrant(NamedTuple):
    result: Result
    name: str
    versus_best: str
    share: float  # of the slowest one's latency, for a bar
    notes: str


class Contest(NamedTuple):
    title: str
    entrants: list[Entrant]
    verdict: str
    has_several_files: bool


def place_of(result: Result) -> str:
    """Its cores, or which GPU it had, which only the end of its key tells."""
    key = CaseKey.parse(result.case)
    if result.gpu:
        return key.place if key else result.case.rpartition("/")[2]
    return result.cores


def _name(result: Result, has_several_files: bool) -> str:
    if has_several_files:
        return result.case
    return result.case.removeprefix(f"{result.model}/")


def _verdict(ranking: Ranking, has_several_files: bool) -> str:
    verdict = _verdict_on_latency(ranking, has_several_files)
    precisions = {each.llm.precision for each in ranking.results if each.llm and each.latency_ns}
    if len(precisions) > 1:
        return f"{verdict} (by decode, across precisions: {'; '.join(sorted(precisions))})"
    if precisions:
        return f"{verdict} (by decode)"
    return verdict


def _verdict_on_latency(ranking: Ranking, has_several_files: bool) -> str:
    names = [_name(leader, has_several_files) for leader in ranking.leaders]
    if len(names) == 1:
        return f"winner: {names[0]}"
    if not all(map(is_sure, ranking.leaders)):
        return f"tie: naming a winner takes at least {FEWEST_TO_WIN} launches of each"
    return f"tie, within the noise: {', '.join(names)}"


def _notes(result: Result, ranking: Ranking, unoptimised: set[str]) -> str:
    notes = [ranking.standing(result)]
    if result.latency_ns:
        notes += remarks(result)
    if result.case in unoptimised:
        notes.append("unoptimised")
    return ", ".join(filter(None, notes))


def contest_of(slot: str, model: str, ranking: Ranking) -> Contest:
    has_several_files = len({result.model for result in ranking.results}) > 1
    timed = [result for result in ranking.results if result.latency_ns]
    slowest = ranking.ratio(timed[-1]) or 1
    unoptimised = {result.case for result in beside_other_runtimes(ranking.results)}
    entrants = []
    runtimes = {result.runtime for result in timed}
    for result in ranking.results:
        # Each runtime skips the file that it cannot read. One row says that it ran neither.
        if has_several_files and result.status == "skipped" and result.runtime in runtimes:
            continue
        runtimes.add(result.runtime)
        ratio = ranking.ratio(result) or 0
        versus_best = f"{ratio:.2f}x" if ratio else ""
        notes = _notes(result, ranking, unoptimised)
        entrants.append(
            Entrant(result, _name(result, has_several_files), versus_best, ratio / slowest, notes)
        )
    return Contest(
        f"{model} on {slot}", entrants, _verdict(ranking, has_several_files), has_several_files
    )


def contests(results: Iterable[Result]) -> list[Contest]:
    ranked = rankings(results).items()
    return [contest_of(*key, ranking) for key, ranking in ranked if ranking.is_contest]
