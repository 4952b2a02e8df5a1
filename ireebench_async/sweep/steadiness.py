"""Waiting until a device is fit to measure, and judging afterwards whether it stayed so."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import anyio

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, DeviceError
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import Reading
from ireebench_async.device.clocks import SAG_SHARE
from ireebench_async.device.session import Session
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.instruments.base import Observation
from ireebench_async.instruments.gpu import other_users, users_scripts
from ireebench_async.instruments.sensors import reason_to_wait

_FRESH_SECONDS = 2.0
_SAGS_BEFORE_UNPINNED = 3
_GPU_WAIT_SECONDS = 20.0
# Once a wait has been in vain. Our own last launch shows in the load for a second or two.
_SHORT_GPU_WAIT_SECONDS = 3.0
_GPU_POLL_SECONDS = 0.5


class Judgement(NamedTuple):
    pinned: bool
    throttled: str | None  # why the launch must be left out


@dataclass(frozen=True)
class _PinnedClock:
    """A clock that is held, and what was read of it in one launch. Either may be unknown."""

    wanted: int | None
    readings: Sequence[float | None]

    @property
    def share(self) -> float:
        """Of the pin, at the lowest reading."""
        lowest = min(filter(None, self.readings), default=None)
        if not self.wanted or not lowest:
            return 1.0
        return lowest / self.wanted


class Steadiness:
    """One lane's watch over its device."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._reading: Reading | None = None
        self._read_at = -math.inf
        self._highest_limits: dict[tuple[int, ...], int] = {}  # kHz, by the CPU that is read
        self._sags_in_a_row = 0
        self._gpu_patience = _GPU_WAIT_SECONDS

    async def wait(self) -> float:
        """The fixed pause, then the sensors. Returns the seconds that it took."""
        settings = self._session.settings
        if not settings.watches_heat:
            return 0.0
        started = anyio.current_time()
        if settings.cooldown and self._reading:
            await anyio.sleep(settings.cooldown)
        deadline = anyio.current_time() + settings.settle_timeout
        reason = self._reason_to_wait(await self._recent_reading())
        if reason:
            await self._settle(reason, deadline)
        return anyio.current_time() - started

    async def _settle(self, reason: str | None, deadline: float) -> None:
        patience = self._session.settings.settle_timeout
        is_announced = False
        while reason:
            if anyio.current_time() >= deadline:
                raise DeviceError(
                    f"{reason}, still after {patience:g} s. "
                    "Cool or charge it, or raise --settle-timeout"
                )
            if not is_announced:
                self._session.report.state("cooling", reason)
                is_announced = True
            await anyio.sleep(min(1.0, patience / 10))
            reason = self._reason_to_wait(await self._new_reading())
        self._session.report.state("running")

    def _reason_to_wait(self, reading: Reading) -> str | None:
        return reason_to_wait(reading, self._session.device, self._session.profile)

    async def _recent_reading(self) -> Reading:
        """What came back with the last launch saves a round trip, unless it is old."""
        if self._reading and anyio.current_time() - self._read_at <= _FRESH_SECONDS:
            return self._reading
        return await self._new_reading()

    async def _new_reading(self) -> Reading:
        reading = await self._session.read_sensors()
        self._remember(reading)
        return reading

    def _remember(self, reading: Reading) -> None:
        self._reading = reading
        self._read_at = anyio.current_time()

    async def wait_for_gpu(self, gpu: Gpu) -> None:
        """Raises `CaseError` if someone else stays on it. Leases do not bind strangers."""
        patience = min(self._gpu_patience, self._session.settings.settle_timeout)
        deadline = anyio.current_time() + patience
        while users := await self._other_gpu_users(gpu):
            if anyio.current_time() >= deadline:
                self._gpu_patience = _SHORT_GPU_WAIT_SECONDS
                raise CaseError(Cause.BUSY, f"{gpu.name} is in use by {users}")
            await anyio.sleep(_GPU_POLL_SECONDS)

    async def _other_gpu_users(self, gpu: Gpu) -> str | None:
        session = self._session
        users = None
        for script in users_scripts(gpu, session.profile):
            reply = await ask_tool(session.transport, script, session.report)
            users = users or other_users(reply or "", gpu)
        return users

    def judge(self, observation: Observation, cpus: tuple[int, ...], gpu: Gpu | None) -> Judgement:
        self._remember(observation.after)
        pinned, sag = self._check_pin(observation, cpus, gpu)
        throttled = (
            sag
            or self._overheating(observation)
            or self._capping(observation, cpus)
            or observation.disturbance
        )
        return Judgement(pinned, throttled)

    def _overheating(self, observation: Observation) -> str | None:
        status = observation.after.thermal_status or 0
        if status > self._session.device.max_thermal_status:
            return f"thermal status {status}"
        return None

    def _capping(self, observation: Observation, cpus: tuple[int, ...]) -> str | None:
        """A limit on the CPU's clock that is well below the highest that this lane has met."""
        readings = (observation.before, observation.after)
        limits = [reading.cpu_limit_khz for reading in readings if reading.cpu_limit_khz]
        if not limits:
            return None
        last_cpu = cpus[-1:]
        usual = max(self._highest_limits.get(last_cpu, 0), *limits)
        self._highest_limits[last_cpu] = usual
        if min(limits) < usual * SAG_SHARE:
            return f"the CPU was capped at {min(limits) // 1000} MHz, from {usual // 1000}"
        return None

    def _check_pin(
        self, observation: Observation, cpus: tuple[int, ...], gpu: Gpu | None
    ) -> Judgement:
        clock = self._gpu_clock(observation, gpu) if gpu else self._cpu_clock(observation, cpus)
        if clock is None:
            return Judgement(pinned=False, throttled=None)
        if clock.share >= SAG_SHARE:
            self._sags_in_a_row = 0
            return Judgement(pinned=True, throttled=None)
        self._sags_in_a_row += 1
        problem = f"the {'GPU' if gpu else 'CPU'} clock fell to {clock.share:.0%} of its pin"
        if self._sags_in_a_row < _SAGS_BEFORE_UNPINNED:
            return Judgement(pinned=False, throttled=problem)
        self._give_up_pin(problem, cpus, gpu)
        return Judgement(pinned=False, throttled=None)

    def _cpu_clock(self, observation: Observation, cpus: tuple[int, ...]) -> _PinnedClock | None:
        session = self._session
        if not session.held.holds_cpus(cpus or session.profile.cpu.online):
            return None
        wanted = session.held.cpus[cpus[-1]] if cpus else None
        if session.platform.reports_true_clock(session.profile):
            readings = [observation.before.cpu_khz, observation.after.cpu_khz]
        else:
            readings = [observation.before.cpu_limit_khz, observation.after.cpu_limit_khz]
        return _PinnedClock(wanted, readings)

    def _gpu_clock(self, observation: Observation, gpu: Gpu) -> _PinnedClock | None:
        held = self._session.held
        key = held.gpu_key(gpu)
        if gpu.software or key not in held.gpus:
            return None
        hertz: list[float | None] = [observation.before.gpu_hz, observation.after.gpu_hz]
        if observation.gpu and observation.gpu.clock_mhz:
            hertz.append(observation.gpu.clock_mhz * 1e6)
        return _PinnedClock(held.gpus[key], hertz)

    def _give_up_pin(self, problem: str, cpus: tuple[int, ...], gpu: Gpu | None) -> None:
        """Otherwise every launch from now on would be left out."""
        self._session.report.note(
            "warning",
            f"{problem} again, so results are no longer labelled pinned. Try --clock sustainable",
        )
        self._sags_in_a_row = 0
        held = self._session.held
        if gpu:
            del held.gpus[held.gpu_key(gpu)]
        else:
            del held.cpus[cpus[-1]]
