"""Each page and each action in Chromium, over real nights on the testbed."""

import re
import signal
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from ireebench_async.record.history import RunRecord, open_history
from ireebench_async.testbed.devices import wait_until
from ireebench_async.testbed.stand_in import write_module
from tests.helpers import (
    QUICK,
    STAND_IN,
    TRACED_TOOLS,
    WHEEL_TOOLS,
    assert_left_clean,
    elementwise,
    tools_with,
    wait_for_tool,
)
from tests.samples import result

FLAGS = ["m.vmfb", "--launches=3", "--repetitions=25", "--cooldown=0"]
STALLING = "[ ! -e /tmp/stall ] || sleep 301"
HOSTILE = "<img src=x onerror=alert(1)><a href='//x'>%{y}</a> & ?#=+"
PAGES = ("/", "/series", "/compare", "/grid", "/lab", "/jobs", "/search?q=m")


def measure(cli, commit, latency_us, command="nightly", status=0):
    write_module(Path("m.vmfb"), latency_us=latency_us, hold_ms=1, salt=sum(commit.encode()))
    own = ["--no-trace"] if command == "nightly" else []
    return cli.sweep(command, *FLAGS, *own, f"--commit={commit}", status=status)


def visit(page, address):
    page.goto(address)
    settle(page)


def settle(page):
    page.wait_for_selector("main:not([aria-busy]) > *")


def act(page, action, state="done"):
    page.get_by_role("button", name=action, exact=True).click()
    card = page.locator(".job", has_text=f": {action.lower()}").first
    expect(card.locator("h3 .state")).to_have_text(state)
    return card


def test_a_night_is_triaged_and_followed_up(lab, cli, serve, page):
    lab.add_phone(tools=STAND_IN)
    lab.add_host(tools=STAND_IN)
    served = serve(*cli.devices)
    visit(page, served.address)
    assert "token" not in page.url
    expect(page.locator("main")).to_contain_text("Nothing has been measured yet")

    # These write while it serves.
    measure(cli, "c1", 1000)
    measure(cli, "c2", 1000, command="run")
    measure(cli, "c3", 1300, command="run")
    measure(cli, "c4", 1300, status=3)
    expect(page.locator("#news")).to_be_visible()
    expect(page.locator("main")).to_contain_text("Nothing has been measured yet")
    page.keyboard.press("r")
    expect(page.locator(".alert")).to_contain_text(re.compile(r"\+[23]\d\.\d%.* on 2 devices"))

    page.keyboard.type("jx")
    page.get_by_label("Note").fill("<b>mine</b>")
    page.get_by_label("Link").fill("https://example.org/1")
    page.keyboard.press("Escape")
    page.keyboard.press("a")
    expect(page.locator(".alert .state")).to_have_text("acknowledged")
    expect(page.locator(".alert .note")).to_have_text("<b>mine</b>")
    page.keyboard.press("u")
    expect(page.locator(".alert .state")).to_have_text("open")

    page.locator(".alert a").click()
    expect(act(page, "Confirm")).to_contain_text("2 slower")
    expect(act(page, "Bisect")).to_contain_text("The first that is slower is c3")
    expect(act(page, "Rerun")).to_contain_text(re.compile(r"1\.[23]\d+ ms now, 1\.[23]\d+ ms then"))
    for decision, state in (
        ("Fixed", "fixed, unverified"),
        ("Noise", "noise"),
        ("Accept", "accepted"),
    ):
        page.get_by_role("button", name=decision, exact=True).click()
        expect(page.locator(".night .state")).to_have_text(state)
        page.locator(".decisions").get_by_role("button", name="Undo").click()
        expect(page.locator(".night .state")).to_have_text("open")
    expect(page.locator(".job")).to_have_count(3)

    page.keyboard.type("gc")
    expect(page.locator("h1")).to_have_text("0 faster, 2 slower, 0 same")
    assert page.url.endswith("/compare?a=c1&b=c4")
    expect(page.locator(".contrast .spark")).to_have_count(2)
    page.keyboard.type("gg")
    expect(page.locator(".cell .value")).to_have_text([re.compile(r"1\.[23]\d+ ms")] * 2)
    page.keyboard.type("/c3\n")
    expect(page.locator("main h2")).to_have_text(["Runs"])

    measure(cli, "c5", 1000)
    page.keyboard.type("gi")
    expect(page.locator("section")).to_contain_text("recovered at c5")
    assert_left_clean(lab)


