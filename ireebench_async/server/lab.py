"""The lab as it is now: what is seen of its devices, with what running sweeps tell of them."""

import time

import anyio
import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.server.asking import Asked, Json, NotFound, Text
from ireebench_async.server.devices import Lookout, Sighting
from ireebench_async.server.sweeps import AT_WORK, MOST_LOG_LINES, Activity, Sweeps
from ireebench_async.support import controller
from ireebench_async.support.tasks import Signal, background

_INTEREST_SECONDS = 15  # after the last question
_LOG_LINES = 6


class SweepAsked(Asked, frozen=True):
    id: Text


def _device(sighting: Sighting, sweep: Json | None) -> Json:
    document: Json = {"case": "", "last_launch_ns": None, "sweep": None}
    if sweep:
        activity: Activity = sweep["devices"][sighting.name]
        sighting = replace(sighting, state=activity.state, detail=activity.detail)
        if activity.state in AT_WORK and not sighting.holder:
            sighting = replace(sighting, holder=sweep.get("person"))
        if (activity.read_at or 0) > (sighting.read_at or 0):
            sighting = replace(sighting, reading=activity.reading, read_at=activity.read_at)
        document = {
            "case": activity.case,
            "last_launch_ns": activity.last_launch_ns,
            "sweep": sweep["id"],
        }
    return {name: getattr(sighting, name) for name in sighting.__struct_fields__} | document


def _users(sweeps: list[Json]) -> dict[str, Json]:
    """By device. One that is at work there goes before one that waits for it."""
    users: dict[str, Json] = {}
    for sweep in sweeps:
        if sweep["state"] != "running":
            continue
        for name, activity in sweep["devices"].items():
            if activity.state in AT_WORK:
                users[name] = sweep
            elif activity.state not in ("done", "failed"):
                users.setdefault(name, sweep)
    return users


class Lab:
    def __init__(self, lookout: Lookout) -> None:
        self.sweeps = Sweeps()
        self._lookout = lookout
        self._asked = Signal()
        self._asked_at = -float("inf")
        self._measuring: set[str] = set()

    async def keep_watch(self) -> None:
        """Devices are left alone unless someone has asked lately."""
        while True:
            await self._asked.wait()
            async with background(lambda: self._lookout.watch(lambda: self._measuring)):
                while time.monotonic() < self._asked_at + _INTEREST_SECONDS:
                    await anyio.sleep(1)
            self._lookout.sightings = {}
            self._lookout.sweeps = {}

    async def _all_sweeps(self, log_lines: int) -> list[Json]:
        here = await anyio.to_thread.run_sync(self.sweeps.current, log_lines)
        ids = {sweep["id"] for sweep in here}
        elsewhere = [
            it.document(log_lines) for it in self._lookout.sweeps.values() if it.id not in ids
        ]
        # Only this user's sweeps announce themselves in this cache.
        return [sweep | {"person": controller.person()} for sweep in here] + elsewhere

    async def document(self, _: Asked) -> Json:
        sweeps = await self._all_sweeps(_LOG_LINES)
        users = _users(sweeps)
        self._measuring = {
            name for name, it in users.items() if it["devices"][name].state in AT_WORK
        }
        self._asked_at = time.monotonic()
        self._asked.notify()
        sightings = {name: Sighting(name=name) for name in users} | self._lookout.sightings
        return {
            "devices": [_device(sightings[name], users.get(name)) for name in sorted(sightings)],
            "sweeps": [sweep | {"devices": len(sweep["devices"])} for sweep in sweeps],
            "problem": self._lookout.problem,
        }

    async def sweep(self, asked: SweepAsked) -> Json:
        for sweep in await self._all_sweeps(MOST_LOG_LINES):
            if sweep["id"] == asked.id:
                self._asked_at = time.monotonic()
                return sweep
        await self.document(asked)  # starts the watch, which alone finds the queue's jobs
        raise NotFound(f"no sweep {asked.id} is running, or was seen to end.")
