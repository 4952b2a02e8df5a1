import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.intervals import has_converged, median_interval


@given(st.lists(st.floats(1, 1e9), min_size=1, max_size=60), st.booleans())
def test_the_interval_encloses_the_median_and_is_honest_about_few_samples(samples, adaptive):
    interval, confidence = median_interval(samples, adaptive=adaptive)
    assert min(samples) <= interval.low <= interval.median <= interval.high <= max(samples)
    assert confidence == (0.95 if len(samples) >= 6 else 1 - 2 ** (1 - len(samples)))


@pytest.mark.parametrize("noise", [0.005, 0.02, 0.05])
def test_adaptive_intervals_cover_at_their_stated_rate(noise):
    rng, covered = random.Random(1), 0
    for _ in range(1000):
        samples = []
        while len(samples) < 40 and not has_converged(samples, 0.02):
            samples.append(rng.lognormvariate(0, noise))
        interval, _ = median_interval(samples, adaptive=True)
        covered += interval.low <= 1 <= interval.high
    assert covered >= 950
