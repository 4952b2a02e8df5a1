"""Waiting until a device is fit to measure, and judging afterwards whether it stayed so."""

import math
from dataclasses import dataclass

import anyio

from ireebench_async.core.errors import DeviceError
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import Reading
from ireebench_async.device.session import Session
from ireebench_async.hardware.caps import Limit, LimitReader
from ireebench_async.instruments.base import Observation
from ireebench_async.instruments.sensors import reason_to_wait
from ireebench_async.sweep.gpu_sharing import GpuSharing
from ireebench_async.sweep.pins import PinCheck, PinWatch

_FRESH_SECONDS = 2.0
Place = tuple[tuple[int, ...], Gpu | None]  # no CPUs stand for all


@dataclass(frozen=True)
class Judgement:
    pin: PinCheck
    throttled: str | None  # why the launch must be left out
    cap: str | None  # a standing one that it ran under


def _in_words(limits: list[Limit]) -> str:
    return ", ".join(map(str, limits))


class Steadiness:
    """One lane's watch over its device."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._limits = LimitReader({**session.held.files, **session.profile.files})
        self._pins = PinWatch(session)
        self.sharing = GpuSharing(session)
        self._reading: Reading | None = None
        self._read_at = -math.inf
        self._read_for: Place | None = None

    async def wait(self, cpus: tuple[int, ...] = (), gpu: Gpu | None = None) -> float:
        """The fixed pause, then the sensors. Returns the seconds that it took."""
        settings = self._session.settings
        if not settings.watches_heat:
            return 0.0
        started = anyio.current_time()
        if settings.cooldown and self._reading:
            await anyio.sleep(settings.cooldown)
        await self._settle((cpus, gpu))
        return anyio.current_time() - started

    async def _settle(self, place: Place) -> None:
        """Heat is waited out. So is a cap, unless it stays where it is while the device is cool."""
        session = self._session
        timeout = session.settings.settle_timeout
        still_since = anyio.current_time()
        deadline = still_since + timeout
        reading = await self._recent_reading(place)
        last_caps = None  # until there has been a wait
        while True:
            now = anyio.current_time()
            heat = reason_to_wait(reading, session.device, session.profile)
            caps = self._passing_caps(reading, place[1])
            if heat and now >= deadline:
                raise DeviceError(
                    f"{heat}, still after {timeout:g} s. "
                    "Cool or charge it, or raise --settle-timeout"
                )
            if heat or caps != last_caps:
                still_since = now
            is_standing = now >= min(deadline, still_since + session.platform.cap_patience)
            if not heat and (not caps or is_standing):
                break
            if last_caps is None:
                session.report.state("cooling", heat or _in_words(caps))
            last_caps = caps
            await anyio.sleep(min(1.0, timeout / 10))
            reading = await self._new_reading(place)
        if caps:
            session.caps.accept(caps)
            session.report.warn(f"{_in_words(caps)}, which waiting does not lift. Results say so")
        if last_caps is not None:
            session.report.state("running")

    def _limits_in(self, reading: Reading, gpu: Gpu | None) -> list[Limit]:
        held = self._session.held
        limits = self._limits.of_cpus(reading, held.cpus)
        if gpu:
            limits += self._limits.of_gpu(reading, held.gpus.get(gpu))
        return limits

    def _passing_caps(self, reading: Reading, gpu: Gpu | None) -> list[Limit]:
        limits = self._limits_in(reading, gpu)
        self._session.caps.forget_lifted(limits)
        return self._session.caps.passing(limits)

    async def _recent_reading(self, place: Place) -> Reading:
        """What came back with the last launch saves a round trip, unless it is old."""
        is_fresh = anyio.current_time() - self._read_at <= _FRESH_SECONDS
        if self._reading and is_fresh and self._read_for == place:
            return self._reading
        return await self._new_reading(place)

    async def _new_reading(self, place: Place) -> Reading:
        reading = await self._session.read_sensors(*place)
        self._remember(reading, place)
        return reading

    def _remember(self, reading: Reading, place: Place) -> None:
        self._reading = reading
        self._read_at = anyio.current_time()
        self._read_for = place

    def judge(self, observation: Observation, cpus: tuple[int, ...], gpu: Gpu | None) -> Judgement:
        self._remember(observation.after, (cpus, gpu))
        pin = self._pins.check(observation, cpus, gpu)
        limits = self._limits_in(observation.before, gpu) + self._limits_in(observation.after, gpu)
        capping = self._capping(limits)
        throttled = (
            pin.slip
            or self._overheating(observation)
            or capping
            or self.sharing.disturbance(observation.gpu_users)
            or observation.disturbance
        )
        return Judgement(pin, throttled, self._session.caps.in_words(limits))

    def _overheating(self, observation: Observation) -> str | None:
        status = observation.after.thermal_status or 0
        if status > self._session.device.max_thermal_status:
            return f"thermal status {status}"
        return None

    def _capping(self, limits: list[Limit]) -> str | None:
        caps = self._session.caps
        caps.forget_lifted(limits)
        if not self._session.settings.watches_heat:
            caps.accept_first(sorted(limits, key=lambda limit: -limit.now))
        passing = caps.passing(limits)
        if not passing:
            return None
        return str(min(passing, key=lambda limit: limit.now / limit.top))