def test_a_point_of_real_iree_is_opened_traced_and_found_again_by_its_address(
    lab, cli, serve, page
):
    lab.add_phone(tools=WHEEL_TOOLS, traced_tools=TRACED_TOOLS)
    for _ in range(3):
        cli.sweep(elementwise("f"), *QUICK)
    served = serve()
    visit(page, served.address)
    page.get_by_role("link", name="Series").click()
    page.locator("main li a").click()
    expect(page.locator(".chart .point")).to_have_count(3)

    def middle(number):
        box = page.locator(".chart .point").nth(number).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    x, y = middle(1)
    page.mouse.move(x - 60, y)
    page.mouse.down()
    page.mouse.move(x + 60, y, steps=5)
    page.mouse.up()
    page.wait_for_url(re.compile("zoom="))
    page.reload()
    settle(page)
    start, end = page.evaluate("document.querySelector('.chart').layout.xaxis.range")
    times = page.evaluate("document.querySelector('.chart').data[0].x")
    assert times[0] < start < times[1] < end < times[2]
    page.mouse.move(*middle(1), steps=3)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.click(*middle(1))
    expect(page.locator("#point")).to_contain_text(
        re.compile(r"°C.*ireebench replay \S+/run1 f/", re.S)
    )
    page.reload()
    expect(page.locator("#point")).to_contain_text("/run1 f/")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#point")).to_contain_text("/run2 f/")
    expect(page.locator("#point .actions")).to_contain_text("no earlier build")

    card = act(page, "Trace")
    expect(card).to_contain_text("elementwise")
    trace = served.http.get(card.get_by_role("link", name="Tracy trace").get_attribute("href"))
    assert trace.content.startswith(b"tr\xfdP")


def test_the_lab_is_live_and_jobs_end_when_cancelled_or_cut_off(lab, cli, serve, page, own_cache):
    host = lab.add_host(tools=tools_with(STALLING))
    other_host = lab.add_host(tools=STAND_IN)
    lab.add_phone(tools=STAND_IN)
    measure(cli, "c1", 1000)
    served = serve(*cli.devices)
    visit(page, served.address)
    page.get_by_role("link", name="Lab").click()
    rows = {name: page.locator("tr", has_text=name) for name in lab.machines}
    expect(rows["phone1"]).to_contain_text(re.compile(r"ready\d+ °C\d+%"))
    page.evaluate("window.kept = document.querySelector('tbody tr')")

    (host.root / "tmp/stall").touch()
    sweep = cli.start(*FLAGS, "--device=host1")
    expect(rows["host1"]).to_contain_text(re.compile(r"running.*@.*m/iree"))
    expect(page.locator(".card")).to_contain_text("0 of 1 case")
    other_host.kill()
    expect(rows["host2"]).to_contain_text("offline")
    assert page.evaluate("kept.isConnected")
    page.locator(".card a").click()
    expect(page.locator(".log")).to_contain_text("starting on 1 device")
    sweep.process.kill()
    expect(page.locator("h1 .state")).to_have_text("cut off")

    (line,) = served.get("series", case="m", device="host1")["lines"]
    subject = {"series": line["id"], "run": line["points"][0]["run"]}

    def start_and_stall():
        job = served.start("rerun", **subject)
        wait_until(
            lambda: "running" in str(served.get(f"jobs/{job}")["sweeps"]).partition("devices")[2],
            "its lease",
        )
        wait_for_tool(host)
        return job

    job = start_and_stall()
    assert served.http.post("/api/jobs", json={"action": "rerun", **subject}).status_code == 409
    visit(page, f"{served.root}/jobs/{job}")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".job h3 .state")).to_have_text("cancelled")
    wait_until(
        lambda: not any("301" in line for line in host.processes().values()), "the tool's end"
    )

    job = start_and_stall()
    page.goto("about:blank")
    served.run.process.send_signal(signal.SIGKILL)
    served.run.process.wait()
    visit(page, serve().address.replace("/?", "/jobs?"))
    expect(page.locator(".job h3 .state")).to_have_text(["cut off", "cancelled"])
    assert_left_clean(lab)


