"""One search, from building the default to the claim."""

import dataclasses
import time

import anyio
from msgspec.structs import replace

from ireebench_async.core import events
from ireebench_async.core.case import digest_of
from ireebench_async.core.cause import Failure, controller_failure
from ireebench_async.core.errors import CaseError, DeviceError
from ireebench_async.core.secrets import without_secrets
from ireebench_async.core.text import listed
from ireebench_async.core.tuning import DEFAULT, Candidate, Stage, Trial, Tuned
from ireebench_async.support.tasks import gather, task_group
from ireebench_async.sweep.results import unmeasured
from ireebench_async.tuning import pace
from ireebench_async.tuning.answers import answer_for, rejection
from ireebench_async.tuning.menu import menu_for
from ireebench_async.tuning.search import Menu, Search
from ireebench_async.tuning.sites import Bench, Site
from ireebench_async.workflow.tune import building, claiming
from ireebench_async.workflow.tune.building import Entrant
from ireebench_async.workflow.tune.context import Tuning
from ireebench_async.workflow.tune.racing import Races, time_default
from ireebench_async.workflow.tune.track import Track, failure_of

_WIDEST_BATCH = 8  # a wider one would be mostly changes to a build that is about to be beaten


class Searcher:
    def __init__(self, tuning: Tuning, site: Site, retired: dict[str, Failure]) -> None:
        self._tuning = tuning
        self.site = site
        self._track = Track(tuning, site, retired)
        self.search = Search(Menu())
        self._id = ""
        self._pace = pace.Pace(0, 0)
        self._compile_deadline = 0.0
        self._compile_seconds = 0.0  # of the latest batch
        self._modules: dict[Candidate, str] = {}
        self._notes: list[str] = []
        self.has_ideas_left = False
        self._answers: tuple[Tuned, ...] | None = None
        self._recall()

    def _recall(self) -> None:
        """What was found before a resume, which stands if this search is not reached again."""
        state = self._tuning.folder.state
        own = [each for each in state.trials if each.site == self.site.id]
        if not own:
            return
        for each in own:
            if each.search == own[-1].search:
                self.search.learn(each.trial)
        if claimed := state.claims.get(own[-1].search):
            self._answers = claimed.answers

    @property
    def answers(self) -> tuple[Tuned, ...]:
        """Before the claim, the best so far."""
        if self._answers is not None:
            return self._answers
        return tuple(self._answer(bench, self.search.best) for bench in self.site.benches)

    @property
    def is_finished(self) -> bool:
        return self._answers is not None

    @property
    def best_module(self) -> str | None:
        return self._modules.get(self.search.best)

    def _answer(self, bench: Bench, candidate: Candidate) -> Tuned:
        return answer_for(self.site, bench, self.search, candidate, self._notes)

    def announce(self, stage: Stage) -> None:
        seconds_left = self._pace.end - self._tuning.spent
        standing = events.Standing(
            self.site.default.key,
            stage,
            tried=max(len(self.search.trials) - 1, 0),
            best=self.search.best,
            speedup=self.search.speedup,
            ends=time.time() + seconds_left if seconds_left > 0 else None,
            device=self.site.devices,
        )
        self._tuning.folder.emit(standing)

    async def run(self, end: float) -> None:
        """`end` is by the budget's clock."""
        self._pace = pace.Pace(self._tuning.spent, end)
        try:
            await self._run()
        except CaseError as error:
            self._give_up(error.failure)
        except DeviceError:
            self._answers = self._unmeasured(self.site.benches, None)
        except OSError as error:
            self._give_up(controller_failure(error))
        has_failed = any(answer.status == "failed" for answer in self.answers)
        self.announce("failed" if has_failed else "done")

    def _give_up(self, failure: Failure) -> None:
        self._answers = self._unmeasured(self.site.benches, failure)

    def _unmeasured(self, benches: list[Bench], failure: Failure | None) -> tuple[Tuned, ...]:
        """Without a `failure`, each has its device's. A skip has a result, and no answer."""
        answers = []
        for bench in benches:
            why = failure or self._track.retired[bench.device.name]
            device = replace(bench.device, pool=None)  # each twin has a result of its own
            result = unmeasured(bench.default, device, self._tuning.request.settings, why)
            self._tuning.folder.emit(events.CaseFinished(result, device=device.name))
            if not why.is_skip:
                error = without_secrets(why.message)
                bare = self._answer(bench, DEFAULT)
                answers.append(replace(bare, status="failed", verified=None, error=error))
        return tuple(answers)

    async def _run(self) -> None:
        tuning = self._tuning
        self.announce("compiling")
        default = await building.build(tuning, self.site, DEFAULT, tuning.workshop)
        module = default.built.compiled
        tuning.winners.add(module.digest)
        self._compile_deadline = pace.compile_deadline(module.compile_seconds)
        self.site = dataclasses.replace(self.site, route=module.route)
        self._id = digest_of(self.site.id, default.fingerprint)
        earlier = [each.trial for each in tuning.folder.state.trials if each.search == self._id]
        if not earlier:  # the model or the compiler has changed, if anything was recalled
            self.search = Search(Menu())
            self._answers = None
        claimed = tuning.folder.state.claims.get(self._id)
        if claimed and not tuning.goes_further:
            self._answers = claimed.answers
            return
        self.announce("measuring")
        first = earlier[0] if earlier else await time_default(tuning, self._track, default)

        is_checked = bool(first.verified)
        known = await building.circumstances(tuning, self.site, default, is_checked=is_checked)
        menu, lacking = menu_for(tuning.options.space, self.site, known)
        if lacking:
            self._notes.append(f"Left out, as this compiler lacks them: {listed(lacking)}")
        if tuning.options.allow_precision and not known.allows_lower_precision:
            self._notes.append("Lower precision was not tried, since its error cannot be told")
        self.search = Search(menu)
        for trial in earlier:
            self.search.learn(trial)
        if not earlier:
            self._learn(first)

        self._answers = None
        await self._explore()
        await self._claim()

    def _learn(self, trial: Trial) -> None:
        self.search.learn(trial)
        site = self.site
        spent = self._tuning.spent
        tried = events.Tried(site.id, self._id, site.default.key, trial, spent, device=site.devices)
        self._tuning.folder.emit(tried)

    @property
    def _pair_seconds(self) -> float:
        """Of one turn of the claim. A peer is taken to be as fast as the best."""
        trials = self.search.trials
        others = (1 + len(self.site.peers)) * trials[self.search.best].launch_seconds
        return trials[DEFAULT].launch_seconds + others

    async def _explore(self) -> None:
        races = Races(self._tuning, self.site, self._track, self.search, self._learn)
        ready = None
        while True:
            started = self._tuning.spent
            ready = ready or await self._next_batch()
            if ready is None:
                break
            self.announce("measuring")
            # Not before the first race, whose winner the next candidates should build on.
            builds_ahead = self._track.is_elsewhere and len(self.search.trials) > 1
            async with task_group() as group:
                group.start_soon(races.run, ready, self._compile_seconds)
                ready = await self._next_batch() if builds_ahead else None
            self._pace.note_round(self._tuning.spent - started)
            self._drop_losers(ready or [])
        # However late it is, two gains that are known are not left apart.
        await races.run(await self._build(self.search.propose_merges(), None), 0)

    async def _next_batch(self) -> list[Entrant] | None:
        """None if there is no time or no idea left. The first batch is built whatever the time."""
        search = self.search
        now = self._tuning.spent
        is_first = len(search.trials) == 1
        if not is_first and not self._pace.has_time_for_a_round(now, self._pair_seconds):
            self.has_ideas_left = True
            return None
        width = min(max(self._tuning.workshop.jobs, len(self._track.benches), 2), _WIDEST_BATCH)
        is_closing = self._pace.is_closing(now, self._pair_seconds, len(search.unproven), width)
        batch = search.propose(width, is_closing=is_closing)
        self.has_ideas_left = bool(batch)
        if not batch:
            return None
        self.announce("compiling")
        seconds_left = self._pace.search_ends(self._pair_seconds) - now
        entrants = await self._build(batch, None if is_first else seconds_left)
        self._compile_seconds = self._tuning.spent - now
        return entrants

    async def _build(self, batch: list[Candidate], seconds: float | None) -> list[Entrant]:
        """Those that compile in time."""
        entrants: dict[Candidate, Entrant] = {}

        async def build(candidate: Candidate) -> None:
            deadline = self._compile_deadline
            outcome = await building.build_or_lose(self._tuning, self.site, candidate, deadline)
            if isinstance(outcome, Trial):
                self._learn(replace(outcome, against=self.search.best))
            else:
                entrants[candidate] = outcome
                self._modules[candidate] = outcome.built.compiled.digest

        with anyio.move_on_after(seconds):
            await gather(build, batch)
        for candidate in set(batch) - entrants.keys():
            self.search.take_back(candidate)
        return [entrants[candidate] for candidate in batch if candidate in entrants]

    def _drop_losers(self, waiting: list[Entrant]) -> None:
        wanted = [self.search.best, *(entrant.candidate for entrant in waiting)]
        if self._tuning.has_one_kind:
            self._tuning.discard_losers({self._modules.get(each) for each in wanted})

    async def _show_the_best(self) -> list[claiming.Showing]:
        """A winner that fails now, or on a twin, loses after all, and the next best is shown."""
        settings = self._tuning.request.settings
        default = self.search.trials[DEFAULT]
        repetitions = settings.repetitions or pace.repetitions_for(default.latency_ns)
        while True:
            best = self.search.best
            pairs = self._pace.claim_pairs(self._tuning.spent, self._pair_seconds)
            if settings.launches:
                pairs = max(settings.launches, pace.FEWEST_CLAIM_PAIRS)
            elif not best:  # there is nothing to tell apart
                pairs = pace.FEWEST_CLAIM_PAIRS
            fixed = replace(settings, launches=pairs, repetitions=repetitions)
            showings = await claiming.show(self.site, self._track, best, fixed)
            failed = [each for each in showings if each.failure is each.tuned is not each.default]
            if not failed or failed[0].tuned.retryable:
                return showings
            trial = self.search.trials[best]
            failure = failure_of(failed[0].tuned)
            self._learn(building.as_loss(self._tuning, self.site, failed[0].bench, trial, failure))

    async def _claim(self) -> None:
        tuning = self._tuning
        self.announce("confirming")
        showings = await self._show_the_best()
        winner = self.search.best
        if winner and not claiming.is_borne_out(showings):
            self._notes += [
                rejection(winner, each.comparison) for each in showings if each.comparison
            ]
            winner = DEFAULT
            showings = [
                each if each.failure else dataclasses.replace(each, tuned=each.default)
                for each in showings
            ]
        for showing in showings:
            showing.record(tuning)
        if self.best_module:
            tuning.winners.add(self.best_module)
        shown = {showing.bench.name for showing in showings}
        missing = [bench for bench in self.site.benches if bench.name not in shown]
        answers = [showing.fill(self._answer(showing.bench, winner)) for showing in showings]
        self._answers = (*answers, *self._unmeasured(missing, None))
        if not missing and all(answer.status != "failed" for answer in answers):
            tuning.folder.emit(events.Claimed(self._id, self._answers, tuning.spent))
