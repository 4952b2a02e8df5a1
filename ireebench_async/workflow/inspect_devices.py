"""Looking at devices without holding them: for `devices` and `--dry-run`."""

from collections.abc import Iterable
from dataclasses import dataclass

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.health import Health
from ireebench_async.device.lease import Lease
from ireebench_async.device.originals import Originals
from ireebench_async.device.session import tidy_if_abandoned
from ireebench_async.device.store import Store
from ireebench_async.support.tasks import gather
from ireebench_async.sweep.survey import survey
from ireebench_async.transport.connections import Connections

READY = "ready"


@dataclass(frozen=True)
class Inspection:
    device: Device
    state: str  # READY, or why not
    profile: Profile | None = None


async def inspect_devices(
    devices: Iterable[Device],
    workstations: Iterable[Device],
    emit: Emit,
    gpus: GpuNeed = GpuNeed.NONE,
    *,
    tidy: bool = False,
) -> list[Inspection]:
    """`tidy` also finishes what a dead sweep left undone."""
    workshop = Workshop()

    async def inspect(device: Device) -> Inspection:
        transport = connections.transport(device)
        report = Reporter(emit, device.name)
        profile = None
        try:
            await transport.connect()
            profile = await survey(transport, device, workshop, report, gpus)
            if tidy:
                await tidy_if_abandoned(
                    transport, device, profile, report, Originals(device, profile)
                )
            lease = await Lease(transport, profile, "").state()
            store = Store(transport, device, profile, workshop.cache.blob, report)
            health = Health(await store.read_identity())
        except DeviceError as error:
            return Inspection(device, str(error), profile)
        return Inspection(device, health.quarantine or str(lease.occupant or READY), profile)

    async with Connections(workstations) as connections:
        return await gather(inspect, devices)
