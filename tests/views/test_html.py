"""The data in the page. `test_reports.py` shows the page itself in a browser."""

import json
import re
from pathlib import Path

from ireebench_async.core.events import Conclusion
from ireebench_async.core.result import Dispatch, Launch
from ireebench_async.record.history import Point
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.views.html import html_report
from ireebench_async.views.report import Report
from tests.samples import result


def rows_in_page(*results, **fields):
    page = html_report(
        Report(Path("runs/1"), Conclusion(0, ""), results=list(results), **fields), Path("reports")
    ).decode()
    data = re.search(r'<script id="data" type="application/json">(.*?)</script>', page)[1]
    return json.loads(data)["results"]


def point(time, median, os_build="14", confirmed=None):
    return Point(time, time, f"c{time}", median, None, json.dumps({"os": os_build}), confirmed)


def test_a_timing_comes_with_its_launches_dispatches_and_a_link_to_its_trace():
    timed = result(
        100,
        case="m",
        verified=True,
        launches=(Launch(latency_ns=99.6), Launch(latency_ns=150, throttled="hot")),
        dispatches=(Dispatch("conv", 2, 80, 0.8),),
        trace="traces/a b.tracy",
    )
    (row,) = rows_in_page(timed)
    assert row == {
        "device": "phone",
        "case": "m",
        "status": "ok",
        "median": 100,
        "interval": [99, 101],
        "notes": "verified, 1 throttled left out, traced",
        "launches": [[100, None], [150, "hot"]],
        "dispatches": [["conv", 2, 80, 0.8]],
        "trace": "./../runs/1/traces/a%20b.tracy",
    }


def test_an_expected_failure_is_marked_and_its_error_cannot_end_the_script():
    failed = result(case="m", status="failed", error="</script>")
    (row,) = rows_in_page(failed, verdict=NightlyVerdict(expected_failures=[("phone", "m")]))
    assert (row["status"], row["error"]) == ("expected failure", "</script>")


def test_the_history_marks_confirmed_slowdowns_and_new_software():
    points = [point(1, 100), point(2, 150, confirmed=1.5), point(3, 150, os_build="15")]
    (row,) = rows_in_page(result(150, case="m"), series={("phone", "m", "latency_ns"): points})
    assert row["history"] == [
        [100, "c1", False, None],
        [150, "c2", True, None],
        [150, "c3", False, "os: 14 -> 15"],
    ]
