"""Holding a device: its lease, its store, and every change made to it, undone on the way out."""

import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from msgspec.structs import replace

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceBusy, DeviceError, DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import Reading, ScreenState
from ireebench_async.core.settings import Settings
from ireebench_async.device import leftovers
from ireebench_async.device.changes import Changes
from ireebench_async.device.clocks import Held
from ireebench_async.device.cores import has_core_ctl
from ireebench_async.device.lease import Holder, Lease, LeaseState
from ireebench_async.device.originals import Originals
from ireebench_async.device.store import Store
from ireebench_async.hardware.caps import StandingCaps
from ireebench_async.instruments import sensors
from ireebench_async.instruments.base import Instrument, Placement
from ireebench_async.instruments.rig import Rig
from ireebench_async.instruments.table import INSTRUMENTS
from ireebench_async.metrics.table import METRICS
from ireebench_async.platforms.base import Platform
from ireebench_async.platforms.table import platform_of
from ireebench_async.support import controller, quiet
from ireebench_async.support.tasks import background, cleanup
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import SHELL_MARK

_HURRIED_UNDO_SECONDS = 3.0  # Ctrl-C must end a sweep within five
_UNDO_SECONDS = 60.0


def _all_instruments() -> list[Instrument]:
    by_name = dict(INSTRUMENTS)  # so that one which two metrics bring runs once
    for metric in METRICS.values():
        by_name |= {instrument.name: instrument for instrument in metric.instruments}
    return list(by_name.values())


def is_the_controller(device: Device, profile: Profile) -> bool:
    """However it is reached."""
    shares_our_kernel = bool(profile.boot_id) and profile.boot_id == controller.boot_id()
    return device.transport == "local" or shares_our_kernel


@dataclass
class Session:
    device: Device
    profile: Profile
    transport: Transport
    settings: Settings
    report: Reporter
    lease: Lease
    store: Store
    changes: Changes
    held: Held = field(default_factory=Held)
    caps: StandingCaps = field(default_factory=StandingCaps)
    screen: ScreenState = None
    pauses_cores: bool = False  # so each launch first wakes its own
    _launches: Iterator[int] = field(default_factory=itertools.count)
    _rigs: dict[tuple[tuple[int, ...], Gpu | None], Rig] = field(default_factory=dict)

    @property
    def platform(self) -> Platform:
        return platform_of(self.profile)

    @property
    def timing_settings(self) -> Settings:
        """With the warm-up that its governor needs, unless its clocks are held."""
        if self.held.holds_cpus(self.profile.cpu.online) and self._holds_gpus:
            return self.settings
        return replace(self.settings, least_warm_up=self.platform.least_warm_up)

    @property
    def _holds_gpus(self) -> bool:
        return all(gpu in self.held.gpus for gpu in self.profile.gpus)

    def placement(self, cpus: tuple[int, ...], gpu: Gpu | None) -> Placement:
        return Placement(
            self.profile,
            self.platform,
            self.settings,
            cpus,
            gpu,
            root=self.held.root,
            root_files=self.held.files,
            scratch=self.store.scratch,
        )

    def rig(self, cpus: tuple[int, ...], gpu: Gpu | None) -> Rig:
        """The instruments for launches on these CPUs and this GPU."""
        if (cpus, gpu) not in self._rigs:
            self._rigs[cpus, gpu] = Rig(_all_instruments(), self.placement(cpus, gpu))
        return self._rigs[cpus, gpu]

    async def read_sensors(self, cpus: tuple[int, ...] = (), gpu: Gpu | None = None) -> Reading:
        """Between launches. Each launch brings readings of its own."""
        done = await self.transport.run(sensors.reading_script(self.placement(cpus, gpu)))
        return sensors.parse_reading(done.text, self.platform)

    def new_mark(self) -> str:
        """Names one launch's processes, for `leftovers`."""
        return f"{self.lease.token}-{next(self._launches)}-"

    def undisturbed(self) -> AbstractAsyncContextManager[None]:
        """Hold while timing. On the controller itself, nothing is compiled meanwhile."""
        if not is_the_controller(self.device, self.profile):
            return nullcontext()
        return quiet.measuring(lambda text: self.report.state("building", text))

    async def kill(self, mark: str) -> None:
        with cleanup(1.0):
            await self.transport.run(leftovers.kill_script(self.profile, mark))


