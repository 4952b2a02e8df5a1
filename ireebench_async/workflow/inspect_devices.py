"""Looking at devices without holding them: for `devices` and `--dry-run`."""

from collections.abc import Iterable
from dataclasses import dataclass

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.device import Device
from ireebench_async.core.errors import DeviceError
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.health import Health
from ireebench_async.device.lease import Lease
from ireebench_async.device.session import tidy_if_abandoned
from ireebench_async.device.store import Store
from ireebench_async.support.tasks import gather
from ireebench_async.sweep.survey import survey
from ireebench_async.transport.connections import Connections

READY = "ready"


@dataclass(frozen=True)
class Inspection:
    device: Device
    state: str
    profile: Profile | None = None


async def inspect_devices(
    devices: Iterable[Device],
    workstations: Iterable[Device],
    emit: Emit,
    *,
    gpus: bool = True,
    thorough: bool = True,
    tidy: bool = False,
) -> list[Inspection]:
    shop = Workshop()

    async def inspect(device: Device) -> Inspection:
        transport, report, profile = (
            connections.transport(device),
            Reporter(emit, device.name),
            None,
        )
        try:
            await transport.connect()
            profile = await survey(transport, device, shop, report, gpus=gpus, thorough=thorough)
            if tidy:
                await tidy_if_abandoned(transport, device, profile, report)
            occupant = (await Lease(transport, profile, "").state()).occupant
            identity = await Store(
                transport, device, profile, shop.cache.blob, report
            ).read_identity()
        except DeviceError as error:
            return Inspection(device, str(error), profile)
        return Inspection(device, Health(identity).quarantine or str(occupant or READY), profile)

    async with Connections(workstations) as connections:
        return await gather(inspect, devices)
