"""The demo's month, the server in this process or its own, and a browser."""

import os
import shutil
from pathlib import Path

import anyio
import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from ireebench_async.server.app import Dashboard, Setup
from ireebench_async.server.devices import DeviceLookout
from ireebench_async.server.guard import Rules
from ireebench_async.server.jobs import JobOptions
from ireebench_async.testbed.story_lab import simulate_month
from tests.helpers import BROWSER_FLAGS, Served

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("month")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IREEBENCH_CACHE", str(folder / "cache"))
        anyio.run(simulate_month, folder / "history.db")
    return folder


@pytest.fixture
def month(simulated, monkeypatch):
    """The test's own copy of its history. The folders and the cache are shared."""
    monkeypatch.setenv("IREEBENCH_CACHE", str(simulated / "cache"))
    return Path(shutil.copy(simulated / "history.db", os.environ["IREEBENCH_HISTORY"]))


@pytest.fixture
def client_with():
    def make(**rules):
        jobs = JobOptions(history=os.environ["IREEBENCH_HISTORY"])
        app = Dashboard(Setup(Rules(TOKEN, **rules), jobs, DeviceLookout(None))).application()
        return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost:1")

    return make


@pytest.fixture
def client(client_with):
    made = client_with()
    made.headers["authorization"] = f"Bearer {TOKEN}"
    return made


@pytest.fixture
def serve(cli):
    return lambda *flags, command="serve": Served(cli.spawn(command, "--port=0", *flags))


@pytest.fixture
def page(needs):
    """The test fails if it logs an error, opens a dialog, or asks another host for anything."""
    needs("chromium")
    expect.set_options(timeout=40_000)
    problems = []
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS).new_page()
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.on("request", lambda it: "//127.0.0.1:" in it.url or problems.append(it.url))
        yield page
    assert problems == []
