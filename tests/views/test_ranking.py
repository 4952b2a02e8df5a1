from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.result import Launch
from ireebench_async.views.ranking import rank, rankings
from tests.samples import result

FAILED = result(status="failed")


def timed(median, launches=3, throttled=0, **fields):
    """Its interval is 1% to each side."""
    counted = [Launch(latency_ns=median)] * launches
    left_out = [Launch(latency_ns=median, throttled="hot")] * throttled
    return result(median, launches=(*counted, *left_out), **fields)


def standings(*results):
    ranking = rank(results)
    return [ranking.standing(entrant) for entrant in results]


def test_the_fastest_wins_when_no_other_interval_reaches_its_own():
    assert standings(timed(103), timed(100), FAILED) == ["", "winner", ""]


def test_overlapping_intervals_tie_but_only_with_the_fastest():
    assert standings(timed(100), timed(101.5), timed(103)) == ["tie", "tie", ""]


def test_fewer_than_three_counted_launches_neither_win_nor_lose():
    assert standings(timed(100, launches=2), timed(900)) == ["tie", "tie"]
    assert standings(timed(100), timed(900, launches=2, throttled=5)) == ["tie", "tie"]


def test_the_only_timing_is_no_winner():
    assert standings(timed(100), FAILED) == ["", ""]


def test_ratios_are_to_the_fastest_and_failures_come_last():
    ranking = rank([FAILED, timed(250), timed(100)])
    assert [ranking.ratio(entrant) for entrant in ranking.results] == [1, 2.5, None]


def test_without_a_timing_nothing_leads():
    assert rank([]).leaders == []
    assert rank([FAILED]).leaders == []
    assert rank([FAILED]).ratio(FAILED) is None


def test_only_results_of_one_model_on_one_device_or_pool_compete():
    ranked = rankings(
        [
            timed(1, device="twin1", pool="p"),
            timed(2, device="twin2", pool="p"),
            timed(3, device="alone", model="n"),
            timed(4, device="alone"),
        ]
    )
    sizes = [(key, len(ranking.results)) for key, ranking in ranked.items()]
    assert sizes == [(("alone", "m"), 1), (("alone", "n"), 1), (("pool:p", "m"), 2)]


@given(st.lists(st.builds(timed, st.integers(100, 110), st.integers(1, 4)), min_size=2))
def test_a_winner_is_clearly_faster_than_every_other(results):
    ranking = rank(results)
    fastest, *others = ranking.results
    is_clear = all(other.latency_ns.low > fastest.latency_ns.high for other in others)
    enough_launches = all(len(entrant.launches) >= 3 for entrant in results)
    assert (ranking.standing(fastest) == "winner") == (is_clear and enough_launches)
    assert "winner" not in map(ranking.standing, others)
