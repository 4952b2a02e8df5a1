"""The story as the dashboard shows it: its nights, its people's decisions, its lab and its jobs."""

import random
import shutil
import time
from collections.abc import Callable, Collection
from pathlib import Path

from ireebench_async.core.device import Device
from ireebench_async.core.settings import Settings
from ireebench_async.record import triage
from ireebench_async.record.history import open_history
from ireebench_async.record.history_decisions import Kind, Remark
from ireebench_async.record.request import NightOptions, Request
from ireebench_async.server import job_process
from ireebench_async.server.devices import Lookout, Sighting
from ireebench_async.suite.suite import Suite
from ireebench_async.testbed import story
from ireebench_async.testbed.story_sweeper import StorySweeper, reading_of
from ireebench_async.workflow.conduct import FrontEnd
from ireebench_async.workflow.nightly import nightly
from ireebench_async.workflow.run import run

_DAY_SECONDS = 24 * 3600
_LAST_NIGHTS_AGE = 7 * 3600
_BUSY_DEVICES = ("phone-fast", "phone-mid")
_DECISIONS: dict[int, tuple[Kind, str]] = {
    13: ("accept", "The new model has a larger backbone, as intended"),
    20: ("acknowledge", "Data tiling is off until the packing fix lands"),
}


def _request(command: str, names: Collection[str], commit: str | None = None) -> Request:
    return Request(
        command=command,
        settings=Settings(commit=commit),
        suite=Suite(entries=()),
        devices=tuple(Device(name=name, transport="adb", serial=name) for name in names),
    )


def _decide(history_path: Path, night: int) -> None:
    kind, note = _DECISIONS[night]
    with open_history(history_path) as history:
        alerts = [each for each in history.alerts.all() if each.commit == story.commit_of(night)]
        triage.decide(history, alerts, kind, Remark("the demo", note))


async def simulate_month(history: Path) -> None:
    """The nights' folders go beside the history."""
    for night in range(story.NIGHTS):
        began = time.time() - _LAST_NIGHTS_AGE - (story.LAST_NIGHT - night) * _DAY_SECONDS
        request = _request("nightly", story.PACES, story.commit_of(night))
        front_end = FrontEnd(history, sweeper=StorySweeper(night, began=began))
        await nightly(
            request, history.parent / f"night{night}", front_end, NightOptions(trace=False)
        )
        if night in _DECISIONS:
            _decide(history, night)


class StoryLookout(Lookout):
    """While someone looks, a sweep runs on two of the phones, again and again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.sightings = {}
        self.sweeps = {}
        self.problem = None

    async def watch(self, measuring: Callable[[], Collection[str]]) -> None:
        chance = random.Random()
        while True:
            self.sightings = {
                name: Sighting(
                    name=name,
                    state="ready",
                    model="simulated",
                    reading=reading_of(name, chance),
                    read_at=time.time(),
                )
                for name in story.PACES
            }
            shutil.rmtree(self._folder, ignore_errors=True)
            front_end = FrontEnd(sweeper=StorySweeper(pause=0.5))
            await run(_request("run", _BUSY_DEVICES), self._folder, front_end)


if __name__ == "__main__":
    job_process.main(lambda *_: StorySweeper(pause=0.1))
