"""`ireebench report` on a large run, with text that tries to be markup."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from ireebench_async.core.events import CaseFinished
from ireebench_async.core.result import Interval, Launch
from ireebench_async.support.files import to_json
from tests.helpers import BROWSER_FLAGS
from tests.samples import result

HOSTILE = "</script><img src=x onerror=alert(1)> | **b** [l](http://x) @team `c`\n# h \x1b[2J\x00"
SPAN = {"started": 1.0, "finished": 2.0}


def timing(number):
    return result(
        device=f"d{number % 50}",
        case=f"case{number}",
        latency_ns=Interval(number + 10, number + 9, number + 11),
        trace="traces/a b.tracy",
        launches=(Launch(latency_ns=number + 9), Launch(latency_ns=number + 11)),
        **SPAN,
    )


def write_run(timings):
    # Every object in JavaScript has a "constructor".
    failure = result(device="constructor", case=HOSTILE, status="failed", error=HOSTILE, **SPAN)
    events = map(CaseFinished, [failure, *map(timing, range(timings))])
    Path("run").mkdir()
    Path("run/events.jsonl").write_bytes(b"".join(map(to_json, events)))


def test_the_page_works_offline_with_5000_results_and_keeps_text_as_text(cli, needs):
    needs("chromium")
    write_run(5000)
    cli("report", "run", "--html=r.html")
    address = f"file://{Path.cwd()}/r.html"
    problems = []
    requests = []
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS).new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        headings = page.locator("h2").all_inner_texts()
        assert headings == [
            "What is missing",
            "Models against devices",
            "Which is fastest",
            "Cases by device",
            "Timeline",
        ]
        assert page.locator("tr.case").count() == 200
        assert page.locator("img").count() == 0
        assert "</script><img src=x" in page.locator("#missing").inner_text()

        page.fill("#filter", "case4999")
        page.locator("tr.case td").first.click()
        assert page.locator("tr.detail circle").count() == 2
        assert page.locator("tr.case a").get_attribute("href") == "./run/traces/a%20b.tracy"
    assert problems == []
    assert requests == [address]


def test_markdown_and_junit_keep_text_as_text(cli):
    write_run(5000)
    cli("report", "run", "--markdown=r.md", "--junit=r.xml")

    markdown = Path("r.md").read_text()
    assert len(markdown) < 65_000
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "&lt;img src=x" in html
    for live in ("@team", "<img", "<a ", "<strong>b", "<code", "<h1"):
        assert live not in html

    root = ElementTree.parse("r.xml").getroot()
    assert root.get("tests") == "5002"
    assert root.get("failures") == "2"  # a case, and the run, which has no end
    assert "<img" in root.find(".//failure").get("message")
