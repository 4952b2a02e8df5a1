"""The claim: the winner, the default and the peers, launched afresh and in turns on each bench."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ireebench_async.analysis import paired
from ireebench_async.core.events import CaseFinished, Compared
from ireebench_async.core.result import Comparison, Ratio, Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.tuning import Candidate, Peer, Tuned
from ireebench_async.record.describe import circumstances
from ireebench_async.tuning.sites import Bench, Site
from ireebench_async.workflow.tune.context import Tuning
from ireebench_async.workflow.tune.track import Heat, Track

_ITSELF = Ratio(1.0, 1.0, 1.0)


def _compare(a: Result, b: Result, settings: Settings) -> Comparison | None:
    """A throttled launch takes its partner out too."""
    if a.status != "ok" or b.status != "ok":
        return None
    turns = zip(a.launches, b.launches, strict=False)
    pairs = [(x.latency_ns, y.latency_ns) for x, y in turns if not x.throttled and not y.throttled]
    if not pairs:
        return None
    verdict, ratio = paired.judge(
        [before for before, _ in pairs],
        [after for _, after in pairs],
        margin=settings.margin,
        comparisons=settings.comparisons,
        sequential=False,
    )
    return Comparison(
        device=b.device,
        verdict=verdict,
        ratio=ratio,
        case=b.case,
        baseline=a.case,
        pairs=len(pairs),
    )


def _median(result: Result) -> float | None:
    return result.latency_ns.median if result.latency_ns else None


@dataclass(frozen=True)
class Showing:
    """How the claim went on one bench. Without a winner, `tuned` is `default`."""

    bench: Bench
    default: Result
    tuned: Result
    peers: Sequence[Result]
    settings: Settings

    @property
    def comparison(self) -> Comparison | None:
        if self.tuned is self.default:
            return None
        return _compare(self.default, self.tuned, self.settings)

    @property
    def failure(self) -> Result | None:
        return next((each for each in (self.default, self.tuned) if each.status != "ok"), None)

    def _peer(self, result: Result) -> Peer:
        comparison = _compare(result, self.tuned, self.settings)
        return Peer(
            runtime=result.runtime,
            driver=result.driver,
            threads=result.threads,
            latency_ns=_median(result),
            ratio=comparison.ratio if comparison else None,
            verified=result.verified,
            check=result.check,
            error=result.error,
        )

    def fill(self, answer: Tuned) -> Tuned:
        if self.failure:
            return replace(answer, status="failed", verified=None, error=self.failure.error)
        answer = replace(
            answer,
            status="default",
            verified=self.tuned.verified,
            check=self.tuned.check,
            output_error=self.tuned.output_error,
            ratio=_ITSELF,
            remarks=tuple(dict.fromkeys(circumstances(self.default) + circumstances(self.tuned))),
            default_ns=_median(self.default),
            tuned_ns=_median(self.tuned),
            peers=tuple(map(self._peer, self.peers)),
            notes=(*answer.notes, *self.tuned.notes),
        )
        if self.tuned is self.default:
            return answer
        comparison = self.comparison
        if not comparison:
            return replace(
                answer, status="failed", ratio=None, error="no pair was left unthrottled"
            )
        return replace(
            answer,
            status="faster",
            ratio=comparison.ratio,
            verdict=comparison.verdict,
            pairs=comparison.pairs,
        )

    def record(self, tuning: Tuning) -> None:
        """In the run's own folder, for `report`, `export` and `replay`."""
        results = {each.case: each for each in (self.default, self.tuned, *self.peers)}
        for result in results.values():
            tuning.folder.emit(CaseFinished(result, device=result.device))
        if comparison := self.comparison:
            tuning.folder.emit(Compared(comparison, device=comparison.device))


def is_borne_out(showings: Sequence[Showing]) -> bool:
    """Twins keep one build, so it must be faster on one of them and slower on none."""
    verdicts = {each.comparison.verdict for each in showings if each.comparison}
    return "faster" in verdicts and "slower" not in verdicts


async def show(site: Site, track: Track, winner: Candidate, settings: Settings) -> list[Showing]:
    """On each bench that still works, if there is one."""
    heats = []
    for bench in track.benches:
        cases = {case.key: case for case in (bench.default, site.case_for(bench, winner))}
        heats.append(Heat(bench, [*cases.values(), *site.peer_cases(bench)]))
    settings = replace(settings, comparisons=len(heats))
    folder, endings = await track.run("sweeps/claim", heats, settings)
    showings = []
    own_count = 2 if winner else 1
    for ended in endings:
        if not ended.is_void:
            results = [_seen_from_the_run(result, folder) for result in ended.results]
            own = results[:own_count]
            showings.append(Showing(ended.bench, own[0], own[-1], results[own_count:], settings))
    return showings


def _seen_from_the_run(result: Result, folder: str) -> Result:
    return replace(result, **{field: f"{folder}/{path}" for field, path in result.files.items()})
