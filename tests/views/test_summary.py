import pytest

from ireebench_async.core.result import Dispatch, Launch
from ireebench_async.record.state import RunState
from ireebench_async.views.summary import dispatch_table, summarize
from tests.samples import result


def variant(name, median, launches=3, **fields):
    return result(
        median,
        case=f"m/{name}",
        variant=name,
        cores="big",
        verified=True,
        launches=(Launch(latency_ns=median),) * launches,
        **fields,
    )


def blocks(results, failed_devices=None):
    state = RunState(failed_devices=failed_devices or {})
    for each in results:
        state.add(each)
    return summarize(state).split("\n\n")


def test_models_that_ran_in_one_way_share_a_table():
    first = result(1500, case="m", confidence=0.95, cpu_time_ns=3000, peak_memory_bytes=2e6)
    second = result(2e6, case="n", model="n", verified=True)
    timings, totals = blocks([first, second])
    assert timings.splitlines() == [
        "device  case   latency  interval  CPU time  peak memory  notes",
        "phone   m     1.500 us     ±1.0%  3.000 us       2.0 MB  not verified",
        "phone   n     2.000 ms                                   verified",
    ]
    assert totals == "2 ok, 0 failed, 0 skipped on 1 device."


def test_ways_of_running_one_model_are_ranked():
    failed = result(status="failed", variant="odd", cores="big")
    contest = blocks([variant("slow", 250), failed, variant("fast", 100)])[0]
    assert contest.splitlines() == [
        "m on phone",
        "  runtime  variant  driver      cores  threads  latency  vs best  notes",
        "  iree     fast     local-task  big          1   100 ns    1.00x  winner, verified",
        "  iree     slow     local-task  big          1   250 ns    2.50x  verified",
        "  iree     odd      local-task  big          1   failed",
        "  winner: fast",
    ]


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [
        (variant("b", 101), "tie, within the noise: a, b"),
        (variant("b", 900, launches=2), "tie: naming a winner takes at least 3 launches of each"),
    ],
)
def test_a_tie_says_why(rival, verdict):
    assert blocks([variant("a", 100), rival])[0].endswith(f"\n  {verdict}")


def test_a_gpu_case_names_its_gpu_in_place_of_cores():
    on_gpu = result(50, case="m/iree/default/cuda/gpu1", driver="cuda", cores="fastest", gpu="H100")
    first_row = blocks([variant("a", 100), on_gpu])[0].splitlines()[2]
    assert first_row.split()[:4] == ["iree", "default", "cuda", "gpu1"]


def test_dispatches_after_the_eighth_are_added_up():
    dispatches = tuple(Dispatch(f"d{number}", 2, 1000, 0.1) for number in range(10))
    lines = dispatch_table(result(1e4, case="m", dispatches=dispatches)).splitlines()
    assert lines[0] == "Where the time went: m on phone"
    assert lines[-2:] == [
        "  d7            2  1.000 us  10.0%",
        "  2 more           2.000 us  20.0%",
    ]


def test_problems_are_grouped_by_their_cause_with_failures_last():
    results = [
        result(case="a", status="failed", error="crashed"),
        result(case="b", status="skipped", error="no GPU"),
        result(case="c", status="failed", error="crashed"),
        result(case="a", status="failed", error="crashed", device="host"),
        result(case="e", status="skipped", error="out of time", cause="budget"),
        result(100, case="d", trace_error="cut short"),
    ]
    assert blocks(results)[1:] == [
        "Skipped\n  no GPU\n    b on phone",
        "Not run\n  out of time\n    e on phone",
        "No trace\n  cut short\n    d on phone",
        "Failed\n  crashed\n    a on host and phone\n    c on phone",
        "1 ok, 3 failed, 2 skipped on 2 devices.",
    ]
    assert blocks(results[::-1]) == blocks(results)


def test_a_failed_device_is_named_once():
    lost = result(case="a", status="failed", error="unplugged")
    assert blocks([lost], {"phone": "unplugged", "host": "no route"}) == [
        "Failed\n  no route\n    everything on host\n  unplugged\n    a on phone",
        "0 ok, 1 failed, 0 skipped on 2 devices.",
    ]


def test_a_note_is_given_once_for_its_model_and_names_a_runtime_that_alone_has_it():
    results = [
        result(100, case="a", variant="a", notes=("Assumed sizes: n=1",)),
        result(200, case="b", variant="b", notes=("Assumed sizes: n=1",)),
        result(300, runtime="litert", notes=("Assumed sizes: n=1", "Outputs not checked")),
    ]
    assert blocks(results)[1] == "m\n  Assumed sizes: n=1.\n  Outputs not checked (litert)."


def test_too_many_timings_are_not_listed_but_failures_still_are():
    results = [result(100, case=f"m{number}") for number in range(401)]
    results += [result(case="a", status="failed", error="crashed")]
    assert blocks(results) == [
        "401 timings are too many to list here. See `ireebench report` or `ireebench export`.",
        "Failed\n  crashed\n    a on phone",
        "401 ok, 1 failed, 0 skipped on 1 device.",
    ]


def test_one_models_files_share_a_table():
    results = [
        result(
            median,
            model=model,
            runtime=runtime,
            case=f"{model}/{runtime}/default/cpu/big",
            status=status,
        )
        for median, model, runtime, status in [
            (300, "m.onnx", "iree", "ok"),
            (100, "m.tflite", "litert", "ok"),
            (None, "m.onnx", "litert", "skipped"),
        ]
    ]
    title, _, *rows, _ = blocks(results)[0].splitlines()
    assert title == "m on phone"
    assert [row.split()[:2] for row in rows] == [["m.tflite", "litert"], ["m.onnx", "iree"]]
    assert "3.00x" in rows[1]
