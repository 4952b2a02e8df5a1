import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.bisection import Finding, Step, find_first_slow
from ireebench_async.analysis.paired import judge

BROKEN = None


def exactly(latencies):
    """Compares builds that have these latencies, and no noise."""

    async def compare(earlier, later, margin):
        if latencies[later] is BROKEN:
            return Step("broken")
        ratio = latencies[later] / latencies[earlier]
        return Step("slower" if ratio > 1 + margin else "not slower", ratio)

    return compare


def noisily(rng, first_slow, broken):
    """Compares builds with 2% noise and a 5% step, as `ab` would."""

    def launches(build):
        level = 1.05 if build >= first_slow else 1
        return [rng.gauss(1, 0.02) * level for _ in range(100)]

    async def compare(earlier, later, margin):
        if later == broken:
            return Step("broken")
        a = launches(earlier)
        b = launches(later)
        for count in range(5, 101):
            verdict, ratio = judge(a[:count], b[:count], margin=margin)
            if verdict == "slower":
                return Step("slower", ratio.estimate)
            if verdict != "inconclusive":
                return Step("not slower", ratio.estimate)
        return Step("inconclusive")

    return compare


async def bisect(latencies):
    return await find_first_slow(len(latencies), exactly(latencies), 0.02)


@given(good=st.integers(1, 40), slow=st.integers(1, 40))
async def test_a_clean_step_is_found_wherever_it_is(good, slow):
    assert await bisect([100] * good + [150] * slow) == Finding(first_slow=[good], ratio=1.5)


async def test_a_broken_build_beside_the_step_widens_the_Step():
    finding = await bisect([100, 100, BROKEN, 150, 150])
    assert finding == Finding(first_slow=[2, 3], ratio=1.5, skipped=[2])


async def test_a_gradual_slide_blames_no_single_build():
    finding = await bisect([100, 110, 120, 130, 140, 150])
    assert finding.first_slow == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("step", "problem"),
    [
        ("not slower", None),
        ("broken", "the oldest or the newest build is broken"),
        ("inconclusive", "the ends could not be told apart"),
    ],
)
async def test_nothing_is_blamed_unless_the_newest_is_slower(step, problem):
    async def compare(earlier, later, margin):
        return Step(step, 1)

    assert await find_first_slow(8, compare, 0.02) == Finding(problem=problem)


async def test_an_unclear_build_gets_one_more_try_and_is_then_skipped():
    tried = []

    async def compare(earlier, later, margin):
        tried.append(later)
        return Step("inconclusive" if later == 1 else "slower", 1.5)

    finding = await find_first_slow(3, compare, 0.02)
    assert tried == [2, 1, 1]
    assert finding == Finding(first_slow=[1, 2], ratio=1.5, skipped=[1])


async def test_with_noise_and_a_broken_build_it_is_right_or_an_honest_range():
    as_narrow_as_possible = 0
    for seed in range(100):
        rng = random.Random(seed)
        first_slow = rng.randint(1, 15)
        broken = rng.randint(1, 14)
        finding = await find_first_slow(16, noisily(rng, first_slow, broken), 0.02)
        assert first_slow in finding.first_slow
        suspects = finding.first_slow
        if suspects == [first_slow] or (len(suspects) == 2 and broken in suspects):
            as_narrow_as_possible += 1
    assert as_narrow_as_possible >= 90
