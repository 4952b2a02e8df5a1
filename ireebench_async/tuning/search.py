"""Which candidate to try next, and which is the best so far. Pure.

It is a local search: the recipes, then one change at a time to the best, then each of the best's
choices taken away. Its whole state follows from its trials, so a resume replays those.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ireebench_async.core.tuning import (
    DEFAULT,
    Candidate,
    Choice,
    Trial,
    Worth,
    candidate_of,
    without,
)
from ireebench_async.tuning.space import Knob

_LEAST_DOUBT = 0.02
_MOST_DOUBT = 0.10
_CLEARLY_WORSE = 1.1  # a change that cost this much is not tried on a later best
_MOST_WITHOUT_A_COMPILE = 3  # in one batch


@dataclass(frozen=True)
class Menu:
    """The part of a space that applies to one model in one place."""

    recipes: tuple[Candidate, ...] = ()
    moves: tuple[Choice, ...] = ()
    cures: tuple[Knob, ...] = ()


def _doubt(trial: Trial) -> float:
    return min(max(trial.noise, _LEAST_DOUBT), _MOST_DOUBT)


def _compiled_part(candidate: Candidate) -> Candidate:
    return tuple(choice for choice in candidate if choice.needs_compiling)


def _run_time_part(candidate: Candidate) -> Candidate:
    return without(candidate, *_compiled_part(candidate))


def _words(candidate: Candidate) -> set[str]:
    return {word for choice in candidate for word in choice.words}


def _with(candidate: Candidate, *choices: Choice) -> Candidate:
    return candidate_of([*candidate, *choices])


@dataclass(frozen=True)
class _Effect:
    """Of one change, from two trials that differ in nothing else."""

    ratio: float  # infinite if it made the build fail
    doubt: float = _LEAST_DOUBT
    before: Candidate = DEFAULT  # what was changed

    @property
    def is_gain(self) -> bool:
        return self.ratio < 1 - self.doubt

    @property
    def is_no_loss(self) -> bool:
        """Stricter than a gain, since the small losses of several dropped choices add up."""
        return self.ratio <= 1 + max(self.doubt / 2, _LEAST_DOUBT)


class Search:
    def __init__(self, menu: Menu) -> None:
        self._menu = menu
        self._cure_choices = {choice for knob in menu.cures for choice in knob.choices}
        self.trials: dict[Candidate, Trial] = {}
        self._costs: dict[Candidate, float] = {DEFAULT: 1.0}  # of those that work, over default's
        self._pending: set[Candidate] = set()
        self.best = DEFAULT

    @property
    def speedup(self) -> float:
        return 1 / self._costs[self.best]

    def learn(self, trial: Trial) -> None:
        """A candidate that has been measured may come again, as a failure."""
        candidate = trial.candidate
        self._pending.discard(candidate)
        self.trials[candidate] = trial
        if trial.outcome in ("failed", "unfit"):
            self._disqualify(trial)
        elif trial.against in self._costs:
            self._costs[candidate] = self._costs[trial.against] * trial.ratio
            if self._between(self.best, candidate).is_gain:
                self.best = candidate
        self._simplify()

    def _disqualify(self, failure: Trial) -> None:
        """And whatever else runs the same bytes."""
        for candidate, trial in self.trials.items():
            is_same = bool(trial.fingerprint) and trial.fingerprint == failure.fingerprint
            if candidate and (is_same or trial is failure):
                self._costs.pop(candidate, None)
        if self.best not in self._costs:
            self.best = min(self._costs, key=self._costs.__getitem__)

    def _simplify(self) -> None:
        parts = [each for each in self._costs if _words(each) < _words(self.best)]
        as_good = [each for each in parts if self._between(self.best, each).is_no_loss]
        self.best = min(as_good, key=lambda each: len(_words(each)), default=self.best)

    def _between(self, before: Candidate, after: Candidate) -> _Effect:
        if after not in self._costs:
            return _Effect(math.inf, before=before)
        doubts = (_doubt(self.trials[each]) for each in (before, after) if each in self.trials)
        ratio = self._costs[after] / self._costs[before]
        return _Effect(ratio, max(doubts, default=_LEAST_DOUBT), before)

    def _effect(self, change: Callable[[Candidate], Candidate]) -> _Effect | None:
        """On the best if that is known, or else on the latest build where it meant the same."""
        meaning = set(self.best) ^ set(change(self.best))
        for before in (self.best, *reversed(self._costs)):
            after = change(before)
            if after in self.trials and set(before) ^ set(after) == meaning:
                return self._between(before, after)
        return None

    def _effect_of_adding(self, choice: Choice) -> _Effect | None:
        return self._effect(lambda candidate: _with(candidate, choice))

    def _effect_of_dropping(self, choice: Choice) -> _Effect | None:
        return self._effect(lambda candidate: without(candidate, choice))

    def _worth_of(self, choice: Choice) -> Worth:
        effect = self._effect_of_dropping(choice)
        if not effect:
            return Worth(str(choice))
        is_earlier = effect.before != self.best
        if effect.ratio == math.inf:
            return Worth(str(choice), is_needed=True, on_earlier_build=is_earlier)
        return Worth(str(choice), slowdown=effect.ratio, on_earlier_build=is_earlier)

    def worth(self) -> tuple[Worth, ...]:
        """Of each of the best's choices, the most valuable first."""
        worths = map(self._worth_of, self.best)
        return tuple(sorted(worths, key=lambda each: (not each.is_needed, -(each.slowdown or 0))))

    def _is_proven(self, choice: Choice) -> bool:
        effect = self._effect_of_dropping(choice)
        if not effect or effect.is_no_loss:
            return False
        # A failure without it may have been the doing of a choice that has gone since.
        return effect.ratio < math.inf or set(_compiled_part(effect.before)) <= set(self.best)

    @property
    def unproven(self) -> list[Choice]:
        """The best's choices that are not known to help, the least promising first."""
        ranks = {move: rank for rank, move in enumerate(self._menu.moves)}
        doubtful = (choice for choice in self.best if not self._is_proven(choice))
        return sorted(doubtful, key=lambda choice: -ranks.get(choice, len(ranks)))

    def propose(self, compiles: int, *, is_closing: bool = False) -> list[Candidate]:
        """At most `compiles` that need one, and a few that do not. Empty when nothing is left.

        With `is_closing`, what the best's choices are worth comes before anything new.
        """
        room = {True: compiles, False: _MOST_WITHOUT_A_COMPILE}
        batch = []
        for ideas in (self._new_ideas(is_closing), self._second_thoughts()):
            for candidate in ideas:
                is_dear = _compiled_part(candidate) != _compiled_part(self.best)
                is_new = candidate not in self.trials and candidate not in self._pending
                if room[is_dear] and is_new:
                    room[is_dear] -= 1
                    self._pending.add(candidate)
                    batch.append(candidate)
            if not room[True]:
                break
        return batch

    def propose_merges(self) -> list[Candidate]:
        """Modules that are built already, with run-time choices that are known to help."""
        effects = self._effects_of_moves()
        at_run_time = {move: each for move, each in effects.items() if not move.needs_compiling}
        merges = dict.fromkeys([*self._crossed(), *self._with_gains(at_run_time)])
        return [candidate for candidate in merges if candidate not in self.trials]

    def take_back(self, candidate: Candidate) -> None:
        """For one that was proposed, and of which nothing was learnt."""
        self._pending.discard(candidate)

    def _effects_of_moves(self) -> dict[Choice, _Effect | None]:
        moves = (move for move in self._menu.moves if move not in self.best)
        return {move: self._effect_of_adding(move) for move in moves}

    def _new_ideas(self, is_closing: bool) -> Iterator[Candidate]:
        effects = self._effects_of_moves()
        under_way = {choice for candidate in self._pending for choice in candidate}
        new_moves = [move for move in effects if not effects[move] and move not in under_way]
        yield from self._cured()
        yield from self._crossed()
        yield from self._with_gains(effects)
        if is_closing:
            yield from self._trimmed()
            yield from (without(self.best, choice) for choice in self.best)
        yield from self._untried_recipes()
        yield from (_with(self.best, move) for move in new_moves)
        yield from self._trimmed()

    def _second_thoughts(self) -> Iterator[Candidate]:
        """Changes that were tried on another build, where they may have had another effect."""
        yield from (without(self.best, choice) for choice in self.best)
        for move, effect in self._effects_of_moves().items():
            if effect and effect.ratio < _CLEARLY_WORSE:
                yield _with(self.best, move)

    def _with_gains(self, effects: dict[Choice, _Effect | None]) -> Iterator[Candidate]:
        """The best with all that helped another build, and if that does not win, with each."""
        gains = {move: each.ratio for move, each in effects.items() if each and each.is_gain}
        ranked = sorted(gains, key=gains.__getitem__)
        with_all = _with(self.best, *reversed(ranked))  # of two rivals, the last counts
        yield with_all
        if with_all in self.trials:
            yield from (_with(self.best, move) for move in ranked)

    def _crossed(self) -> Iterator[Candidate]:
        """The module that most outran the best's under equal run-time choices, under the best's."""
        module = _compiled_part(self.best)
        gains = {}
        for candidate in self._costs:
            rival = _with(module, *_run_time_part(candidate))
            if rival in self._costs and self._between(rival, candidate).is_gain:
                crossed = _with(_compiled_part(candidate), *_run_time_part(self.best))
                gains[crossed] = self._between(rival, candidate).ratio
        untried = [candidate for candidate in gains if candidate not in self.trials]
        yield from sorted(untried, key=gains.__getitem__)[:1]

    def _trimmed(self) -> Iterator[Candidate]:
        """The best without its useless choices, at once, and then without each unproven one."""
        unproven = self.unproven
        effects = {choice: self._effect_of_dropping(choice) for choice in unproven}
        useless = [choice for choice, effect in effects.items() if effect and effect.is_no_loss]
        yield without(self.best, *useless)
        is_settled = without(self.best, *useless) in self.trials
        for choice in unproven:
            if is_settled or choice not in useless:
                yield without(self.best, choice)

    def _cured(self) -> Iterator[Candidate]:
        """Each failure that a knob is known to cure, with that knob's next choice."""
        for candidate, trial in self.trials.items():
            for knob in self._menu.cures:
                if trial.outcome == "failed" and knob.cures in (trial.error or ""):
                    tried = [at for at, choice in enumerate(knob.choices) if choice in candidate]
                    stronger = knob.choices[max(tried, default=-1) + 1 :]
                    yield from (_with(candidate, choice) for choice in stronger[:1])

    def _untried_recipes(self) -> Iterator[Candidate]:
        """Each with the cures and the run-time choices that the best has."""
        carried = [
            choice
            for choice in self.best
            if choice in self._cure_choices or not choice.needs_compiling
        ]
        seen = [without(each, *self._cure_choices) for each in (*self.trials, *self._pending)]
        for recipe in self._menu.recipes:
            own = without(recipe, *self._cure_choices)
            alike = (each for each in seen if _compiled_part(each) == _compiled_part(own))
            if not any(set(own) <= set(each) for each in alike):
                yield _with(recipe, *carried)
