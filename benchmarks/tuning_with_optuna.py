"""The ireebench command, with Optuna's TPE sampler choosing what `tune` tries after its recipes.

`tuning.py --optuna` runs it. The cures, the races and the closing stay ours.
"""

import math
import sys
from collections.abc import Iterator

import optuna

from ireebench_async.cli.main import main
from ireebench_async.core.tuning import Candidate, Trial, candidate_of
from ireebench_async.tuning.search import Menu, Search
from ireebench_async.workflow.tune import searcher

UNSET = -1
FAILURE = math.log(10)  # as if it were ten times slower than the default
MOST_DRAWS = 50


class SearchByOptuna(Search):
    def __init__(self, menu: Menu) -> None:
        super().__init__(menu)
        self._knobs: dict[str, list] = {}
        for move in menu.moves:
            self._knobs.setdefault(move.knob, []).append(move)
        self._distributions = {
            name: optuna.distributions.CategoricalDistribution([UNSET, *range(len(choices))])
            for name, choices in self._knobs.items()
        }
        # The default and the recipes stand in for its usual ten random trials.
        sampler = optuna.samplers.TPESampler(n_startup_trials=3, seed=1)
        self._study = optuna.create_study(sampler=sampler)

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        cost = self._costs.get(trial.candidate)
        params = {
            name: next((at for at, each in enumerate(choices) if each in trial.candidate), UNSET)
            for name, choices in self._knobs.items()
        }
        value = math.log(cost) if cost else FAILURE
        self._study.add_trial(
            optuna.trial.create_trial(params=params, distributions=self._distributions, value=value)
        )

    def _new_ideas(self, is_closing: bool) -> Iterator[Candidate]:
        yield from self._cured()
        yield from self._crossed()
        if is_closing:
            yield from self._trimmed()
        yield from self._untried_recipes()
        cures = [choice for choice in self.best if choice in self._cure_choices]
        if len(self.trials) == 1:  # as ours does, it tries the run-time choices at once
            yield from ((move,) for move in self._menu.moves if not move.needs_compiling)
            return
        for _ in range(MOST_DRAWS):
            drawn = self._study.ask(self._distributions)
            self._study.tell(drawn, state=optuna.trial.TrialState.FAIL)  # `learn` adds the outcome
            chosen = (self._knobs[name][at] for name, at in drawn.params.items() if at != UNSET)
            yield candidate_of([*chosen, *cures])


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searcher.Search = SearchByOptuna
    sys.exit(main())
