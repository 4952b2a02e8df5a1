import pytest

from ireebench_async.core.result import Launch
from ireebench_async.core.settings import Settings
from ireebench_async.sweep.job import Job
from ireebench_async.sweep.pairing import comparison_of, is_decided
from ireebench_async.sweep.sampling import is_sampled, still_racing
from tests import samples

HOT = None  # a launch that was throttled


def job(latencies, *, memory=100, spent=0.0):
    launches = [
        Launch(
            latency_ns=latency or 1,
            metrics={"latency_ns": latency or 1, "peak_memory_bytes": memory},
            seconds=spent / len(latencies),
            throttled="hot" if latency is HOT else None,
        )
        for latency in latencies
    ]
    return Job(samples.case(), samples.recipe(), launches=launches, spent=spent)


@pytest.mark.parametrize(
    ("latencies", "spent", "enough"),
    [
        ([100] * 6, 0, False),
        ([100] * 7, 0, True),
        ([100, 150] * 10, 0, False),
        ([100, 150] * 2, 60, False),
        ([100, 150] * 3, 60, True),
        ([100, 150] * 100, 0, True),
    ],
)
def test_sampling_ends_when_it_is_precise_or_out_of_time(latencies, spent, enough):
    assert is_sampled(job(latencies, spent=spent), Settings()) == enough


def test_throttled_launches_are_repeated_but_not_for_ever():
    settings = Settings(launches=2)
    assert not is_sampled(job([100, HOT, HOT]), settings)
    assert is_sampled(job([100, HOT, 100]), settings)
    assert is_sampled(job([HOT] * 6), settings)


def test_a_throttled_launch_takes_its_partner_out():
    jobs = [job([1, HOT, 3, 4]), job([2, 60, HOT, 8])]
    comparison = comparison_of(jobs, "latency_ns", "phone", Settings())
    assert (comparison.pairs, comparison.ratio.estimate) == (2, pytest.approx(2))


def test_a_pair_is_decided_by_a_verdict_or_by_its_budget():
    assert not is_decided([job([100] * 4), job([200] * 4)], Settings())
    assert is_decided([job([100] * 5), job([200] * 5)], Settings())
    unclear = [70, 130] * 3
    assert not is_decided([job([100] * 6), job(unclear)], Settings())
    assert is_decided([job([100] * 6, spent=60), job(unclear, spent=61)], Settings())


def test_the_chosen_metric_is_the_one_that_is_judged():
    jobs = [job([100] * 5, memory=100), job([100] * 5, memory=150)]
    assert comparison_of(jobs, "latency_ns", "phone", Settings()).verdict == "same"
    by_memory = comparison_of(jobs, "peak_memory_bytes", "phone", Settings())
    assert by_memory.verdict == "slower"
    assert by_memory.ratio.estimate == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("launches", "racing"),
    [
        ([[], [], []], [0, 1, 2]),
        ([[100], [110], [150]], [0, 1]),
        ([[100] * 5, [110] * 5, [103] * 5], [0, 2]),
        ([[100, 100], [150]], []),
        ([[300], [100]], [0, 1]),  # the holder may have had one bad launch
        ([[300, 101], [100, 100]], [0, 1]),
        ([[300, 300], [100, 100]], []),
        ([[100, 100], [HOT, HOT]], [0, 1]),
    ],
)
def test_a_race_goes_on_among_those_that_are_close(launches, racing):
    jobs = list(map(job, launches))
    assert [jobs.index(each) for each in still_racing(jobs)] == racing
