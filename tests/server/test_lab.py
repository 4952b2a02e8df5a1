"""The Lab page's watch, which lasts only while someone asks."""

import anyio
import pytest

from ireebench_async.server.asking import Asked, NotFound
from ireebench_async.server.devices import DeviceLookout
from ireebench_async.server.lab import Lab, SweepAsked
from ireebench_async.server.sweeps import Watched
from ireebench_async.support.tasks import background


class OneQueuedJob(DeviceLookout):
    is_watching = False

    async def watch(self, measuring):
        self.sweeps = {"job": Watched("job", "the shared queue")}
        self.is_watching = True
        try:
            await anyio.sleep_forever()
        finally:
            self.is_watching = False


async def test_a_queued_job_is_shown_only_while_it_is_followed(own_cache, monkeypatch):
    """Or its page, opened again after a pause, would show old counts as live for ever."""
    lookout = OneQueuedJob(None)
    lab = Lab(lookout)
    asked = SweepAsked(id="job")

    async def until_watching(wanted):
        while lookout.is_watching != wanted:
            await anyio.sleep(0.01)
        await anyio.wait_all_tasks_blocked()

    with anyio.fail_after(60):
        async with background(lab.keep_watch):
            await anyio.wait_all_tasks_blocked()
            await lab.document(Asked())
            await until_watching(True)
            with monkeypatch.context() as patch:
                patch.setattr("ireebench_async.server.lab._INTEREST_SECONDS", 0)
                await until_watching(False)
            with pytest.raises(NotFound):
                await lab.sweep(asked)
            await until_watching(True)
            assert (await lab.sweep(asked))["state"] == "running"