def test_a_bisection_goes_through_commits_with_the_servers_own_build_command(lab, cli, serve):
    def git(*words):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", "-C", "repo"]
        return subprocess.check_output([*command, *words], text=True).strip()

    lab.add_host(tools=STAND_IN)
    commits = []
    for number, latency_us in enumerate([1000, 1000, 1300, 1300]):
        write_module(Path("repo/m.vmfb"), latency_us=latency_us, hold_ms=1, salt=number)
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "change"]):
            git(*words)
        commits.append(git("rev-parse", "HEAD"))
    measure(cli, commits[0], 1000)
    measure(cli, commits[3], 1300, status=3)
    served = serve("--repo=repo", '--build=cp m.vmfb "$IREEBENCH_OUT"')
    job = served.ended(served.start("bisect", alert=1))
    assert f"slower is {commits[2]} " in job["findings"][0]["text"], job

    lab.machines["host1"].kill()
    job = served.ended(served.start("rerun", alert=1))
    assert (job["state"], job["findings"][0]["tone"]) == ("failed", "failed")


def test_names_stay_text_on_every_page(serve, page):
    with open_history(None) as history:
        for night in (1, 2, 3):
            timed = result(
                night, device=HOSTILE, case=HOSTILE, software={"os": f"{HOSTILE}{night}"}
            )
            failed = result(device="constructor", case=HOSTILE, status="failed", error=HOSTILE)
            confirmed = {(HOSTILE, HOSTILE, "latency_ns"): 1.5} if night == 3 else {}
            history.add(
                RunRecord(
                    f"n{night}",
                    night,
                    "nightly",
                    f"{HOSTILE}{night}",
                    "",
                    [timed, failed],
                    confirmed,
                )
            )
        with history.writing():
            history.alerts.adopt()
    served = serve("--read-only")
    for path in (
        "/",
        "/compare",
        "/grid",
        "/search?q=img",
        "/alerts/1",
        "/series?lines=1,2&at=1.2",
    ):
        visit(page, served.root + path)
        expect(page.locator("main")).to_contain_text(HOSTILE)
        assert page.locator("main img, main a[href='//x'], .chart a, .triage").count() == 0
    expect(page.locator(".legendtext").first).to_have_text(HOSTILE)
    visit(page, f"{served.root}/grid")
    page.locator(".cell > a").first.click()
    expect(page.locator("h1")).to_have_text(HOSTILE)


def test_the_demo_says_that_it_is_simulated_and_fits_a_phone_in_the_dark(serve, page):
    served = serve("--serve", command="demo")
    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="dark")
    visit(page, served.address)
    for path in (*PAGES, "/series?case=minilm&at=1.1", "/alerts/1"):
        visit(page, served.root + path)
        expect(page.locator("#banner")).to_contain_text("Simulated")
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 22, 30)")
    expect(act(page, "Confirm")).to_contain_text("12 slower")
    page.goto("about:blank")
    served.run.process.terminate()
    work = Path(re.search(r"Serving (\S+)/simulated.db", served.run.wait(143).stderr)[1])
    assert not work.exists()
