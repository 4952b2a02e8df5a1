from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from ireebench_async.core.difference import Difference, Growth
from ireebench_async.core.events import Conclusion
from ireebench_async.core.generation import PREFILL
from ireebench_async.core.result import Launch, Ratio
from ireebench_async.record.conclusion import ALL_CLEAR
from ireebench_async.record.verdict import Affected, AlertGroup, NightlyVerdict, Suspect
from ireebench_async.views.junit import junit_report
from ireebench_async.views.report import Report, night_items
from ireebench_async.views.text_reports import markdown_report, night_summary
from tests.samples import result

SLOWDOWN = Suspect(
    device="phone",
    case="slow",
    outcome="confirmed",
    against_history=1.6,
    ratio=Ratio(1.5, 1.4, 1.6),
    dispatches=(Growth("conv", 100, 500), Growth("pack", 0, 95), Growth("add", 10, 15)),
)
MEASURED = Conclusion(0, "1 case measured")
DETAILS = (
    "between +40.0% and +60.0%; conv: 100 ns -> 500 ns; pack: new -> 95 ns; add: 10 ns -> 15 ns"
)


@pytest.fixture
def night():
    """A report with one of everything."""
    verdict = NightlyVerdict(
        suspects=[SLOWDOWN], expected_failures=[("phone", "known")], warnings=["it was hot"]
    )
    return Report(
        Path("run"),
        Conclusion(3, "1 confirmed slowdown; 2 cases missing"),
        results=[
            result(case="gpu", status="skipped", error="no GPU"),
            result(case="known", status="failed", error="as ever"),
            result(case="broken", status="failed", error="crashed"),
            result(1500, case="slow", commit="abc", confidence=0.95, verified=True),
            result(2e9, case="fine", device="host"),
        ],
        failed_devices={"tablet": "unplugged"},
        never_run=[("tablet", "late")],
        verdict=verdict,
        changed=night_items(verdict),
    )


def failing_with(text):
    return Report(Path("run"), MEASURED, results=[result(case=text, status="failed", error=text)])


def test_markdown_says_what_changed_what_is_missing_and_the_timings(night):
    headline, *blocks = markdown_report(night).split("\n\n")
    assert headline == f"## {night.headline}"
    assert "\n".join(blocks).splitlines() == [
        "2 ok, 2 failed, 1 skipped at abc.",
        "Warning: it was hot.",
        "### What changed",
        "| change | device | case | finding | details |",
        "|---|---|---|---|---|",
        f"| +50.0% | phone | slow | confirmed by A/B | {DETAILS.replace('>', '&gt;')} |",
        "### What is missing",
        "| status | cause | why | cases |",
        "|---|---|---|---|",
        "| **FAILED** | device | unplugged | everything on tablet |",
        "| **FAILED** |  | crashed | broken on phone |",
        "| expected failure |  | as ever | known on phone |",
        "| not run |  | the run ended first | late on tablet |",
        "### Models against devices",
        "| case | host | phone | tablet |",
        "|---|--:|--:|--:|",
        "| broken |  | **FAILED** |  |",
        "| fine | 2.000 s |  |  |",
        "| known |  | expected failure |  |",
        "| late |  |  | not run |",
        "| slow |  | 1.500 us |  |",
        "<details><summary>Each timing, with its interval and its notes</summary>",
        "| device | case | latency | interval | notes |",
        "|---|---|---|---|---|",
        "| host | fine | 2.000 s |  | not verified |",
        "| phone | slow | 1.500 us | ±1.0% | verified |",
        "</details>",
        "### What does not fit",
        "| status | cause | why | cases |",
        "|---|---|---|---|",
        "| skipped |  | no GPU | gpu on phone |",
    ]


def test_markdown_has_no_empty_sections():
    report = Report(Path("run"), MEASURED)
    assert markdown_report(report) == f"## {report.headline}\n\n0 ok, 0 failed, 0 skipped.\n"


def test_a_long_section_is_cut_and_counts_what_it_left_out():
    text = markdown_report(
        Report(Path("run"), MEASURED, results=[result(100, model=f"m{n}") for n in range(1000)])
    )
    shown = text.count("| phone |")
    assert len(text) < 16_000
    assert text.endswith(f"|\n\n{1000 - shown} more are in the HTML report.\n")


def test_names_numbers_and_addresses_do_not_become_links():
    text = markdown_report(failing_with("@team #12 http://x www.y"))
    assert "| @&#8203;team #&#8203;12 http:&#8203;//x www&#8203;.y |" in text


