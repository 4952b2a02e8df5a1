"""Sessions for unit tests: on this machine's own shell, or on a device that only answers."""

import os
import shutil
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Cpu
from ireebench_async.core.settings import Settings
from ireebench_async.device.changes import Changes
from ireebench_async.device.lease import Lease
from ireebench_async.device.originals import Originals
from ireebench_async.device.session import Session, hold
from ireebench_async.device.store import Store
from ireebench_async.platforms.table import PLATFORMS
from ireebench_async.support import controller
from ireebench_async.support.process import Completed
from ireebench_async.testbed.phone import write
from ireebench_async.transport.local import LocalTransport
from tests import samples


def host_profile(**fields):
    cpu = Cpu(arch=controller.arch(), online=(0,))
    return samples.profile(**{"platform": "linux", "cpu": cpu} | fields)


@asynccontextmanager
async def local_session(
    monkeypatch, profile=None, *, shell="sh", programs=None, events=None, **settings
):
    """Holds this machine, with its lease and its work folder in the test's own folder.

    `programs` are scripts to put on its PATH, by name. `events` collects what it reports.
    """
    profile = profile or host_profile()
    for name, text in (programs or {}).items():
        write(Path("bin", name), text, 0o755)
    Path("bin").mkdir(exist_ok=True)
    Path("bin/sh").symlink_to(shutil.which(shell))
    monkeypatch.setenv("IREEBENCH_CACHE", f"{Path.cwd()}/cache")
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(PLATFORMS[profile.platform], "lease_folder", f"{Path.cwd()}/lease")

    device = Device(name="here", transport="local", workdir=f"{Path.cwd()}/it's work")
    report = Reporter([].append if events is None else events.append, device.name)
    transport = _Local()
    blob = Path("blobs").joinpath
    try:
        async with hold(
            transport, device, profile, Settings(**settings), report, blob=blob, purpose="a test"
        ) as session:
            yield session
    finally:
        await transport.wait_for_shells()


class _Local(LocalTransport):
    """asyncio complains of a process that outlives the test's event loop."""

    def __init__(self):
        super().__init__({})
        self._channels = []

    async def open(self, command):
        channel = await super().open(command)
        self._channels.append(channel)
        return channel

    async def wait_for_shells(self):
        for channel in self._channels:
            with suppress(DeviceLost):
                while True:
                    await channel.receive()


class Answering:
    """A transport that gives a script the answer of the first word that is in it, or fails it."""

    mark = "0" * 16

    def __init__(self, answers=None):
        self.answers = answers or {}
        self.scripts = []

    async def run(self, script, **_):
        self.scripts.append(script)
        for word, answer in self.answers.items():
            if word in script:
                return Completed(0, answer.encode(), b"")
        return Completed(1, b"", b"")


def answering_session(profile=None, answers=None, *, events=None, **settings):
    profile = profile or samples.profile()
    device = Device(name="phone", transport="adb")
    transport = Answering(answers)
    report = Reporter([].append if events is None else events.append, device.name)
    lease = Lease(transport, profile, "a test")
    store = Store(transport, device, profile, Path, report)
    changes = Changes(transport, profile, lease, report, Originals(device, profile))
    return Session(device, profile, transport, Settings(**settings), report, lease, store, changes)
