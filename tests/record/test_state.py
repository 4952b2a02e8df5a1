from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.events import CaseFinished, DeviceState, Planned, RunStarted
from ireebench_async.record.state import RunState
from ireebench_async.views.live import Progress
from tests.samples import result


def state_after(*events):
    state = RunState()
    for event in events:
        state.apply(event)
    return state


def finished(case, **fields):
    return CaseFinished(result(case=case, fingerprint="f", **fields), device="phone")


def test_a_planned_case_without_a_result_was_never_run():
    state = state_after(Planned("phone", ("a", "b")), finished("a"))
    assert state.never_run == [("phone", "b")]
    assert state.is_incomplete
    assert state.progress("phone") == (1, 2)


def test_twins_share_one_list():
    state = state_after(Planned("pool:p", ("a",)), finished("a", pool="p", device="twin"))
    assert not state.is_incomplete


def test_a_resume_keeps_what_is_settled_and_forgets_failed_devices():
    state = state_after(
        finished("ok"),
        finished("crashed", status="failed", cause="crash"),
        finished("lost", status="failed", cause="device"),
        finished("skipped", status="skipped", cause="unsupported"),
        DeviceState("failed", "gone", device="phone"),
    )
    assert state.failed_devices == {"phone": "gone"}
    state.apply(RunStarted("run", ("phone",), resumed=True))
    assert [kept.case for kept in state.results] == ["ok", "crashed"]
    assert state.failed_devices == {}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9))))
def test_each_case_is_there_once_with_its_latest_result(endings):
    state = state_after(
        Planned("phone", tuple("abc")), *(finished(case, median=median) for case, median in endings)
    )
    assert {kept.case: kept.latency_ns.median for kept in state.results} == dict(endings)
    assert state.progress("phone") == (len(dict(endings)), 3)


def test_the_live_table_counts_earlier_results_and_starts_afresh_for_an_inner_sweep():
    progress = Progress(state_after(finished("a")))
    progress.observe(RunStarted("run", ("phone",), resumed=True))
    progress.observe(Planned("phone", ("a", "b"), device="phone"))
    assert progress.counts(progress.rows["phone"]) == (1, 2)
    progress.observe(RunStarted("inner", ("phone",)))
    progress.observe(Planned("phone", ("a",), device="phone"))
    assert progress.counts(progress.rows["phone"]) == (0, 1)
