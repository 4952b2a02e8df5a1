"""Holding a device: its lease, its store, and every change made to it, undone on the way out."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceBusy, DeviceLost
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.settings import Settings
from ireebench_async.device import leftovers
from ireebench_async.device.changes import Changes
from ireebench_async.device.clocks import Held
from ireebench_async.device.lease import Lease
from ireebench_async.device.store import Store
from ireebench_async.instruments.sensors import Sensors
from ireebench_async.support import controller, quiet
from ireebench_async.support.tasks import background, cleanup
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import SHELL_MARK

_UNDO_SECONDS = 3.0  # Ctrl-C must end a sweep within five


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
    sensors: Sensors
    held: Held = field(default_factory=Held)
    _launches: "itertools.count[int]" = field(default_factory=itertools.count)

    def new_mark(self) -> str:
        """Names one launch's processes, for `leftovers`."""
        return f"{self.lease.token}-{next(self._launches)}-"

    def undisturbed(self) -> AbstractAsyncContextManager[None]:
        """Hold while timing. If the device is the controller itself, nothing is compiled meanwhile."""
        if self.device.transport == "local" or self.profile.boot_id == (
            controller.boot_id() or None
        ):
            return quiet.measuring(
                lambda: self.report.state("building", "waiting for the compiler")
            )
        return nullcontext()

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
) -> AsyncIterator[Session]:
    """Wait for the device and hold it. The block is ended with `DeviceLost` if the device falls silent."""
    lease = Lease(transport, profile, purpose, token)
    changes = Changes(transport, profile, lease, report)
    store = Store(transport, device, profile, blob, report)
    found = await lease.acquire(
        0 if settings.skip_busy else settings.lease_wait,
        lambda occupant: report.state("waiting", occupant),
        use_reservation=settings.use_reservation,
    )
    changes.inherit(found.undo)
    reachable = True
    try:
        async with background(lease.keep_alive):
            if found.holder and found.holder.mark != transport.mark:
                if found.holder.token != lease.token:
                    report.note(
                        "info",
                        f"cleaning up after a sweep that did not finish: it was {found.holder}",
                    )
                kill = leftovers.kill_script(profile, found.holder.mark, SHELL_MARK)
                root = await changes.root() if found.holder.token != lease.token else None
                await lease.guarded(f"{root.wrap(kill)}; true" if root else kill)
            await store.open(tidy=found.holder is not None)
        # These two may restart adbd, so no heartbeat can be open beside them.
        await changes.undo_all()
        if settings.pin_cpu or settings.pin_gpu:
            await changes.root(may_restart_adbd=device.transport == "adb")
        async with background(lease.keep_alive):
            yield Session(
                device,
                profile,
                transport,
                settings,
                report,
                lease,
                store,
                changes,
                Sensors(profile),
            )
    except DeviceLost:
        reachable = False
        raise
    finally:
        if reachable:
            with cleanup(_UNDO_SECONDS):
                await changes.undo_all()
                await lease.release(store.closing_script())
        transport.disconnect()


async def tidy_if_abandoned(
    transport: Transport, device: Device, profile: Profile, report: Reporter
) -> None:
    """For a contact that needs no lease: still finish what a dead sweep left undone."""
    if (await Lease(transport, profile, "").state()).abandoned:
        with suppress(DeviceBusy):
            async with hold(
                transport,
                device,
                profile,
                Settings(skip_busy=True),
                report,
                blob=Path,
                purpose="ireebench, tidying",
            ):
                pass
