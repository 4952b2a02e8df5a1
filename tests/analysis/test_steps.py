import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import accuracy
from ireebench_async.analysis.steps import find_steps


def steps_in(latencies):
    return [(step.index, round(step.ratio, 6)) for step in find_steps(latencies)]


@pytest.mark.parametrize(
    ("kind", "most_alarms", "fewest_hits"),
    [("gaussian", 2, 95), ("spiky", 2, 95), ("autocorrelated", 4, 80)],
)
def test_steps_are_found_without_false_alarms(kind, most_alarms, fewest_hits):
    alarms, hits = accuracy.step_scores(accuracy.ours, kind, 400)
    assert alarms <= most_alarms
    assert hits >= fewest_hits


@given(
    before=st.integers(5, 60),
    after=st.integers(3, 60),
    ratio=st.sampled_from([0.5, 0.9, 1.1, 3.0]),
    level=st.floats(1, 1e9),
)
def test_a_clean_step_is_reported_once_where_it_is(before, after, ratio, level):
    assert steps_in([level] * before + [level * ratio] * after) == [(before, ratio)]
    assert steps_in([level] * (before + after)) == []


def test_a_regression_and_its_fix_are_two_steps():
    assert steps_in([100] * 10 + [125] * 10 + [100] * 10) == [(10, 1.25), (20, 0.8)]


def test_a_spike_is_no_step():
    assert steps_in([100] * 10 + [300] * 2 + [100] * 10) == []


def test_a_step_needs_three_points_after_it():
    assert steps_in([100] * 20 + [200] * 2) == []
    assert steps_in([100] * 20 + [200] * 3) == [(20, 2)]


def test_a_step_under_two_and_a_half_percent_is_left_out():
    assert steps_in([100] * 10 + [102] * 10) == []
    assert steps_in([100] * 10 + [103] * 10) == [(10, 1.03)]


def test_a_short_series_has_no_steps():
    assert steps_in([]) == []
    assert steps_in([100, 100, 200, 200, 200]) == []
