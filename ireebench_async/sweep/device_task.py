"""One device's part in a sweep: reach it, work through its backlog, and get it back when it is lost."""

import random
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

import anyio
from msgspec.structs import replace

from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceBusy, DeviceError, DeviceLost, LeaseLost
from ireebench_async.core.events import Planned, Probed, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.clocks import hold_clocks
from ireebench_async.device.health import Health
from ireebench_async.device.logcat import follow_logcat
from ireebench_async.device.probe import probe
from ireebench_async.device.screen import turn_screen_off
from ireebench_async.device.session import Session, hold, tidy_if_abandoned
from ireebench_async.support.process import run_program
from ireebench_async.support.tasks import background, task_group
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.job import unmeasured
from ireebench_async.sweep.lane import Lane
from ireebench_async.sweep.pool import Backlog, Pool
from ireebench_async.sweep.steadiness import Steadiness
from ireebench_async.sweep.supply import supply
from ireebench_async.sweep.survey import survey
from ireebench_async.transport.base import Transport

T = TypeVar("T")
_STRIKES_FOR_A_CASE = 2
_LOSSES_WITHOUT_PROGRESS = 6
_RECOVERY_TIMEOUT = 300.0


class DeviceTask:
    def __init__(self, sweep: Sweep, device: Device, transport: Transport, pool: Pool) -> None:
        self._sweep, self._device, self._transport, self._pool = sweep, device, transport, pool
        self._settings, self._report = sweep.settings, Reporter(sweep.emit, device.name)
        self._backlog, self._token = Backlog(pool), secrets.token_hex(8)
        self._lanes: dict[str, Lane] = {}
        self._health: Health | None = None
        self._recovered = False

    async def run(self) -> None:
        """Never raises for a device's failure: its siblings go on."""
        try:
            await self._serve()
        except DeviceError as error:
            busy = isinstance(error, DeviceBusy)
            self._pool.gave_up.append(
                (
                    self._device,
                    Failure(
                        Cause.BUSY if busy else Cause.DEVICE,
                        str(error),
                        excused=busy and self._settings.skip_busy,
                    ),
                )
            )
            self._report.state(
                "done" if busy and self._settings.skip_busy else "failed", str(error)
            )
            if isinstance(error, DeviceLost) and self._health:
                self._health.strike(str(error))
        else:
            self._report.state("done")
            if self._health:
                self._health.clear()
        finally:
            self._transport.disconnect()

    async def _serve(self) -> None:
        sweep, device = self._sweep, self._device
        self._report.state("connecting")
        try:
            await self._transport.connect()
        except (
            DeviceLost
        ) as error:  # absent from the start is not worth a wait, unless something can be done
            if not device.recover:
                raise
            await self._run_recovery()
            await self._reconnect(error, self._survey)
        try:
            profile = await self._survey()
        except DeviceLost as error:
            profile = await self._reconnect(error, self._survey)
        sweep.emit(Probed(replace(profile, files={}), device=device.name))
        groups = sweep.planner.plan(device, profile)
        cases = [case for group in groups for case in group.cases]
        for case in cases:
            self._pool.owed.setdefault(case.key, (case, device))
        sweep.emit(Planned(device.slot, tuple(case.key for case in cases), device=device.name))
        self._report.state("building")
        async with background(lambda: supply(sweep, self._backlog, groups, device, profile)):
            await self._work_through_losses(profile)

    async def _survey(self) -> Profile:
        planner = self._sweep.planner
        gpus = planner.uses_gpus or self._settings.pin_gpu is not None
        return await survey(
            self._transport,
            self._device,
            self._sweep.shop,
            self._report,
            gpus=gpus,
            thorough=planner.names_gpus,
        )

    async def _work_through_losses(self, profile: Profile) -> None:
        losses, finished = 0, 0
        if not await self._backlog.wait_for_lanes():
            await tidy_if_abandoned(self._transport, self._device, profile, self._report)
        while await self._backlog.wait_for_lanes():
            try:
                await self._work(profile)
            except DeviceLost as error:
                if not isinstance(error, LeaseLost):
                    self._blame_running_cases(error)
                losses = 1 if len(self._pool.done) > finished else losses + 1
                finished = len(self._pool.done)
                if losses >= _LOSSES_WITHOUT_PROGRESS:
                    raise DeviceLost(
                        f"lost {losses} times without finishing a case: {error}"
                    ) from None
                fresh = await self._reconnect(error, lambda: probe(self._transport))
                profile = replace(fresh, gpus=profile.gpus)
                if not await self._backlog.wait_for_lanes():
                    await self._work(
                        profile
                    )  # nothing is left to measure, but the clocks are still to restore

    async def _work(self, profile: Profile) -> None:
        sweep, self._lanes = self._sweep, {}
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(
                hold(
                    self._transport,
                    self._device,
                    profile,
                    self._settings,
                    self._report,
                    blob=sweep.shop.cache.blob,
                    purpose=sweep.purpose,
                    token=self._token,
                )
            )
            self._health = Health(session.store.identity)
            self._health.check()
            await self._hold_still(session)
            if self._settings.logcat:
                await stack.enter_async_context(
                    background(
                        lambda: follow_logcat(self._transport, session.platform, self._report)
                    )
                )
            while names := await self._backlog.wait_for_lanes():
                async with task_group() as lanes:
                    for name in names:
                        if name not in self._lanes:
                            self._lanes[name] = Lane(name, sweep, session, self._backlog)
                        lanes.start_soon(self._lanes[name].drain)

    async def _hold_still(self, session: Session) -> None:
        if self._device.screen == "off":
            await turn_screen_off(session)
        if self._settings.pin_cpu or self._settings.pin_gpu:
            # A hot kernel reports lowered limits, which would then be "restored" for good.
            await Steadiness(session).wait()
            session.held = await hold_clocks(
                session.changes, session.lease, session.profile, self._settings, self._report
            )

    def _blame_running_cases(self, error: DeviceLost) -> None:
        for job in filter(None, (lane.current for lane in self._lanes.values())):
            self._pool.strikes[job.case.key] += 1
            if self._pool.strikes[job.case.key] >= _STRIKES_FOR_A_CASE:
                why = f"set aside: the device was lost twice during this case ({error})"
                self._pool.finish(
                    unmeasured(
                        job.case, self._device, self._settings, Failure(Cause.DEVICE, why), job
                    )
                )

    async def _reconnect(self, loss: DeviceLost, check: Callable[[], Awaitable[T]]) -> T:
        self._report.state(
            "lost", f"{loss}. Trying for {self._settings.reconnect:g} s to get it back"
        )
        last = loss
        while True:
            with anyio.move_on_after(self._settings.reconnect):
                pause = 0.25
                while True:
                    try:
                        await self._transport.connect()
                        found = await check()
                    except DeviceLost as error:
                        last = error
                        await anyio.sleep(pause * random.uniform(0.75, 1.25))
                        pause = min(pause * 2, 4.0)
                    else:
                        self._report.note("info", "is back")
                        self._recovered = False
                        return found
            if not self._device.recover or self._recovered:
                silent = (
                    f" Check its workstation {self._device.via} too." if self._device.via else ""
                )
                now = silent if last is loss else f" Now: {last}"
                raise DeviceLost(
                    f"device lost ({loss}), and not back within {self._settings.reconnect:g} s.{now}"
                )
            await self._run_recovery()

    async def _run_recovery(self) -> None:
        self._recovered = True
        self._report.note("warning", "running its recovery command")
        device = self._device
        env = {
            "IREEBENCH_DEVICE": device.name,
            "IREEBENCH_ADDRESS": device.serial or device.host or "",
        }
        done = await run_program(device.recover, timeout=_RECOVERY_TIMEOUT, env=env)
        if done.status:
            self._report.note("warning", f"the recovery command {done.problem}")
