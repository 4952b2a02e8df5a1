"""The search against made-up worlds, in which each choice multiplies the time."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.tuning import DEFAULT, Choice, Trial, candidate_of
from ireebench_async.tuning import pace
from ireebench_async.tuning.search import Menu, Search
from ireebench_async.tuning.space import Knob

FAILS = math.inf


def flag(name):
    return Choice(name, flags=(f"--{name}",))


def at_run_time(name):
    return Choice(name, run_flags=(f"--{name}",))


def explore(menu, time_of, width=2, search=None):
    """The search once it has no idea left, and its trials in their order."""
    search = search or Search(menu)
    trials = [Trial(candidate=DEFAULT, outcome="measured")]
    search.learn(trials[0])
    while batch := search.propose(width):
        holder = search.best
        for candidate in batch:
            ratio = time_of(candidate) / time_of(holder)
            trial = Trial(candidate=candidate, outcome="measured", against=holder, ratio=ratio)
            if ratio == FAILS:
                trial = Trial(candidate=candidate, outcome="failed", error="it is too deep")
            trials.append(trial)
            search.learn(trial)
        assert len(trials) < 2000
    return search, trials


@st.composite
def worlds(draw):
    factors = draw(st.lists(st.sampled_from([0.5, 0.8, 1.0, 1.3, FAILS]), min_size=1, max_size=7))
    kinds = st.sampled_from([flag, at_run_time])
    world = {draw(kinds)(f"k{at}"): factor for at, factor in enumerate(factors)}
    some = st.lists(st.sampled_from(list(world)), min_size=1).map(candidate_of)
    return world, Menu(tuple(draw(st.lists(some, max_size=3))), tuple(world))


def product_in(world):
    return lambda candidate: math.prod(world[choice] for choice in candidate)


@given(worlds(), st.integers(1, 4))
def test_it_ends_with_all_that_helps_and_nothing_else_and_tries_nothing_twice(drawn, width):
    world, menu = drawn
    search, trials = explore(menu, product_in(world), width)
    helpful = {choice: factor for choice, factor in world.items() if factor < 1}
    assert set(search.best) == set(helpful)
    assert search.speedup == pytest.approx(1 / math.prod(helpful.values()))
    assert len({trial.candidate for trial in trials}) == len(trials)
    worth = {each.choice: each.slowdown for each in search.worth()}
    assert worth == pytest.approx({str(choice): 1 / factor for choice, factor in helpful.items()})
    assert not any(each.on_earlier_build for each in search.worth())


@given(worlds(), st.data())
def test_a_resume_from_any_trial_finds_the_same(drawn, data):
    world, menu = drawn
    whole, trials = explore(menu, product_in(world))
    resumed = Search(menu)
    for trial in trials[: data.draw(st.integers(1, len(trials)))]:
        resumed.learn(trial)
    assert explore(menu, product_in(world), search=resumed)[0].best == whole.best


def test_a_recipe_that_loses_to_a_run_time_choice_is_tried_with_it():
    """Its two flags help only together, so no single change would find them."""
    pair = candidate_of([flag("a"), flag("b")])
    sync = at_run_time("sync")

    def time_of(candidate):
        return (0.7 if set(pair) <= set(candidate) else 1) * (0.5 if sync in candidate else 1)

    search, _ = explore(Menu((pair,), (sync,)), time_of)
    assert set(search.best) == {*pair, sync}


def test_gains_that_need_no_compile_can_be_merged_at_the_last_moment():
    recipe = (flag("a"),)
    sync = at_run_time("sync")
    search = Search(Menu((recipe,), (flag("b"), sync)))
    search.learn(Trial(candidate=recipe, outcome="measured", ratio=0.4))
    search.learn(Trial(candidate=(flag("b"),), outcome="measured", ratio=0.9))
    search.learn(Trial(candidate=(sync,), outcome="measured", ratio=0.5))
    assert search.propose_merges() == [candidate_of([*recipe, sync])]


def test_a_failure_is_tried_with_each_stronger_cure():
    limits = tuple(Choice("stack", flags=(f"--limit={size}",)) for size in (1, 2, 3))
    deep = flag("deep")

    def time_of(candidate):
        if deep not in candidate:
            return 1
        return 0.5 if set(limits[1:]) & set(candidate) else FAILS

    menu = Menu(moves=(deep,), cures=(Knob("stack", limits, cures="too deep"),))
    search, _ = explore(menu, time_of)
    assert set(search.best) == {deep, limits[1]}
    assert search.worth()[0].is_needed


def test_a_flag_that_only_another_needed_goes_with_it():
    guard, idle, fast = flag("guard"), flag("idle"), flag("fast")

    def time_of(candidate):
        if idle in candidate and guard not in candidate:
            return FAILS
        return 0.5 if fast in candidate else 1

    search, _ = explore(Menu((candidate_of([guard, idle, fast]),)), time_of, width=1)
    assert search.best == (fast,)


@pytest.mark.parametrize(("ratio", "noise", "wins"), [(0.95, 0, True), (0.95, 0.08, False)])
def test_a_gain_within_the_noise_does_not_win(ratio, noise, wins):
    search = Search(Menu())
    search.learn(Trial(candidate=(flag("a"),), outcome="measured", ratio=ratio, noise=noise))
    assert bool(search.best) == wins


def test_a_best_that_fails_later_takes_the_builds_of_the_same_bytes_with_it():
    a, b, c = ((flag(name),) for name in "abc")
    search = Search(Menu())
    search.learn(Trial(candidate=a, outcome="measured", ratio=0.5, fingerprint="one"))
    search.learn(Trial(candidate=b, outcome="same", against=a, fingerprint="one"))
    search.learn(Trial(candidate=c, outcome="measured", against=a, ratio=1.5, fingerprint="two"))
    search.learn(Trial(candidate=a, outcome="failed", fingerprint="one"))
    assert search.best == c


def test_time_is_kept_for_the_claim_and_then_for_what_each_choice_is_worth():
    clock = pace.Pace(0, 300)
    clock.note_round(20)
    assert clock.search_ends(pair_seconds=10) == 240
    assert clock.has_time_for_a_round(220, 10)
    assert not clock.has_time_for_a_round(230, 10)
    assert not clock.is_closing(150, 10, unproven=4, width=2)
    assert clock.is_closing(170, 10, unproven=4, width=2)
    assert [clock.claim_pairs(now, 10) for now in (200, 290, 400)] == [10, 6, 6]
