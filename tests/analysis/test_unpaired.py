import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.intervals import median_interval
from ireebench_async.analysis.unpaired import geometric_mean, has_interval, ratio_of
from ireebench_async.core.result import Interval, Ratio


@pytest.mark.parametrize("launches", [2, 3, 5, 6, 20])
def test_the_interval_holds_the_true_ratio_however_few_the_launches(launches):
    chance = random.Random(launches)

    def run(level):
        return median_interval([chance.gauss(level, level * 0.03) for _ in range(launches)])[0]

    ratios = [ratio_of(run(100), run(120), launches, launches) for _ in range(3000)]
    assert sum(ratio.low <= 1.2 <= ratio.high for ratio in ratios) >= 0.95 * len(ratios)


def test_one_launch_gives_no_interval_and_nor_does_a_mean_with_it():
    ratio = ratio_of(Interval(1, 1, 1), Interval(2, 2, 2), 1, 9)
    assert ratio.estimate == 2
    assert not has_interval(ratio)
    assert not has_interval(geometric_mean([ratio, *[Ratio(1, 1, 1)] * 99]))


@given(st.lists(st.floats(0.01, 100), min_size=1))
def test_a_mean_of_ratios_and_of_their_inverses_is_one(values):
    ratios = [
        Ratio(each, each * 0.9, each * 1.1) for value in values for each in (value, 1 / value)
    ]
    mean = geometric_mean(ratios)
    assert mean.estimate == pytest.approx(1)
    assert 0.9 < mean.low < 1 < mean.high < 1.1