@given(st.text("ab \n\\`*_[]()|~!<>&#@", max_size=20))
def test_any_text_shows_in_markdown_as_itself(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(markdown_report(failing_with(text)))
    last_cell = [token for token in tokens if token.type == "inline"][-2]
    assert {child.type for child in last_cell.children} <= {"text"}
    shown = "".join(child.content for child in last_cell.children)
    assert shown.replace("\N{ZERO WIDTH SPACE}", "") == " ".join(text.split())


def test_junit_fails_slowdowns_failures_and_cases_that_never_ran(night):
    root = ElementTree.fromstring(junit_report(night))
    problems = {}
    for test in root.iter("testcase"):
        problems[test.get("name")] = [(child.tag, child.get("message")) for child in test]
    assert problems == {
        "fine": [],
        "gpu": [("skipped", "no GPU")],
        "known": [("skipped", "as ever")],
        "broken": [("failure", "crashed")],
        "slow": [("failure", f"50.0% slower; {DETAILS}")],
        "late": [("failure", "never run")],
    }


def test_junit_counts_for_each_device_and_gives_latencies_in_seconds(night):
    root = ElementTree.fromstring(junit_report(night))
    always = {"errors": "0"}
    seconds = [float(group.attrib.pop("time")) for group in [root, *root]]
    assert seconds[0] == sum(seconds[1:]) == 2
    assert [group.attrib for group in [root, *root]] == [
        {"name": "ireebench", "tests": "6", "failures": "3", **always},
        {"name": "phone", "tests": "4", "failures": "2", "skipped": "2", **always},
        {"name": "host", "tests": "1", "failures": "0", "skipped": "0", **always},
        {"name": "tablet", "tests": "1", "failures": "1", "skipped": "0", **always},
    ]
    assert root.find(".//testcase[@name='broken']/failure").text == "crashed"
    assert root.find(".//testcase[@name='slow']").get("time") == "0.000001500"


def test_junit_drops_only_the_characters_that_xml_cannot_hold():
    root = ElementTree.fromstring(junit_report(failing_with('<a b="&">\x00\x1b\uffff é')))
    assert root.find(".//failure").get("message") == '<a b="&"> é'


def alerted(next_command="ireebench compare a b"):
    differences = (Difference("compiler", "1 -> 2"), Difference("OS build", "14 -> 15", False))
    group = AlertGroup(
        id=7,
        commit="new",
        since="new",
        last_good="old",
        cause="compiler: 1 -> 2",
        differences=differences,
        unchanged=("model", "inputs"),
        cases=(Affected("phone", "slow", "latency_ns", 1.5, 7),),
        accept_command="ireebench history accept alert:7",
        next_command=next_command,
    )
    return NightlyVerdict(alerts=[group], suspects=[replace(SLOWDOWN, alert=7)])


def test_an_alert_begins_with_its_cause_and_ends_with_a_command():
    assert night_summary(alerted()).splitlines() == [
        "Alert 7: latency +50.0% in slow on phone",
        "  Cause: compiler: 1 -> 2",
        "  Since new. Last good: old",
        "  Also changed, but not the cause: OS build: 14 -> 15",
        "  The same: model and inputs",
        "    change  case  device  range",
        "    +50.0%  slow  phone   +40.0% to +60.0%",
        "  Where slow on phone changed:",
        "    dispatches  before   after   change",
        "    conv        100 ns  500 ns  +400 ns",
        "    pack           new   95 ns   +95 ns",
        "    add          10 ns   15 ns    +5 ns",
        "  If it is intended: ireebench history accept alert:7",
        "  Next: ireebench compare a b",
    ]


def test_a_case_cannot_break_out_of_the_next_command():
    command = "ireebench compare --only '\n```\n# @team'"
    tokens = MarkdownIt().parse(markdown_report(Report(Path(), MEASURED, verdict=alerted(command))))
    assert [token.content for token in tokens if token.type == "fence"] == [f"{command}\n"]


def test_markdown_names_the_winner_with_bars():
    launches = (Launch(latency_ns=1),) * 3
    results = [
        result(ns, case=f"m/{name}", launches=launches) for name, ns in {"a": 400, "b": 100}.items()
    ]
    text = markdown_report(Report(Path(), MEASURED, results=results))
    assert "**winner: b**" in text
    assert f"| 1.00x | {'█' * 5} |" in text
    assert f"| 4.00x | {'█' * 20} |" in text


def test_a_quiet_night_still_shows_its_warnings():
    summary = night_summary(NightlyVerdict(headline=ALL_CLEAR, warnings=["it was hot"]))
    assert summary == "Nothing got slower.\nwarning: it was hot"


def test_a_rate_that_fell_has_a_minus_with_or_without_a_rerun():
    fell = replace(SLOWDOWN, metric=PREFILL, against_history=1.25, ratio=None, alert=7)
    known = NightlyVerdict(suspects=[replace(fell, outcome="known")])
    assert [item.change for item in night_items(known)] == ["-20.0% prefill"]
    assert "-20.0%  prefill" in night_summary(replace(alerted(), suspects=[fell]))
