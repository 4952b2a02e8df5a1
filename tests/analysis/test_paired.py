import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import accuracy
from ireebench_async.analysis.paired import judge

LATENCIES = st.floats(1, 1e9)


def test_identical_builds_are_rarely_different():
    shares, _ = accuracy.ab_scores(0, 500)
    assert shares.get("faster", 0) + shares.get("slower", 0) <= 2


def test_five_percent_is_found_quickly():
    shares, pairs = accuracy.ab_scores(0.05, 500)
    assert shares["slower"] >= 99
    assert pairs <= 18


def test_a_change_within_the_margin_is_seldom_called_slower():
    shares, _ = accuracy.ab_scores(0.015, 100)
    assert shares.get("slower", 0) <= 5


@given(st.lists(st.tuples(LATENCIES, LATENCIES), min_size=1, max_size=30))
def test_swapping_the_sides_mirrors_the_verdict_and_more_cases_widen_it(pairs):
    a, b = zip(*pairs, strict=True)
    forward, ratio = judge(a, b)
    backward, inverse = judge(b, a)
    assert ratio.low <= ratio.estimate <= ratio.high
    assert ratio.estimate == pytest.approx(1 / inverse.estimate)
    assert {forward, backward} in ({"same"}, {"inconclusive"}, {"faster", "slower"})
    _, among_many = judge(a, b, comparisons=500)
    assert among_many.high >= ratio.high


@pytest.mark.parametrize(
    ("latency", "margin", "expected"),
    [(101, 0.02, "same"), (103, 0.02, "slower"), (97, 0.02, "faster"), (103, 0.05, "same")],
)
def test_a_steady_difference_is_held_against_the_margin(latency, margin, expected):
    verdict, ratio = judge([100] * 5, [latency] * 5, margin=margin)
    assert verdict == expected
    assert ratio.estimate == pytest.approx(latency / 100)


@pytest.mark.parametrize(("sequential", "fewest"), [(True, 5), (False, 2)])
def test_too_few_pairs_decide_nothing(sequential, fewest):
    def verdict_of(count):
        verdict, _ = judge([100] * count, [200] * count, sequential=sequential)
        return verdict

    assert verdict_of(fewest - 1) == "inconclusive"
    assert verdict_of(fewest) == "slower"


def test_one_spike_in_ten_pairs_changes_nothing():
    verdict, ratio = judge([100] * 10, [100] * 9 + [900])
    assert verdict == "same"
    assert ratio.estimate == 1


@pytest.mark.parametrize(
    ("options", "confidence"),
    [({}, 0.999), ({"sequential": False}, 0.99), ({"comparisons": 10}, 0.9999)],
)
def test_with_nothing_to_trim_it_is_students_interval(options, confidence):
    b = [1.04, 1.06, 1.03, 1.07, 1.05, 1.02]
    expected = stats.ttest_1samp([math.log(value) for value in b], 0)
    low, high = expected.confidence_interval(confidence)
    _, ratio = judge([1] * len(b), b, **options)
    assert (ratio.low, ratio.high) == pytest.approx((math.exp(low), math.exp(high)))
