from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.analysis.dispatches import explaining, growth
from ireebench_async.core.difference import Growth
from ireebench_async.core.result import Dispatch

builds = st.lists(st.tuples(st.sampled_from("abcdefghij"), st.integers(1, 1000)), min_size=1)


def numbered(kinds_and_times, function="main$async", first=0):
    return [
        Dispatch(f"{function}_dispatch_{number}_{kind}", 1, time, 0)
        for number, (kind, time) in enumerate(kinds_and_times, first)
    ]


def test_a_new_dispatch_that_renumbers_the_rest_is_the_only_change():
    same = [("conv_8x8_f32", 50), ("matmul_4x4_f32", 30), ("conv_8x8_f32", 50)]
    rows = growth(numbered(same), numbered([("pack_f32", 40), *same]))
    assert explaining(rows) == [Growth("pack_f32", 0, 40), Growth("2 others", 130, 130)]


def test_what_went_away_is_shown_however_small_it_was():
    rows = growth(numbered([("mmt4d", 2)]), numbered([("matmul", 900)]))
    assert explaining(rows) == [Growth("matmul", 0, 900), Growth("mmt4d", 2, 0)]


@given(builds)
def test_renumbering_alone_explains_nothing(build):
    assert explaining(growth(numbered(build), numbered(build[::-1], "forward", 9))) == []


@given(builds, builds)
def test_the_few_rows_add_up_to_both_builds(before, after):
    rows = explaining(growth(numbered(before), numbered(after)))
    assert len(rows) <= 6
    if rows:
        assert sum(row.before_ns for row in rows) == sum(time for _, time in before)
        assert sum(row.after_ns for row in rows) == sum(time for _, time in after)
