"""Waiting until a device is fit to measure, and judging afterwards whether it stayed so."""

import anyio

from ireebench_async.core.errors import DeviceError, GpuBusy
from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import Reading
from ireebench_async.device.clocks import SAG_SHARE
from ireebench_async.device.launch import Observed
from ireebench_async.device.session import Session
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.instruments import gpu as gpu_watch
from ireebench_async.instruments.sensors import parse_sample, reason_to_wait

_FRESH_SECONDS = 2.0
_SAGS_BEFORE_UNPINNED = 3
_GPU_WAIT_SECONDS = 20.0


class Steadiness:
    """One lane's watch over its device."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._latest: tuple[float, Reading] | None = None
        self._limits: dict[tuple[int, ...], int] = {}
        self._sags = 0
        self._waited_for_gpu = False

    async def wait(self) -> float:
        """The fixed pause, then the sensors. Returns the seconds that it took."""
        session, settings = self._session, self._session.settings
        if not settings.watches_heat:
            return 0.0
        started, told = anyio.current_time(), False
        if settings.cooldown and self._latest:
            await anyio.sleep(settings.cooldown)
        deadline = anyio.current_time() + settings.settle_timeout
        while True:
            # What rode back with the last launch serves, unless it is old or said to wait.
            if told or not self._latest or anyio.current_time() - self._latest[0] > _FRESH_SECONDS:
                text = (await session.transport.run(session.sensors.script)).text
                self._latest = anyio.current_time(), parse_sample(text).reading
            if not (reason := reason_to_wait(self._latest[1], session.device, session.profile)):
                break
            if anyio.current_time() >= deadline:
                raise DeviceError(
                    f"{reason}, still after {settings.settle_timeout:g} s. Cool or charge it, or raise --settle-timeout"
                )
            if not told:
                session.report.state("cooling", reason)
            told = True
            await anyio.sleep(min(1.0, settings.settle_timeout / 10))
        if told:
            session.report.state("running")
        return anyio.current_time() - started

    async def wait_for_gpu(self, gpu: Gpu) -> None:
        session = self._session
        if not (users := gpu_watch.users_script(gpu, session.profile)):
            return
        scripts = [
            script
            for script in (users, gpu_watch.utilization_script(gpu, session.profile))
            if script
        ]
        # Our own last launch shows in the load for a second or two.
        patience = 3.0 if self._waited_for_gpu else _GPU_WAIT_SECONDS
        deadline = anyio.current_time() + min(patience, session.settings.settle_timeout)
        while True:
            replies = [
                await ask_tool(session.transport, script, session.report) or ""
                for script in scripts
            ]
            if not (
                other := next(
                    filter(None, (gpu_watch.other_users(reply, gpu) for reply in replies)), None
                )
            ):
                return
            if anyio.current_time() >= deadline:
                self._waited_for_gpu = True
                raise GpuBusy(f"{gpu.name} is in use by {other}")
            await anyio.sleep(0.5)

    def judge(
        self, seen: Observed, cpus: tuple[int, ...], gpu: Gpu | None
    ) -> tuple[bool, str | None]:
        """Whether the launch's clock was pinned, and why it must be left out, if it must."""
        self._latest = anyio.current_time(), seen.after
        pinned, sag = self._check_pin(seen, cpus, gpu)
        return pinned, sag or self._throttling(seen, cpus)

    def _throttling(self, seen: Observed, cpus: tuple[int, ...]) -> str | None:
        if (seen.after.thermal_status or 0) > self._session.device.max_thermal_status:
            return f"thermal status {seen.after.thermal_status}"
        if limits := [
            each for each in (seen.before.cpu_limit_khz, seen.after.cpu_limit_khz) if each
        ]:
            usual = self._limits[cpus[-1:]] = max(self._limits.get(cpus[-1:], 0), *limits)
            if min(limits) < usual * SAG_SHARE:
                return f"the CPU was capped at {min(limits) // 1000} MHz, from {usual // 1000}"
        if seen.gpu_shared_with:
            return f"the GPU was also used by {seen.gpu_shared_with}"
        # Running into the power cap is how a GPU normally finds its clock under a heavy load.
        reasons = (
            [reason for reason in seen.gpu.throttle_reasons if reason != "power cap"]
            if seen.gpu
            else []
        )
        return f"the GPU was throttled ({', '.join(reasons)})" if reasons else None

    def _check_pin(
        self, seen: Observed, cpus: tuple[int, ...], gpu: Gpu | None
    ) -> tuple[bool, str | None]:
        session, held = self._session, self._session.held
        readings: list[float | None]
        if gpu:
            if (key := held.gpu_key(gpu)) not in held.gpus or gpu.software:
                return False, None
            wanted = held.gpus[key]
            readings = [
                seen.before.gpu_hz,
                seen.after.gpu_hz,
                (seen.gpu.clock_mhz or 0) * 1e6 if seen.gpu else None,
            ]
        else:
            if not held.holds_cpus(cpus or session.profile.cpu.online):
                return False, None
            wanted = held.cpus[cpus[-1]] if cpus else None
            trusted = session.profile.reports_true_clock
            readings = [
                each.cpu_khz if trusted else each.cpu_limit_khz
                for each in (seen.before, seen.after)
            ]
        lowest = min((each for each in readings if each), default=None)
        if not wanted or not lowest or lowest >= wanted * SAG_SHARE:
            self._sags = 0
            return True, None
        self._sags += 1
        problem = f"the {'GPU' if gpu else 'CPU'} clock fell to {lowest / wanted:.0%} of its pin"
        if self._sags < _SAGS_BEFORE_UNPINNED:
            return False, problem
        session.report.note(
            "warning",
            f"{problem} again, so results are no longer labelled pinned. Try --clock sustainable",
        )
        self._sags = 0
        if gpu:
            del held.gpus[key]
        else:
            del held.cpus[cpus[-1]]
        return False, None
