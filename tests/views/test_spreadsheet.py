import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.result import Interval
from ireebench_async.views.spreadsheet import old_results_csv, runs_csv, to_csv
from tests.samples import result


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def written(cell):
    (row,) = rows_of(to_csv(["cell", "other"], [[cell, 1]]))
    return row["cell"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\tx", "\rx"])
def test_text_that_starts_like_a_formula_gets_an_apostrophe(text):
    assert written(text) == "'" + text


@pytest.mark.parametrize(
    ("cell", "expected"),
    [(-1.5, "-1.5"), (0, "0"), (None, ""), (True, "true"), (False, "false"), ("a=b", "a=b")],
)
def test_other_cells_stay_what_they_are(cell, expected):
    assert written(cell) == expected


@given(st.text('a=+-@ \t\r\n",'))
def test_any_text_reads_back_whole_and_never_as_a_formula(text):
    cell = written(text)
    assert cell.removeprefix("'") == text
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def results_csv(results):
    return runs_csv([("night1", results)])


def test_a_row_keeps_the_released_columns_in_place_with_times_in_milliseconds():
    timed = result(2e6, cores="big", mask="c0", threads=2, cpu_time_ns=4e6, peak_memory_bytes=99)
    header, row = results_csv([timed]).splitlines()
    assert header.startswith(
        "device,model,case,runtime,variant,driver,cores,mask,threads,status,"
        "latency_ms,low_ms,high_ms,cpu_time_ms,peak_memory_bytes,"
        "ratio_to_best,standing,verified,noisy,pinned,error,"
    )
    assert row.startswith(
        "phone,m,m/iree/default/local-task/big,iree,default,local-task,big,0xc0,2,ok,"
        "2.0,1.98,2.02,4.0,99,"
        "1.0,,,false,false,,"
    )


def test_a_row_says_which_run_it_is_of_and_has_every_metric():
    metrics = {"load_ns": Interval(2500.2, 2400, 2600), "energy_j": Interval(0.00123, 0.001, 0.002)}
    (row,) = rows_of(results_csv([result(2e6, metrics=metrics, commit="abc", finished=86400.5)]))
    assert (row["run"], row["commit"], row["time"]) == (
        "night1",
        "abc",
        "1970-01-02T00:00:00+00:00",
    )
    assert (row["load_ns"], row["load_ns_low"], row["energy_j"], row["p99_ns"]) == (
        "2500",
        "2400",
        "0.00123",
        "",
    )


def test_rows_are_ranked_and_a_failure_has_no_numbers():
    rows = rows_of(results_csv([result(status="failed", error="no"), result(4e6), result(3e6)]))
    assert [row["latency_ms"] for row in rows] == ["3.0", "4.0", ""]
    assert [row["ratio_to_best"] for row in rows] == ["1.0", "1.3333", ""]
    assert [row["error"] for row in rows] == ["", "", "no"]


def test_the_old_mobile_columns():
    lite = result(2e6, runtime="litert", driver="xnnpack", mask="f", peak_memory_bytes=5000)
    failed = result(status="failed", variant="mmt4d")
    assert old_results_csv([lite, failed], mobile=True).splitlines() == [
        "device,model,runtime,driver/delegate,taskset,threads,"
        "latency (ms),vmhwm (KB),vmrss (KB),rssfile (KB)",
        "phone,m,tflite,xnnpack,0F,1,2.0,4,,",
        "phone,m_mmt4d,iree,local-task,,1,,,,",
    ]


def test_the_old_desktop_columns_have_no_taskset():
    (row,) = rows_of(old_results_csv([result(2e6, mask="f", threads=4)], mobile=False))
    assert "taskset" not in row
    assert row["threads"] == "4"
