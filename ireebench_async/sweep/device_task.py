"""One device's part in a sweep: reach it, plan, hold it, and work through its cases."""

import secrets
from contextlib import AsyncExitStack
from functools import partial

from msgspec.structs import replace

from ireebench_async.core import events
from ireebench_async.core.case import CPU_LANE, GpuNeed, Group, digest_of
from ireebench_async.core.cause import Cause, Failure, controller_failure
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceBusy, DeviceError, DeviceLost, LeaseLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.clocks import hold_clocks
from ireebench_async.device.health import Health
from ireebench_async.device.leftovers import end_stranded_shells
from ireebench_async.device.logcat import follow_logcat
from ireebench_async.device.originals import Originals
from ireebench_async.device.probe import probe
from ireebench_async.device.screen import settle_screen
from ireebench_async.device.session import Session, hold, tidy_if_abandoned
from ireebench_async.support import log
from ireebench_async.support.tasks import background, task_group
from ireebench_async.sweep.board import Board
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.lane import Lane
from ireebench_async.sweep.ledger import Planned, Retired, TookDeviceDown
from ireebench_async.sweep.recovery import Recovery
from ireebench_async.sweep.results import unmeasured
from ireebench_async.sweep.steadiness import Steadiness
from ireebench_async.sweep.supply import Supply
from ireebench_async.sweep.survey import survey
from ireebench_async.transport.base import Transport

_LOSSES_WITHOUT_PROGRESS = 6


class DeviceTask:
    def __init__(self, sweep: Sweep, device: Device, transport: Transport, board: Board) -> None:
        self._sweep = sweep
        self._settings = sweep.settings
        self._device = device
        self._transport = transport
        transport.family = digest_of(str(sweep.folder.absolute()), sweep.run_id, device.name)[:8]
        transport.disconnect()
        self._board = board
        self._report = Reporter(sweep.emit, device.name)
        self._recovery = Recovery(device, transport, self._report, sweep.settings.reconnect)
        # The same after a reconnect, so that the device does not wait for its own lease to expire.
        self._lease_token = secrets.token_hex(8)
        self._lanes: list[Lane] = []
        self._has_been_surveyed = False
        self._health: Health | None = None
        self._originals: Originals | None = None

    async def run(self) -> None:
        """Never raises for a device's failure: its siblings go on."""
        try:
            with log.bound(device=self._device.name):
                await self._serve()
        except DeviceError as error:
            self._retire(error)
        except OSError as error:
            self._retire(DeviceError(controller_failure(error).message))
        else:
            self._report.state("done")
            if self._health:
                self._health.clear()
        finally:
            self._transport.disconnect()
            if self._originals and self._originals.complaint:
                detail = f"{self._device.name}: {self._originals.complaint}"
                self._report.problem("clocks left pinned", detail, resumable=True)

    def _retire(self, error: DeviceError) -> None:
        if isinstance(error, DeviceBusy):
            failure = Failure(Cause.BUSY, str(error), excused=self._settings.skip_busy)
        else:
            failure = Failure(Cause.DEVICE, str(error))
        self._report.state("done" if failure.is_skip else "failed", failure.message)
        if isinstance(error, DeviceLost) and self._health:
            self._health.strike(failure.message)
        self._board.record(Retired(self._device.name, failure))

    async def _serve(self) -> None:
        self._report.state("connecting")
        profile = await self._recovery.connect(self._survey)
        originals = self._originals = Originals(self._device, profile)
        groups = self._plan(profile)
        lane_names = sorted({CPU_LANE, *(case.lane for group in groups for case in group.cases)})
        self._report.state("building")
        supply = Supply(self._sweep, self._board, self._device, profile)
        async with background(partial(supply.run, groups)):
            # The lease is not taken before there is something to measure.
            if await self._board.wait_for_work(self._device.name):
                await self._work_through_losses(profile, lane_names)
            else:
                await tidy_if_abandoned(
                    self._transport, self._device, profile, self._report, originals
                )

    async def _survey(self) -> Profile:
        if self._sweep.is_resumed or self._has_been_surveyed:
            await self._probe_again()
        self._has_been_surveyed = True
        gpus = self._sweep.planner.gpus
        if self._settings.pin_gpu:
            gpus = max(gpus, GpuNeed.OPTIONAL)
        return await survey(
            self._transport, self._device, self._sweep.workshop, self._report, gpus, self._settings
        )

    async def _probe_again(self) -> Profile:
        profile = await probe(self._transport)
        await end_stranded_shells(self._transport, profile)
        return profile

    def _plan(self, profile: Profile) -> list[Group]:
        device = self._device
        # The sysfs values are many, and of no use once the plan is made.
        self._sweep.emit(events.Probed(replace(profile, files={}), device=device.name))
        groups = self._sweep.planner.plan(device, profile)
        cases = [case for group in groups for case in group.cases]
        keys = tuple(case.key for case in cases)
        self._sweep.emit(events.Planned(device.slot, keys, device=device.name))
        self._board.record(Planned(device.name, cases))
        return groups

    async def _work_through_losses(self, profile: Profile, lane_names: list[str]) -> None:
        """A device that comes back is held again even with no case left, to restore its clocks."""
        ledger = self._board.ledger
        losses = 0
        ended_at_last_loss = 0
        while True:
            try:
                await self._hold_and_work(profile, lane_names)
                return
            except DeviceLost as loss:
                if not isinstance(loss, LeaseLost):
                    self._blame_running_cases(loss)
                made_progress = ledger.ended_count > ended_at_last_loss
                ended_at_last_loss = ledger.ended_count
                losses = 1 if made_progress else losses + 1
                if losses >= _LOSSES_WITHOUT_PROGRESS:
                    why = f"lost {losses} times without finishing a case: {loss}"
                    raise DeviceLost(why) from None
                fresh = await self._recovery.reconnect(loss, self._probe_again)
                # Cases name their GPU by its position in the list that they were planned with.
                profile = replace(fresh, gpus=profile.gpus)

    async def _hold_and_work(self, profile: Profile, lane_names: list[str]) -> None:
        self._lanes = []
        holding = hold(
            self._transport,
            self._device,
            profile,
            self._settings,
            self._report,
            blob=self._sweep.workshop.cache.sound_blob,
            purpose=self._sweep.purpose,
            token=self._lease_token,
            originals=self._originals,
            may_linger=lambda: bool(self._sweep.stopped),
        )
        async with holding as session, AsyncExitStack() as stack:
            self._health = Health(session.store.identity)
            self._health.check()
            await self._hold_still(session)
            if self._settings.logcat:
                follow = partial(follow_logcat, self._transport, session.platform, self._report)
                await stack.enter_async_context(background(follow))
            self._lanes = [Lane(name, self._sweep, session, self._board) for name in lane_names]
            async with task_group() as lanes:
                for lane in self._lanes:
                    lanes.start_soon(lane.run)

    async def _hold_still(self, session: Session) -> None:
        session.screen = await settle_screen(session)
        if self._settings.pin_cpu or self._settings.pin_gpu:
            # No pin takes under a cap.
            gpu = session.profile.gpu_at(0) if self._settings.pin_gpu else None
            await Steadiness(session).wait(gpu=gpu)
            session.held = await hold_clocks(
                session.changes, session.lease, session.profile, self._settings, self._report
            )

    def _blame_running_cases(self, loss: DeviceLost) -> None:
        why = Failure(
            Cause.DEVICE, f"set aside: the device was lost twice during this case ({loss})"
        )
        for lane in self._lanes:
            if job := lane.current:
                result = unmeasured(job.case, self._device, self._settings, why, job)
                self._board.record(TookDeviceDown(result))