@asynccontextmanager
async def hold(
    transport: Transport,
    device: Device,
    profile: Profile,
    settings: Settings,
    report: Reporter,
    *,
    blob: Callable[[str], Path],
    purpose: str,
    token: str | None = None,
    originals: Originals | None = None,
    may_linger: Callable[[], bool] = lambda: False,
) -> AsyncIterator[Session]:
    """Wait for the device and hold it. If it falls silent, `DeviceLost` ends the block.

    `originals` then say which clocks are not restored. `may_linger` tells whether a cancellation
    leaves time for a slow undo.
    """
    lease = Lease(transport, profile, purpose, token)
    changes = Changes(transport, profile, lease, report, originals or Originals(device, profile))
    store = Store(transport, device, profile, blob, report)
    session = Session(device, profile, transport, settings, report, lease, store, changes)
    session.pauses_cores = has_core_ctl(profile)
    previous = await lease.acquire(
        0 if settings.skip_busy else settings.lease_wait,
        lambda occupant: report.state("waiting", occupant),
        use_reservation=settings.use_reservation,
    )
    try:
        try:
            await _take_over(session, previous)
            async with background(lease.keep_alive):
                yield session
        except DeviceLost:
            raise
        except Exception:
            with suppress(DeviceError):  # the first error says more
                await _let_go(session)
            raise
        await _let_go(session)
    except anyio.get_cancelled_exc_class():
        with cleanup(_UNDO_SECONDS if may_linger() else _HURRIED_UNDO_SECONDS):
            await _let_go(session)
        raise
    finally:
        transport.disconnect()


async def _take_over(session: Session, previous: LeaseState) -> None:
    changes = session.changes
    await changes.inherit(previous.undo)
    async with background(session.lease.keep_alive):
        if previous.holder:
            await _kill_leftovers(session, previous.holder)
        await session.store.open(tidy=previous.holder is not None)
    # These two may restart adbd, so no heartbeat can be open beside them.
    await changes.undo_all()
    if session.settings.pin_cpu or session.settings.pin_gpu:
        await changes.root(may_restart_adbd=session.device.transport == "adb")


async def _let_go(session: Session) -> None:
    """A failure is raised only if it leaves a clock pinned. The rest heals at the next contact."""
    try:
        await session.changes.undo_all()
        await session.lease.release(session.store.closing_script())
    except DeviceError:
        if session.changes.has_clocks_to_restore:
            raise


async def _kill_leftovers(session: Session, holder: Holder) -> None:
    """End what a holder that never let go is still running."""
    if holder.mark == session.transport.mark:  # that would end our own shells
        return
    script = leftovers.kill_script(session.profile, holder.mark, SHELL_MARK)
    if holder.token != session.lease.token:  # another sweep, and so perhaps another user
        session.report.note(
            "info", f"cleaning up after a sweep that did not finish: it was {holder}"
        )
        root = None if session.platform.has_one_user else await session.changes.root()
        if root:
            script = f"{root.wrap(script)}; true"
    await session.lease.guarded(script)


async def tidy_if_abandoned(
    transport: Transport, device: Device, profile: Profile, report: Reporter, originals: Originals
) -> None:
    """For a contact that needs no lease: still finish what a dead sweep left undone."""
    state = await Lease(transport, profile, "").state()
    if not state.abandoned and not originals.are_on_file:
        return
    settings = Settings(skip_busy=True)
    purpose = "ireebench, tidying"
    with suppress(DeviceBusy):
        async with hold(
            transport,
            device,
            profile,
            settings,
            report,
            blob=Path,
            purpose=purpose,
            originals=originals,
        ):
            pass  # taking the device is what tidies it
