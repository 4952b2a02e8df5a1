"""Who gets in, and what a bad request is told."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ireebench_async.record.history import RunRecord, open_history
from tests.samples import result

TOKEN = {"authorization": "Bearer a-token-for-the-tests"}
DECISION = {"alerts": [1], "decision": "noise"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "127.0.0.1:99"}, 200),  # through an ssh tunnel
        ({"host": "[::1]"}, 200),
        ({"host": "evil.example"}, 400),
        ({"host": "localhost.evil.example"}, 400),
        ({"host": "evil.example@localhost"}, 400),
        ({"host": "192.0.2.1"}, 400),
        ({"host": "[::1"}, 400),
        ({"origin": "http://localhost:1"}, 200),
        ({"origin": "http://localhost:2"}, 403),
        ({"origin": "null"}, 403),
    ],
)
async def test_host_and_origin_are_checked(client_with, headers, status):
    assert (await client_with().get("/api/alerts", headers=headers)).status_code == status


async def test_a_write_needs_the_token_json_and_a_server_that_allows_it(client_with):
    async def status(client, headers=None, **body):
        body = body or {"json": DECISION}
        return (await client.post("/api/decisions", headers=headers, **body)).status_code

    client = client_with()
    assert await status(client, TOKEN) == 404  # it got as far as looking for the alert
    assert await status(client) == 401
    assert await status(client, {"authorization": "Bearer wrong"}) == 401
    assert await status(client, TOKEN | {"origin": "http://evil.example"}) == 403
    assert await status(client, TOKEN, content="{}") == 415
    assert await status(client, TOKEN, json={"note": "x" * 100_000}) == 413
    assert await status(client_with(is_read_only=True), TOKEN) == 403


async def test_beyond_loopback_reading_needs_the_token_and_its_cookie_cannot_write(client_with):
    client = client_with(is_exposed=True, names={"lab.example"})
    client.base_url = "http://lab.example"
    for path in ("/", "/api/alerts", "/api/events", "/assets/main.js", "/files/runs/1/report.md"):
        assert (await client.get(path)).status_code == 401
    assert (await client.get("/?token=a-token-for-the-tests")).status_code == 200
    assert (await client.get("/api/alerts")).json() == []
    assert "a-token" not in str(client.cookies)
    assert (await client.post("/api/decisions", json=DECISION)).status_code == 401


async def test_only_a_runs_own_files_are_served(client):
    run = Path("run").absolute()
    (run / "logs").mkdir(parents=True)
    (run / "run.json").write_text('{"id": "r"}')
    for name in ("logs/phone.log", ".private.json", "notes.txt", "report.html", "../secret.log"):
        (run / name).write_text("content")
    (run / "logs/link.log").symlink_to(run / "../secret.log")
    (run / "traces").symlink_to(run.parent)
    Path("outside.tracy").write_text("content")
    with open_history(None) as history:
        history.add(RunRecord("r", 1, "run", None, str(run), [result(1)], {}))

    assert (await client.get("/files/runs/1/logs/phone.log")).text == "content"
    assert (
        "sandbox"
        in (await client.get("/files/runs/1/report.html")).headers["content-security-policy"]
    )
    refused = (
        *(".private.json", "run.json", "notes.txt", "logs/link.log", "traces/outside.tracy"),
        *(
            "logs/%2e%2e%2f%2e%2e%2fsecret.log",
            "traces/%2e%2e/%2e%2e/outside.tracy",
            "logs/%00.log",
        ),
    )
    for name in refused:
        assert (await client.get(f"/files/runs/1/{name}")).status_code == 404, name
    assert (await client.get("/assets/..%2fapp.py")).status_code == 404
    (run / "run.json").write_text('{"id": "another"}')  # the folder has been used again
    assert (await client.get("/files/runs/1/logs/phone.log")).status_code == 404


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("alerts?state=gone", 400, "no state 'gone'"),
        ("alerts?limit=-1", 400, "limit"),
        ("alerts?limt=1", 400, "limt"),
        ("alerts?q=a&q=b", 400, "given twice"),
        (f"alerts/{10**30}", 400, "id"),
        ("alerts/7", 404, "no alert 7"),
        ("series", 400, "give a `case`"),
        ("series?case=m&metric=latancy", 400, "latency"),
        ("series?lines=1,x", 400, "numbers"),
        ("compare?a=x", 400, "`b`"),
        ("compare?a=/etc&b=/tmp", 404, "no run or commit"),
        ("events?watch=job&id=9", 404, "no job 9"),
        ("nothing", 404, "not found"),
        ("decisions", 405, "not allowed"),
    ],
)
async def test_a_bad_request_is_told_what_is_wrong(client, path, status, words):
    answer = await client.get(f"/api/{path}")
    assert (answer.status_code, words in answer.json()["error"]) == (status, True), answer.text


VALUES = st.text(max_size=12) | st.integers().map(str) | st.sampled_from(["1", "3", "*", "minilm"])
NAMES = {
    "alerts": ["state", "q", "device", "metric", "offset", "limit"],
    "series": ["case", "device", "lines", "metric"],
    "compare": ["a", "b", "q"],
    "grid": ["q", "offset", "metric"],
    "cases": ["q", "limit"],
    "jobs": ["alert"],
}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=120)
@given(st.sampled_from(sorted(NAMES)), st.data())
async def test_no_query_is_a_fault_of_the_servers(month, client, path, data):
    query = data.draw(st.dictionaries(st.sampled_from(NAMES[path]), VALUES, max_size=3))
    assert (await client.get(f"/api/{path}", params=query)).status_code in (200, 400, 404)


async def test_a_job_takes_no_text_to_run(month, client):
    for extra in ({"command": "id"}, {"folder": "/"}, {"action": "sh"}, {"series": 1}):
        answer = await client.post("/api/jobs", json={"action": "rerun", "alert": 1} | extra)
        assert answer.status_code == 400
    assert (await client.get("/api/jobs")).json() == []


async def test_a_damaged_history_is_no_empty_inbox(client):
    Path(os.environ["IREEBENCH_HISTORY"]).write_text("not a database" * 100)
    answer = await client.get("/api/alerts")
    assert (answer.status_code, "Move it aside" in answer.text) == (503, True)


def test_it_ends_at_once_with_streams_open_and_the_history_locked(serve):
    served = serve()
    with (
        served.http.stream("GET", "/api/events?watch=lab") as stream,
        closing(sqlite3.connect("history.db", isolation_level=None)) as writer,
    ):
        lines = stream.iter_lines()
        assert next(lines) == "event: update"
        writer.execute("BEGIN EXCLUSIVE")
        served.run.process.send_signal(2)
        assert "ERROR" not in served.run.wait(130).stderr


def test_a_port_that_is_taken_is_named(serve, cli):
    port = serve().root.rpartition(":")[2]
    assert f"port {port}: Address already in use." in cli("serve", "--port", port, status=2).stderr
