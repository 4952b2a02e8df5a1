"""Runs whose results do not all stay in memory."""

import json
import re
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from ireebench_async.core.events import Conclusion
from ireebench_async.record import shelf
from ireebench_async.record.state import RunState
from ireebench_async.record.verdict import NightlyVerdict
from ireebench_async.support.files import to_json
from ireebench_async.views import report
from ireebench_async.views.html import html_report
from ireebench_async.views.junit import junit_report
from ireebench_async.views.text_reports import markdown_report
from tests.samples import result


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(1, 9))), st.integers(0, 6))
def test_it_holds_each_cases_latest_wherever_it_keeps_them(timings, most):
    kept = shelf.Shelf()
    plain = {}
    with patch.object(shelf, "_MOST_IN_MEMORY", most):
        for case, median in timings:
            plain["phone", case] = result(float(median), case=case)
            kept.put(plain["phone", case])
    kept.keep_only(lambda brief: brief.latency_ns.median != 5)
    plain = {key: each for key, each in plain.items() if each.latency_ns.median != 5}
    assert list(kept.lines()) == list(map(to_json, plain.values()))
    assert list(map(to_json, kept.load_all())) == list(kept.lines())
    assert list(kept.briefs) == list(plain)


def test_a_large_report_lists_every_case_and_splits_no_contest(monkeypatch, tmp_path):
    monkeypatch.setattr(shelf, "_MOST_IN_MEMORY", 1)
    monkeypatch.setattr(report, "_MOST_DETAILED", 2)
    state = RunState()
    for variant, median in (("slow", 900), ("middling", 500), ("fast", 100)):
        for model in "abc":
            case = f"{model}/iree/{variant}/local-task/big"
            state.add(result(median, model=model, variant=variant, case=case))
    state.add(result(case="last", model="last", status="failed", error="it crashed"))
    made = report.report_of(tmp_path, None, state, NightlyVerdict(), Conclusion(1, "One missing"))

    assert [each.model for each in made.results] == ["a", "b"] * 3
    markdown = markdown_report(made)
    assert "Only 6 of the 10 cases" in markdown
    assert "it crashed" in markdown
    assert junit_report(made).count("<testcase") == 10
    page = re.search(r'id="data"[^>]*>(.*?)</script>', html_report(made, tmp_path).decode())[1]
    assert sum("median" in row for row in json.loads(page)["results"]) == 9
