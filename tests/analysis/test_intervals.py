import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.intervals import has_converged, is_within, median_interval
from ireebench_async.core.result import Interval


@given(st.lists(st.floats(1, 1e9), min_size=1, max_size=60), st.booleans())
def test_the_interval_encloses_the_median_and_is_honest_about_few_samples(samples, adaptive):
    interval, confidence = median_interval(samples, adaptive=adaptive)
    assert min(samples) <= interval.low <= interval.median <= interval.high <= max(samples)
    if len(samples) >= 6:
        assert confidence == 0.95
    else:
        assert confidence == 1 - 2 ** (1 - len(samples))


@pytest.mark.parametrize(
    ("count", "low", "high"), [(6, 1, 6), (8, 1, 8), (9, 2, 8), (20, 6, 15), (100, 40, 61)]
)
def test_the_ends_are_the_ranks_of_the_sign_test(count, low, high):
    ranks = range(count, 0, -1)
    assert median_interval(ranks) == (Interval((count + 1) / 2, low, high), 0.95)


def test_an_adaptive_interval_is_wider_and_claims_no_more():
    assert median_interval(range(1, 21), adaptive=True) == (Interval(10.5, 5, 16), 0.95)


def test_precision_is_judged_by_the_farther_end():
    assert is_within(Interval(100, 98, 102), 0.02)
    assert not is_within(Interval(100, 97, 100), 0.02)
    assert not is_within(Interval(100, 100, 103), 0.02)


def test_even_equal_samples_need_seven_to_converge():
    assert not has_converged([], 0.02)
    assert not has_converged([100] * 6, 0.02)
    assert has_converged([100] * 7, 0.02)
    assert not has_converged([100] * 6 + [110], 0.02)


@pytest.mark.parametrize("noise", [0.005, 0.02, 0.05])
def test_adaptive_intervals_cover_at_their_stated_rate(noise):
    rng = random.Random(1)
    covered = 0
    for _ in range(1000):
        samples = []
        while len(samples) < 40 and not has_converged(samples, 0.02):
            samples.append(rng.lognormvariate(0, noise))
        interval, _ = median_interval(samples, adaptive=True)
        if interval.low <= 1 <= interval.high:
            covered += 1
    assert covered >= 950
