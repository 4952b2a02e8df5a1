import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from ireebench_async.core.events import CaseFinished
from ireebench_async.core.result import Interval, Launch, Result
from ireebench_async.support.files import to_json

HOSTILE = "</script><img src=x onerror=alert(1)> | **b** [l](http://x) @team `c`\n# h \x1b[2J\x00"


def write_run(count):
    common = {
        "model": "m",
        "runtime": "iree",
        "variant": "default",
        "driver": "local-task",
        "started": 1.0,
        "finished": 2.0,
    }
    results = [Result(device="constructor", case=HOSTILE, status="failed", error=HOSTILE, **common)]
    results += [
        Result(
            device=f"d{n % 50}",
            case=f"case{n}",
            status="ok",
            latency_ns=Interval(n + 10, n + 9, n + 11),
            trace="traces/a b.tracy",
            launches=(Launch(latency_ns=n + 9), Launch(latency_ns=n + 11)),
            **common,
        )
        for n in range(count)
    ]
    Path("run").mkdir()
    Path("run/events.jsonl").write_bytes(
        b"".join(to_json(CaseFinished(result)) for result in results)
    )


def test_the_page_works_offline_with_5000_results_and_keeps_text_as_text(cli, needs):
    needs("chromium")
    write_run(5000)
    cli("report", "run", "--html=r.html")
    problems, requests = [], []
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.on("pageerror", problems.append), page.on("dialog", problems.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := f"file://{os.getcwd()}/r.html")
        assert page.locator("h2").all_inner_texts() == [
            "What changed",
            "Cases by device",
            "Timeline",
            "What is missing",
        ]
        assert page.locator("tr.case").count() == 200 and page.locator("img").count() == 0
        assert "</script><img src=x" in page.locator("#missing").inner_text()
        page.fill("#filter", "case4999")
        page.locator("tr.case td").first.click()
        assert page.locator("tr.detail circle").count() == 2
        assert page.locator("tr.case a").get_attribute("href") == "./run/traces/a%20b.tracy"
    assert (problems, requests) == ([], [address])


def test_markdown_and_junit_keep_text_as_text(cli):
    write_run(5000)
    cli("report", "run", "--markdown=r.md", "--junit=r.xml")
    text = Path("r.md").read_text()
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert len(text) < 65_000 and "@team" not in html and "&lt;img src=x" in html
    assert not any(tag in html for tag in ("<img", "<a ", "<strong", "<code", "<h1"))
    root = ElementTree.parse("r.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("5001", "1") and "<img" in root.find(
        ".//failure"
    ).get("message")
