import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.quantiles import fewest_calls, quantile, quantile_interval

launches = st.lists(st.lists(st.floats(1, 1e9), min_size=1, max_size=60), min_size=1, max_size=6)


def test_a_quantile_is_a_value_that_was_measured():
    assert quantile(range(1, 101), 0.99) == 99
    assert quantile(range(1, 101), 0.9) == 90
    assert quantile([7], 0.99) == 7


def test_it_takes_hundreds_of_calls_to_bound_a_p99():
    assert (fewest_calls(0.9), fewest_calls(0.99)) == (36, 368)


@given(launches, st.sampled_from([0.9, 0.99]))
def test_the_interval_holds_the_estimate_and_lies_among_the_calls(calls, share):
    interval = quantile_interval(calls, share)
    assert min(map(min, calls)) <= interval.low <= interval.median
    assert interval.median <= interval.high <= max(map(max, calls))


@pytest.mark.parametrize(("share", "between_launches"), [(0.9, 0), (0.99, 0), (0.9, 0.3)])
def test_the_interval_holds_the_truth_also_when_launches_differ(share, between_launches):
    chance = random.Random(1)
    z = {0.9: 1.28155, 0.99: 2.32635}[share]
    truth = math.exp(z * math.hypot(0.3, between_launches))
    hits = 0
    for _ in range(200):
        levels = [chance.gauss(0, between_launches) for _ in range(6)]
        calls = [[chance.lognormvariate(level, 0.3) for _ in range(100)] for level in levels]
        interval = quantile_interval(calls, share)
        hits += interval.low <= truth <= interval.high
    # Taken as independent, calls from launches that differ would give about 70.
    assert hits >= (170 if between_launches else 188)
