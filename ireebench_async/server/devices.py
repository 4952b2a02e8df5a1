"""Looking at the lab's devices while someone has the page open. It never holds one."""

import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol

import anyio
from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError, IreebenchError
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Reading
from ireebench_async.core.settings import Settings
from ireebench_async.device.health import Health
from ireebench_async.device.lease import Holder, Lease
from ireebench_async.device.probe import probe
from ireebench_async.device.selection import Choice
from ireebench_async.device.store import Store
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sensors import parse_reading, reading_script, reason_to_wait
from ireebench_async.platforms.table import platform_of
from ireebench_async.server.sweeps import Watched
from ireebench_async.support.tasks import gather
from ireebench_async.transport.base import Transport
from ireebench_async.transport.connections import Connections
from ireebench_async.workflow.requests import choose_fleet

_LOOK_SECONDS = 5.0
_LOOKS_FOR_A_READING = 4  # a phone's services cost more than its lease does
_ANSWER_SECONDS = 20


class Sighting(Struct, frozen=True, kw_only=True):
    name: str
    state: str = "unknown"
    detail: str = ""
    holder: str | None = None
    model: str = ""
    pool: str | None = None
    reading: Reading | None = None
    read_at: float | None = None


class Lookout(Protocol):
    """A source of what the Lab page shows."""

    sightings: dict[str, Sighting]
    sweeps: dict[str, Watched]  # those that have no folder here
    problem: str | None

    async def watch(self, measuring: Callable[[], Collection[str]]) -> None:
        """Until it is cancelled. `measuring` names devices that a sweep here tells of itself."""


class DeviceLookout(Lookout):
    def __init__(self, devices_file: Path | None) -> None:
        self._devices_file = devices_file
        self.sightings = {}
        self.sweeps = {}
        self.problem: str | None = None

    async def watch(self, measuring: Callable[[], Collection[str]]) -> None:
        self.problem = None
        try:
            fleet = await choose_fleet(self._devices_file, Choice(True), lambda _: None)
        except IreebenchError as error:
            self.problem = str(error)
            return
        # What was seen before a pause may be hours old.
        self.sightings = {it.name: Sighting(name=it.name, pool=it.pool) for it in fleet.devices}
        async with Connections(fleet.workstations) as connections:

            async def watch_one(device: Device) -> None:
                await self._watch_one(device, connections.transport(device), measuring)

            await gather(watch_one, fleet.devices)

    def _note(self, device: Device, **fields: object) -> None:
        self.sightings[device.name] = replace(self.sightings[device.name], **fields)

    async def _watch_one(
        self, device: Device, transport: Transport, measuring: Callable[[], Collection[str]]
    ) -> None:
        profile = None
        looks = 0
        while True:
            try:
                with anyio.fail_after(_ANSWER_SECONDS):
                    if device.name in measuring():
                        self._note(device, state="unknown", detail="", holder=None)
                        looks = 0
                    else:
                        profile = profile or await _reach(transport)
                        await self._look(device, transport, profile, looks)
                        looks += 1
            except (DeviceError, OSError) as error:  # a timeout is one too
                why = str(error) or f"no answer within {_ANSWER_SECONDS} s"
                self._note(device, state="offline", detail=why, holder=None)
                transport.disconnect()
                profile = None
                looks = 0
            await anyio.sleep(_LOOK_SECONDS if looks else _LOOK_SECONDS / 2)

    async def _look(
        self, device: Device, transport: Transport, profile: Profile, looks: int
    ) -> None:
        occupant = (await Lease(transport, profile, "").state()).occupant
        self._note(device, model=profile.model)
        if occupant:  # it may be measuring, so it is asked nothing more
            state = "held" if isinstance(occupant, Holder) else "reserved"
            self._note(device, state=state, detail=str(occupant), holder=occupant.person)
            return
        last = self.sightings[device.name]
        if looks % _LOOKS_FOR_A_READING and not last.holder:
            return
        platform = platform_of(profile)
        done = await transport.run(reading_script(Placement(profile, platform, Settings())))
        reading = parse_reading(done.text, platform)
        store = Store(transport, device, profile, Cache().blob, Reporter(lambda _: None))
        quarantine = Health(await store.read_identity()).quarantine
        self._note(
            device, state="ready", detail="", holder=None, reading=reading, read_at=time.time()
        )
        if quarantine:
            self._note(device, state="quarantined", detail=quarantine)
        elif why := reason_to_wait(reading, device, profile):
            self._note(device, state="unfit", detail=why)


async def _reach(transport: Transport) -> Profile:
    await transport.connect()
    return await probe(transport)
