"""What the routes say of the demo's month, whose story is known."""

import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ireebench_async.core.device import Device
from ireebench_async.core.generation import DECODE, PREFILL
from ireebench_async.core.result import Interval
from ireebench_async.core.settings import Settings
from ireebench_async.record.history import RunRecord, open_history
from ireebench_async.record.request import NightOptions, Request
from ireebench_async.suite.suite import Suite
from ireebench_async.testbed import story
from ireebench_async.testbed.story import commit_of
from ireebench_async.testbed.story_sweeper import StorySweeper
from ireebench_async.views.contrast import headline
from ireebench_async.workflow.compare import Comparing
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.nightly import nightly
from ireebench_async.workflow.sides import side_in_history
from tests.samples import result

WHISPER = "whisper-tiny/iree/optimized/local-task/big"


async def get(client, path, **query):
    return (await client.get(f"/api/{path}", params=query)).raise_for_status().json()


async def decide(client, decision, *alerts, **more):
    return await client.post(
        "/api/decisions", json={"alerts": alerts, "decision": decision, **more}
    )


async def by_night(client):
    nights = {commit_of(night): night for night in range(story.NIGHTS)}
    return {nights[alert["commit"]]: alert for alert in await get(client, "alerts")}


async def another_night(history, tmp_path, like):
    devices = tuple(Device(name=name, transport="adb") for name in story.PACES)
    request = Request(
        command="nightly",
        settings=Settings(commit="next"),
        suite=Suite(entries=()),
        devices=devices,
    )
    front_end = FrontEnd(history, sweeper=StorySweeper(like))
    return await nightly(request, tmp_path / f"{time.time()}", front_end, NightOptions(trace=False))


async def test_the_inbox_has_one_alert_for_each_cause_the_worst_first(month, client):
    alerts = await by_night(client)
    assert [(night, alert["state"], len(alert["cases"])) for night, alert in alerts.items()] == [
        (28, "open", 5),
        (26, "open", 20),
        (20, "acknowledged", 5),
        (13, "accepted", 15),
        (6, "fixed", 20),
    ]
    worst = alerts[28]["cases"][0]
    assert (worst["metric"], worst["ratio"]) == ("latency_ns", pytest.approx(1.34, rel=0.03))
    assert alerts[6]["fixed_at"] == commit_of(11)
    assert [it["id"] for it in await get(client, "alerts", metric="peak memory")] == [
        alerts[26]["id"]
    ]
    assert [it["id"] for it in await get(client, "alerts", q="TILING phone-old")] == [
        alerts[20]["id"]
    ]
    member = alerts[26]["cases"][-1]["alert"]
    assert (await get(client, f"alerts/{member}"))["id"] == alerts[26]["id"]


async def test_decisions_are_the_command_lines_too(month, client, cli):
    alerts = await by_night(client)
    await decide(client, "accept", alerts[28]["id"], note="a trade for size")
    listed = cli("history", "alerts", "--all", "--json").json
    own = {(it["state"], it["note"]) for it in listed if it["commit"] == commit_of(28)}
    assert own == {("accepted", "a trade for size")}

    cli("history", "accept", "resnet50", "--note=for now")
    accepted = await get(client, f"alerts/{alerts[20]['id']}")
    assert (accepted["state"], accepted["note"]) == ("accepted", "for now")
    await client.post(f"/api/decisions/{accepted['history'][-1]['id']}/undo", json={})
    assert (await by_night(client))[20]["state"] == "acknowledged"


async def test_a_night_checks_a_claimed_fix_and_lets_noise_rest(month, client, tmp_path):
    alerts = await by_night(client)
    await decide(client, "noise", alerts[26]["id"])
    claim = (await decide(client, "fixed", alerts[28]["id"])).json()
    assert (await by_night(client))[28]["is_unverified"]

    night = await another_night(month, tmp_path, like=29)
    assert {line.case.split("/")[0] for line in night.verdict.with_outcome("known")} == {
        "mobilenet",
        "resnet50",
    }
    assert not night.verdict.confirmed
    reopened = (await by_night(client))[28]
    assert (reopened["state"], "still worse at next" in reopened["note"]) == ("open", True)
    assert (await client.post(f"/api/decisions/{claim['id']}/undo", json={})).status_code == 409

    await decide(client, "fixed", alerts[28]["id"])
    await another_night(month, tmp_path, like=19)
    after = await by_night(client)
    states = [(after[night]["state"], after[night]["is_unverified"]) for night in (28, 20, 26)]
    assert states == [("fixed", False), ("fixed", False), ("noise", False)]


