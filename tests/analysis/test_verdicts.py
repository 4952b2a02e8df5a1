import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import accuracy
from ireebench_async.analysis.bisection import find_first_slow
from ireebench_async.analysis.paired import judge
from ireebench_async.analysis.steps import find_steps

LATENCIES = st.floats(1, 1e9)


def test_identical_builds_are_rarely_different_and_five_percent_is_found_quickly():
    same, _ = accuracy.ab_scores(0, 500)
    slower, pairs = accuracy.ab_scores(0.05, 500)
    assert (
        same.get("faster", 0) + same.get("slower", 0) <= 2
        and slower["slower"] >= 95
        and pairs <= 12
    )


@given(st.lists(st.tuples(LATENCIES, LATENCIES), min_size=1, max_size=30))
def test_swapping_the_sides_mirrors_the_verdict_and_more_cases_widen_it(pairs):
    a, b = zip(*pairs, strict=True)
    (forward, ratio), (backward, inverse) = judge(a, b), judge(b, a)
    assert ratio.low <= ratio.estimate <= ratio.high and ratio.estimate == pytest.approx(
        1 / inverse.estimate
    )
    assert {forward, backward} in ({"same"}, {"inconclusive"}, {"faster", "slower"})
    assert judge(a, b, comparisons=500)[1].high >= ratio.high


@pytest.mark.parametrize(
    ("kind", "most_alarms", "least_found"),
    [("gaussian", 2, 95), ("spiky", 2, 95), ("autocorrelated", 10, 60)],
)
def test_steps_are_found_without_false_alarms(kind, most_alarms, least_found):
    alarms, found = accuracy.step_scores(accuracy.ours, kind, 400)
    assert alarms <= most_alarms and found >= least_found


@given(st.integers(5, 60), st.integers(3, 60), st.sampled_from([0.5, 0.9, 1.1, 3.0]), LATENCIES)
def test_a_clean_step_is_reported_once_where_it_is(before, after, ratio, level):
    assert [
        (s.index, round(s.ratio, 6)) for s in find_steps([level] * before + [level * ratio] * after)
    ] == [(before, ratio)]
    assert find_steps([level] * (before + after)) == []


async def test_bisection_with_noise_and_a_broken_build_is_right_or_an_honest_range():
    exact = 0
    for seed in range(100):
        rng = random.Random(seed)
        first_slow, broken = rng.randint(1, 15), rng.randint(1, 14)

        async def compare(earlier, later, margin, rng=rng, first_slow=first_slow, broken=broken):
            if later == broken:
                return "broken", 0
            a, b = (
                [rng.gauss(1, 0.02) * (1.05 if at >= first_slow else 1) for _ in range(100)]
                for at in (earlier, later)
            )
            verdicts = (judge(a[:n], b[:n], margin=margin) for n in range(5, 101))
            verdict, ratio = next(
                (each for each in verdicts if each[0] != "inconclusive"), ("inconclusive", None)
            )
            return {"same": "not slower", "faster": "not slower"}.get(
                verdict, verdict
            ), ratio and ratio.estimate

        found = (await find_first_slow(16, compare, 0.02)).first_slow
        assert first_slow in found
        exact += found == [first_slow] or (len(found) == 2 and broken in found)
    assert exact >= 90
