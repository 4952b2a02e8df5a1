import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.settling import Span, is_still_rising, rise_begins, settled


def curve(latency_at, noise=0.0, seed=0):
    """100 seconds of stretches, each of as many calls as take a second at the start."""
    chance = random.Random(seed)
    spans = []
    time = 0.0
    while time < 100:
        latency = latency_at(time) * chance.lognormvariate(0, noise)
        spans.append(Span(time, time + latency / latency_at(0), latency))
        time = spans[-1].end
    return spans


@given(onset=st.floats(15, 70), factor=st.floats(1.2, 3), seed=st.integers(0, 99))
def test_a_step_is_found_where_it_is(onset, factor, seed):
    spans = curve(lambda time: 10 * factor if time >= onset else 10, noise=0.01, seed=seed)
    assert rise_begins(spans) == pytest.approx(onset, rel=0.1)
    assert settled(spans).median == pytest.approx(10 * factor, rel=0.03)
    assert not is_still_rising(spans)


def test_noise_is_no_throttling():
    flat = [curve(lambda _: 10, noise, seed) for noise in (0.01, 0.1) for seed in range(100)]
    assert [rise_begins(spans) for spans in flat] == [None] * 200


def test_a_passing_disturbance_is_no_throttling():
    assert rise_begins(curve(lambda time: 30 if 40 < time < 50 else 10)) is None


def test_throttling_that_comes_and_goes_counts_from_its_first_time_and_by_its_mean():
    spans = curve(lambda time: 20 if time > 30 and int(time) % 4 < 2 else 10)
    assert rise_begins(spans) == pytest.approx(32, abs=2)
    assert 11 < settled(spans).median < 17


def test_a_ramp_begins_where_it_has_risen_a_twentieth_and_has_not_settled():
    spans = curve(lambda time: 10 + time / 10)
    assert rise_begins(spans) == pytest.approx(8, abs=2)
    assert is_still_rising(spans)


@given(st.lists(st.floats(1, 1e9), min_size=1, max_size=30))
def test_any_curve_settles_among_its_values(latencies):
    spans = [Span(number, number + 1, latency) for number, latency in enumerate(latencies)]
    level = settled(spans)
    assert (
        min(latencies) * 0.999 <= level.low <= level.median <= level.high <= max(latencies) * 1.001
    )
    assert (rise_begins(spans) or 0) < len(spans)
