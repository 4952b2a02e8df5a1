"""Racing built candidates against the best so far, shared out among a site's benches."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from statistics import median

from msgspec.structs import replace

from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.errors import CaseError
from ireebench_async.core.result import Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.tuning import DEFAULT, Candidate, Trial
from ireebench_async.tuning import pace
from ireebench_async.tuning.search import Search
from ireebench_async.tuning.sites import Bench, Site
from ireebench_async.workflow.tune.building import Entrant, as_loss
from ireebench_async.workflow.tune.context import Tuning
from ireebench_async.workflow.tune.track import Ended, Heat, Track, failure_of

_MOST_LOST_DEVICES = 2  # a candidate that was on so many as they went down is not given a third


def _latencies(result: Result) -> list[float]:
    return [launch.latency_ns for launch in result.launches if not launch.throttled]


def _timed(entrant: Entrant, result: Result) -> Trial:
    """By the fastest launch, since what disturbs a launch only ever slows it."""
    return entrant.trial(
        latency_ns=min(_latencies(result)),
        launch_seconds=median(launch.seconds for launch in result.launches),
        verified=result.verified,
        check=result.check,
        output_error=result.output_error,
    )


def _for_a_race(settings: Settings, launches: int, latency_ns: float | None) -> Settings:
    return replace(
        settings,
        race=True,
        launches=launches,
        repetitions=settings.repetitions or pace.repetitions_for(latency_ns),
        trace=(),
        dispatches=False,
        timeline=False,
    )


async def time_default(tuning: Tuning, track: Track, default: Entrant) -> Trial:
    """Once, to see that it is right and how long a launch takes. Raises `CaseError`."""
    settings = _for_a_race(tuning.request.settings, 1, None)
    while True:
        bench = track.free_benches[0]
        _, (ended,) = await track.run("sweeps/race", [Heat(bench, [bench.default])], settings)
        if not ended.is_void:
            break
    (result,) = ended.results
    if result.status != "ok":
        raise CaseError(failure_of(result).cause, result.error or "")
    trial = _timed(default, result)
    # Later launches time it this many times more.
    more = 0 if tuning.request.settings.repetitions else pace.repetitions_for(trial.latency_ns) - 1
    each_seconds = max(trial.latency_ns / 1e9, settings.min_time)
    return replace(trial, launch_seconds=trial.launch_seconds + more * each_seconds)


class Races:
    def __init__(
        self,
        tuning: Tuning,
        site: Site,
        track: Track,
        search: Search,
        learn: Callable[[Trial], None],
    ) -> None:
        self._tuning = tuning
        self._site = site
        self._track = track
        self._search = search
        self._learn = learn
        self._numbers = itertools.count(len(search.trials))
        self._lost_devices: Counter[Candidate] = Counter()

    async def run(self, entrants: Sequence[Entrant], compile_seconds: float) -> None:
        """Until something has been learnt of each."""
        while True:
            for entrant in entrants:
                self._learn_if_known(entrant)
            entrants = [each for each in entrants if each.candidate not in self._search.trials]
            if not entrants:
                return
            distinct = {each.fingerprint: each for each in reversed(entrants)}
            await self._race(
                [each for each in entrants if each in distinct.values()], compile_seconds
            )

    def _learn_if_known(self, entrant: Entrant) -> None:
        trials = self._search.trials
        alike = (each for each in trials.values() if each.fingerprint == entrant.fingerprint)
        known = next(alike, None)
        if known and entrant.candidate not in trials:
            self._learn(
                replace(
                    known,
                    candidate=entrant.candidate,
                    outcome="same",
                    against=known.candidate,
                    ratio=1.0,
                    noise=0.0,
                    compile_command=entrant.compile_command,
                )
            )

    def _heat(self, bench: Bench, holder: Trial, entrants: Sequence[Entrant]) -> Heat:
        cases = [self._site.case_for(bench, holder.candidate, "best")]
        for entrant in entrants:
            cases.append(self._site.case_for(bench, entrant.candidate, f"try{next(self._numbers)}"))
        return Heat(bench, cases)

    async def _race(self, entrants: Sequence[Entrant], compile_seconds: float) -> None:
        """Each bench has the best too, so that twins need not be equally fast."""
        holder = self._search.trials[self._search.best]
        benches = self._track.free_benches[: len(entrants)]
        shares = [entrants[start :: len(benches)] for start in range(len(benches))]
        heats = [self._heat(bench, holder, own) for bench, own in zip(benches, shares, strict=True)]
        launches = pace.race_launches(holder.launch_seconds, len(shares[0]) + 1, compile_seconds)
        settings = _for_a_race(self._tuning.request.settings, launches, holder.latency_ns)
        deadline = pace.launch_deadline(self._search.trials[DEFAULT])
        settings = replace(settings, timeout=min(settings.timeout, deadline))
        _, endings = await self._track.run("sweeps/race", heats, settings)
        for ended, own in zip(endings, shares, strict=True):
            self._judge(ended, holder, own, settings.timeout)

    def _lose(self, trial: Trial, bench: Bench, failure: Failure, timeout: float) -> None:
        flags = []
        if failure.cause == Cause.TIMEOUT:
            flags = [f"--timeout={timeout:g}"]
            why = f"it hangs, or is far slower than the default: a launch took over {timeout:.0f} s"
            failure = replace(failure, message=why)
        self._learn(as_loss(self._tuning, self._site, bench, trial, failure, *flags))

    def _judge(
        self, ended: Ended, holder: Trial, entrants: Sequence[Entrant], timeout: float
    ) -> None:
        to_beat, *results = ended.results
        for entrant, result in zip(entrants, results, strict=True):
            self._lost_devices[entrant.candidate] += ended.is_void
            is_suspect = self._lost_devices[entrant.candidate] >= _MOST_LOST_DEVICES
            if result.status != "ok" and (is_suspect or not ended.is_void):
                lost = entrant.trial(against=holder.candidate)
                self._lose(lost, ended.bench, failure_of(result), timeout)
            elif result.status == to_beat.status == "ok":
                self._learn(_against(holder, to_beat, _timed(entrant, result), result))
        if to_beat.status == "ok" or ended.is_void:
            return
        failure = failure_of(to_beat)
        if not holder.candidate or failure.cause.is_retryable:
            raise CaseError(failure.cause, failure.message)
        self._lose(holder, ended.bench, failure, timeout)


def _against(holder: Trial, to_beat: Result, trial: Trial, result: Result) -> Trial:
    return replace(
        trial,
        against=holder.candidate,
        ratio=trial.latency_ns / min(_latencies(to_beat)),
        noise=max(pace.noise_of(_latencies(each)) for each in (to_beat, result)),
    )