def what_nights_go_by(path):
    queries = ("id, state FROM alerts", "id, accepted FROM series", "standing FROM points")
    with closing(sqlite3.connect(path)) as database:
        return [database.execute(f"SELECT {query}").fetchall() for query in queries]


KINDS = st.sampled_from(["acknowledge", "accept", "noise", "fixed", "note"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(
    st.lists(
        st.tuples(KINDS, st.sets(st.sampled_from([6, 13, 20, 26, 28]), min_size=1)), max_size=5
    )
)
async def test_any_decisions_undone_in_reverse_leave_nothing(month, client, steps):
    before = what_nights_go_by(month)
    alerts = await by_night(client)
    done = []
    for kind, nights in steps:
        answer = await decide(client, kind, *(alerts[night]["id"] for night in nights), note="n")
        assert answer.status_code in (200, 409)
        if answer.is_success:
            done.append(answer.json()["id"])
    for decision in reversed(done):
        assert (await client.post(f"/api/decisions/{decision}/undo", json={})).is_success
    assert what_nights_go_by(month) == before


@pytest.mark.parametrize("link", ["javascript:alert(1)", "//host", "http:", "data:text/html,x"])
async def test_a_link_is_one_to_the_web(month, client, link):
    assert (await decide(client, "note", 1, link=link)).status_code == 400


async def test_a_series_has_gaps_and_marks_and_never_a_zero(month, client):
    for metric in ("latency", "peak_memory"):
        (line,) = (await get(client, "series", case=WHISPER, device="board-arm", metric=metric))[
            "lines"
        ]
        gaps = {at: it["state"] for at, it in enumerate(line["points"]) if "median" not in it}
        assert gaps == {15: "not run", 28: "failed", 29: "failed"}
    assert [at for at, point in enumerate(line["points"]) if "alert" in point] == [26]
    (line,) = (await get(client, "series", case=WHISPER, device="phone-mid"))["lines"]
    changes = {at: list(it["changes"]) for at, it in enumerate(line["points"]) if it.get("changes")}
    assert changes == {6: ["compiler"], 11: ["compiler"], 17: ["OS build"], 26: ["compiler"]}


def add_nights(*nights):
    """Each is a time and its results. They go in in the order given."""
    with open_history(None) as history:
        for moment, results in nights:
            history.add(RunRecord(f"n{moment}", moment, "nightly", f"c{moment}", "", results, {}))


async def test_a_missed_night_is_shown_but_a_twins_turn_is_not(client):
    a = result(10, device="a", pool="twins")
    b = result(11, device="b", pool="twins")
    add_nights((1, [a]), (2, [b]), (3, [result(5, case="other")]), (4, [a]))
    (line,) = (await get(client, "series", case="m", device="a"))["lines"]
    assert [(it["commit"], it["state"]) for it in line["points"]] == [
        ("c1", "ok"),
        ("c3", "not run"),
        ("c4", "ok"),
    ]
    grid = await get(client, "grid", q="m/iree")
    assert (grid["columns"], grid["models"][0]["rows"][0]["cells"][0]["trend"]) == (
        ["twins"],
        [10, 11, 10],
    )


async def test_the_grid_goes_by_time_and_says_what_is_old(client):
    day = 86400
    fast = result(5, case="m/iree/fast/local-task/big")
    add_nights(
        (9 * day, [result(20)]), (1 * day, [result(10), fast])
    )  # an older one, imported later
    (model,) = (await get(client, "grid"))["models"]
    cells = [row["cells"][0] for row in model["rows"]]
    assert [(it["median"], it["is_stale"], it.get("is_best")) for it in cells] == [
        (20, False, None),
        (5, True, None),
    ]


async def test_the_grid_names_the_best_and_shows_failures(month, client):
    grid = await get(client, "grid", q="board")
    cells = {row["case"]: row["cells"][0] for model in grid["models"] for row in model["rows"]}
    assert (cells[WHISPER]["state"], "median" in cells[WHISPER]) == ("failed", False)
    assert cells["mobilenet/litert/default/cpu/big"]["is_best"]
    slower = cells["mobilenet/iree/optimized/local-task/big"]
    assert slower["versus_best"] == pytest.approx(0.56 * 1.34 / 0.64, rel=0.02)


@pytest.mark.parametrize(("typed", "metric"), [("prefill", PREFILL), ("decode", DECODE)])
async def test_more_tokens_a_second_are_better_on_every_page(client, typed, metric):
    def generating(variant, rate, prompt=128):
        case = f"llm/iree/{variant}/local-task/big/prompt={prompt}"
        return result(1e6, case=case, metrics={metric: Interval(rate, rate - 1, rate + 1)})

    longer = generating("default", 50, prompt=512)
    add_nights((1, [generating("default", 400), generating("optimized", 300), longer]))
    slowed = generating("default", 200)
    quickened = generating("optimized", 600)
    results = [slowed, quickened, longer]
    confirmed = {("phone", slowed.case, metric): 0.5, ("phone", quickened.case, metric): 2}
    with open_history(None) as history:
        history.add(RunRecord("n2", 2, "nightly", "c2", "", results, confirmed))
        history.alerts.adopt()

    about = (await get(client, "about"))["metrics"][metric]
    assert about == {"title": typed, "unit": "tokens/s", "better": "higher", "is_stored": True}
    (alert,) = (await get(client, "inbox", metric=typed))["alerts"]
    (worse,) = alert["cases"]
    assert (worse["case"], worse["ratio"], worse["before"]) == (slowed.case, 0.5, 400)
    assert alert["trend"] == [400, 200]
    (line,) = (await get(client, "series", case=slowed.case, metric=typed))["lines"]
    assert [(it["median"], "alert" in it) for it in line["points"]] == [(400, False), (200, True)]
    short, long = (await get(client, "grid", metric=typed))["models"]
    cells = [row["cells"][0] for row in short["rows"] + long["rows"]]
    ranks = [(it["median"], it.get("is_best"), it.get("versus_best")) for it in cells]
    assert ranks == [(200, None, 3), (600, True, None), (50, None, None)]
    compared = await get(client, "compare", a="c1", b="c2", metric=typed)
    tones = {line["place"][1]: line["tone"] for line in compared["lines"]}
    assert (tones[slowed.case], tones[quickened.case]) == ("worse", "better")


@pytest.mark.parametrize("metric", ["latency_ns", "peak_memory_bytes", "module_bytes"])
async def test_a_page_of_a_comparison_counts_as_the_command_does(month, client, metric):
    commits = {"a": commit_of(9), "b": commit_of(28)}
    with open_history(month) as history:
        sides = [side_in_history(history, commit) for commit in commits.values()]
    whole = Comparing(*sides, Settings(metrics=(metric,))).contrast
    page = await get(client, "compare", **commits, metric=metric, offset=2, limit=7)
    assert page["headline"] == headline(whole)
    assert {tuple(line["place"]) for line in page["lines"]} == {
        (row.device, row.case) for row in whole.cases[2:9]
    }


async def test_a_point_has_its_own_devices_launches(month, client):
    (line,) = (await get(client, "series", case=WHISPER, device="phone-old"))["lines"]
    last = line["points"][-1]
    point = await get(client, f"points/{line['id']}/{last['run']}")
    latencies = sorted(launch["latency_ns"] for launch in point["launches"])
    assert (len(latencies), latencies[3]) == (7, last["median"])
    assert point["replay"].endswith(f"night29 {WHISPER} --device phone-old")
    assert "phone-old" in (await client.get(point["files"]["log"])).text


async def test_bytes_that_have_left_the_cache_are_refused_at_once(
    month, client, monkeypatch, tmp_path
):
    monkeypatch.setenv("IREEBENCH_CACHE", str(tmp_path / "empty"))
    answer = await client.post("/api/jobs", json={"action": "confirm", "alert": 1})
    assert (answer.status_code, "no longer in this machine's cache" in answer.text) == (409, True)
