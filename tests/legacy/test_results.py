import json
import os
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import Interval, Launch
from ireebench_async.legacy.results import device_info, old_results, read_old_results
from tests.samples import profile, result

PROFILES = {"phone": profile()}


def measured(*latencies, **fields):
    launches = tuple(Launch(latency_ns=latency) for latency in latencies)
    return result(latencies[0], **{"launches": launches} | fields)


def exported(timing, known=None, formats=None):
    document, _ = old_results([timing], PROFILES, "abc", known or {}, formats or {})
    (benchmark,) = document["benchmarks"]
    return benchmark


def imported(document):
    path = Path("old.json")
    path.write_text(json.dumps(document))
    os.utime(path, (1000, 1000))
    return read_old_results(path)


def old_file(median, unit="ns", **metrics):
    info = {"name": "Net", "runner": "iree-vulkan", "device_info": {"model": "Pixel"}}
    metrics["real_time"] = {"median": median, "unit": unit}
    return {"commit": "abc", "benchmarks": [{"info": info, "metrics": metrics}]}


def test_statistics_are_over_the_launches_that_were_not_throttled():
    launches = (
        Launch(latency_ns=100, cpu_time_ns=10),
        Launch(latency_ns=9000, cpu_time_ns=900, throttled="hot"),
        Launch(latency_ns=110, cpu_time_ns=10),
        Launch(latency_ns=150, cpu_time_ns=10),
    )
    metrics = exported(result(110, launches=launches))["metrics"]
    assert metrics["real_time"] == {"mean": 120, "median": 110, "stddev": 26, "unit": "ns"}
    assert metrics["cpu_time"] == {"mean": 10, "median": 10, "stddev": 0, "unit": "ns"}


def test_a_single_launch_gives_its_repetitions():
    rows = [
        {"run_type": "iteration", "real_time": 1, "time_unit": "us"},
        {"run_type": "iteration", "real_time": 3, "time_unit": "us"},
        {"run_type": "aggregate", "real_time": 99, "time_unit": "us"},
    ]
    metrics = exported(measured(2000, raw={"benchmarks": rows}))["metrics"]
    assert metrics["real_time"] == {"mean": 2000, "median": 2000, "stddev": 1414, "unit": "ns"}


def test_rows_of_dispatches_are_no_repetitions():
    call = {"run_type": "iteration", "real_time": 2, "time_unit": "us"}
    dispatch = call | {"real_time": 1, "calls": 1, "percent": 50}
    metrics = exported(measured(2000, raw={"benchmarks": [call, dispatch]}))["metrics"]
    assert metrics["real_time"]["median"] == 2000


def test_the_repetitions_of_a_throttled_last_launch_are_not_exported():
    launches = (Launch(latency_ns=100), Launch(latency_ns=9000, throttled="hot"))
    raw = {"benchmarks": [{"run_type": "iteration", "real_time": 9000, "time_unit": "ns"}]}
    metrics = exported(result(100, launches=launches, raw=raw))["metrics"]
    assert metrics["real_time"]["median"] == 100


def test_allocator_counters_that_are_not_known_are_zero():
    metrics = exported(measured(100, allocator={"device": {"peak": 64}}))["metrics"]
    zeros = {"peak": 0, "allocated": 0, "freed": 0, "live": 0, "unit": "bytes"}
    assert metrics["host_memory"] == zeros
    assert metrics["device_memory"] == zeros | {"peak": 64}


def test_an_ordinary_case_gets_an_info_made_for_it():
    timing = measured(100, case="m", driver="local-sync", cores="big", pool="p")
    info = exported(timing, formats={"m": "tflite"})["info"]
    assert info["name"] == "m @ pool:p"
    assert info["runner"] == "iree-llvm-cpu-sync"
    assert info["model_source"] == "ModelSourceType.EXPORTED_TFLITE"
    assert info["bench_mode"] == ["1-thread", "big-cores"]


def test_a_case_from_an_old_config_keeps_its_info_and_what_it_says_of_the_device():
    known = {"m": {"name": "Old name", "device_info": {"model": "c2"}}}
    info = exported(measured(100, case="m"), known)["info"]
    assert info["name"] == "Old name"
    assert info["device_info"]["model"] == "c2"
    assert info["device_info"]["platform_type"] == "Android"


def test_timings_that_the_old_readers_cannot_hold_are_counted_and_failures_are_not():
    results = [
        measured(100, case="b"),
        measured(100, case="a"),
        measured(100, driver="hip"),
        measured(100, runtime="litert"),
        measured(100, device="never probed"),
        result(status="failed"),
    ]
    document, left_out = old_results(results, PROFILES, "abc", {}, {})
    names = [benchmark["info"]["name"] for benchmark in document["benchmarks"]]
    assert names == ["a @ phone", "b @ phone"]
    assert left_out == 3


def test_device_names_are_hyphenated_and_a_software_gpu_is_passed_over():
    gpus = (Gpu(name="llvmpipe", software=True), Gpu(name="Adreno (TM) 740"))
    info = device_info(profile(model="Pixel 6 Pro", gpus=gpus), None)
    assert info["model"] == "Pixel-6-Pro"
    assert info["gpu_name"] == "Adreno-740"


def test_an_imported_median_is_in_nanoseconds():
    record = imported(old_file(1.5, "ms"))
    (timing,) = record.results
    assert record.label == "abc"
    assert (timing.device, timing.case, timing.driver) == ("Pixel", "Net", "vulkan")
    assert timing.latency_ns == Interval(1.5e6, 1.5e6, 1.5e6)


def test_an_imported_vmvx_case_keeps_its_driver():
    document = old_file(1)
    document["benchmarks"][0]["info"]["runner"] = "iree-vmvx-sync"
    assert imported(document).results[0].driver == "local-sync"


@pytest.mark.parametrize("median", [0, -1, "nan", "inf"])
def test_an_impossible_median_is_a_failure(median):
    (timing,) = imported(old_file(median)).results
    assert timing.status == "failed"
    assert timing.latency_ns is None


def test_an_import_is_dated_by_its_first_benchmark_or_else_by_its_file():
    date = datetime(2023, 5, 24, 12, tzinfo=UTC)
    dated = old_file(1, raw_data={"context": {"date": date.isoformat()}})
    assert imported(dated).time == date.timestamp()
    assert imported(old_file(1)).time == 1000


def test_another_kind_of_file_is_refused():
    with pytest.raises(UsageError, match="old result files: it lacks the key 'benchmarks'"):
        imported({"commit": "abc"})


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(1, 10**12), min_size=3, max_size=3))
def test_a_median_survives_export_and_import(latencies):
    (timing,) = imported({"benchmarks": [exported(measured(*latencies))]}).results
    assert timing.latency_ns.median == sorted(latencies)[1]
