"""The sweep: one task for each device."""

from collections.abc import Iterable

import anyio

from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.support.tasks import background, gather, task_group
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.device_task import DeviceTask
from ireebench_async.sweep.pool import Pool
from ireebench_async.transport.connections import Connections


async def run_sweep(
    sweep: Sweep, devices: Iterable[Device], workstations: Iterable[Device]
) -> None:
    """Ends with a result for every case. Only when cancelled does it leave cases open, for a resume."""
    slots: dict[str, list[Device]] = {}
    for device in devices:
        slots.setdefault(device.slot, []).append(device)
    pools = [Pool(sweep, twins) for twins in slots.values()]

    async def watch_budget() -> None:
        if budget := sweep.settings.budget:
            await anyio.sleep(budget)
            sweep.stop(Cause.BUDGET, f"not run: the sweep's budget of {budget:g} s ended")

    async def serve(pool: Pool) -> None:
        async with task_group() as twins:
            for device in pool.devices:
                twins.start_soon(DeviceTask(sweep, device, connections.transport(device), pool).run)
        await anyio.lowlevel.checkpoint()
        pool.close()

    async with Connections(workstations) as connections, background(watch_budget):
        with sweep.scope:
            await gather(serve, pools)
    if sweep.stopped:
        for pool in pools:
            pool.close()
