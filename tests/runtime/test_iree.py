import json
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.errors import CaseError
from ireebench_async.runtime.iree.dispatches import read_dispatch_statistics
from ireebench_async.runtime.iree.harness import calls_made, counted_flags, read_timing
from ireebench_async.support.process import Completed
from tests.helpers import data, data_files


def output(*rows, between=""):
    text = f",{between}".join(
        json.dumps({"name": "BM_f", "run_type": "iteration", "time_unit": "ns"} | row)
        for row in rows
    )
    return Completed(0, f'{{"context": {{}}, "benchmarks": [{text}]}}'.encode("latin-1"), b"")


@given(
    st.lists(
        st.tuples(st.floats(1e-3, 1e6), st.sampled_from(["ns", "us", "ms", "s"])),
        min_size=1,
        max_size=9,
    )
)
def test_units_are_honoured_and_aggregates_and_chatter_ignored(times):
    rows = [{"real_time": time, "time_unit": unit, "counter": float("nan")} for time, unit in times]
    rows.append({"real_time": 0.01, "run_type": "aggregate"})
    expected = median(time * 1000 ** ["ns", "us", "ms", "s"].index(unit) for time, unit in times)
    assert read_timing(
        output(*rows, between="\xff driver says {hi}\r\n")
    ).latency_ns == pytest.approx(expected)


@pytest.mark.parametrize("time", [0, -1, float("nan"), float("inf"), "1,5", None])
def test_a_time_that_is_not_a_positive_number_is_a_failure(time):
    with pytest.raises(CaseError, match="zero or not a number"):
        read_timing(output({"real_time": 5}, {"real_time": time}))


@given(st.binary(max_size=80))
def test_garbage_is_never_a_timing(noise):
    with pytest.raises(CaseError):
        read_timing(Completed(0, b'{"name":' + noise, noise))


@data_files("tools/iree-benchmark-module/*.stdout.json")
def test_real_output_of_2023_and_today(path):
    timing = read_timing(
        Completed(
            0,
            path.read_bytes(),
            path.with_name(path.name.replace("stdout.json", "stderr.txt")).read_bytes(),
        )
    )
    rows = json.loads(path.read_text())["benchmarks"]
    assert timing.latency_ns == pytest.approx(
        next((r for r in rows if r["name"].endswith("median")), rows[0])["real_time"]
    )
    assert set(timing.allocator) == {"host", "device"}


def recorded(name):
    run = json.loads(data(f"tools/iree-benchmark-module/{name}.run.json").read_text())
    return Completed(run["status"], run["stdout"].encode(), run["stderr"].encode())


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("filter_none", "no timing"),
        ("missing_input", "expected 2 arguments"),
        ("multi", "several functions"),
        ("version_mismatch", "required module features"),
        ("missing_driver", "without the driver metal"),
        ("truncated_module", "out of bounds"),
        ("cuda_absent", "libcuda"),
        ("wrong_shape", "mismatch"),
    ],
)
def test_real_failures_name_their_cause(name, cause):
    with pytest.raises(CaseError, match=cause):
        read_timing(recorded(name))


def test_a_profile_is_shared_out_over_the_calls_that_it_holds():
    assert "--benchmark_min_warmup_time=0" in counted_flags(5)
    in_batches_of_four = output({"real_time": 1, "iterations": 8})
    assert calls_made(in_batches_of_four, 5) == 8


def test_dispatch_rows_are_not_samples():
    done = recorded("dispatch_stats_json")
    assert read_timing(done).latency_ns == pytest.approx(451175.1)
    assert [(d.calls, d.share) for d in read_dispatch_statistics(done.text)] == [(1, 1)]
