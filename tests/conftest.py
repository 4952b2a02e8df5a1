"""Every test process moves into a private network namespace, where the testbed's devices live."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from ireebench_async.core.errors import UsageError
from ireebench_async.testbed.devices import Testbed, enter_private_network
from tests.helpers import Cli

pytest.register_assert_rewrite("tests.released.golden")
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
_NO_TESTBED = pytest.StashKey[str | None]()
_OUTER_NETWORK = pytest.StashKey[list]()
# The testbed, the command in a process of its own, the network, Debian's programs, 30 nights.
_SLOW_FIXTURES = {"lab", "cli", "online", "needs", "month"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only what needs no root and no testbed")


def pytest_collection_modifyitems(config, items):
    def is_quick(item):
        if item.get_closest_marker("quick"):
            return True
        return not item.get_closest_marker("slow") and not _SLOW_FIXTURES & set(item.fixturenames)

    if config.option.quick:
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_configure(config):
    for name in ("ANDROID_SERIAL", "ADB_SERVER_SOCKET", "SSH_AUTH_SOCK"):
        os.environ.pop(name, None)
    os.environ["ADB_MDNS"] = "0"
    config.stash[_NO_TESTBED], config.stash[_OUTER_NETWORK] = None, []
    if config.option.quick or config.option.collectonly:
        config.stash[_NO_TESTBED] = "--quick has no testbed"
        return
    if getattr(config.option, "numprocesses", None) and not hasattr(config, "workerinput"):
        return  # each worker makes its own
    try:
        outer = os.open("/proc/self/ns/net", os.O_RDONLY)
        enter_private_network()
        config.stash[_OUTER_NETWORK] = ["nsenter", f"--net=/proc/{os.getpid()}/fd/{outer}"]
    except (UsageError, OSError) as error:
        config.stash[_NO_TESTBED] = str(error)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture
def needs():
    def check(*programs):
        for program in programs:
            if not (shutil.which(program) or Path(program).exists()):
                unavailable(f"{program} is not installed")

    return check


@pytest.fixture
def online(request):
    """A command prefix that runs in the machine's own network, to reach package registries."""
    return request.config.stash[_OUTER_NETWORK]


@pytest.fixture
def lab(request, monkeypatch):
    if reason := request.config.stash[_NO_TESTBED]:
        unavailable(reason)
    with Testbed() as testbed:
        for name, value in testbed.env.items():
            monkeypatch.setenv(name, value)
        yield testbed


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return (base.parent if base.name.startswith("popen") else base) / "cache"


@pytest.fixture(autouse=True)
def _isolated(tmp_path, shared_cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IREEBENCH_CACHE", str(shared_cache))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("IREEBENCH_HISTORY", str(tmp_path / "history.db"))
    # Workers share the cache but not the lease, so each test's `local` has its own work folder.
    (tmp_path / "devices.toml").write_text(
        f'[devices.local]\ntransport = "local"\nworkdir = "{tmp_path}/work"\n'
    )


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("IREEBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cli(request, tmp_path):
    runner = Cli(
        tmp_path, request.getfixturevalue("lab") if "lab" in request.fixturenames else None
    )
    yield runner
    runner.end_all()
