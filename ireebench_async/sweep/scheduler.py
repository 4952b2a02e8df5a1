"""The sweep: one task for each device."""

from collections.abc import Iterable

import anyio

from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.device import Device
from ireebench_async.support.tasks import background, gather, task_group
from ireebench_async.sweep.board import Board
from ireebench_async.sweep.context import Sweep
from ireebench_async.sweep.device_task import DeviceTask
from ireebench_async.transport.connections import Connections


async def run_sweep(
    sweep: Sweep, devices: Iterable[Device], workstations: Iterable[Device]
) -> None:
    """Ends with a result for every case. Only a cancelled sweep leaves some open, for a resume."""
    twins_by_slot: dict[str, list[Device]] = {}
    for device in devices:
        twins_by_slot.setdefault(device.slot, []).append(device)
    boards = [Board(sweep, twins) for twins in twins_by_slot.values()]

    async def watch_budget() -> None:
        if budget := sweep.settings.budget:
            await anyio.sleep(budget)
            sweep.stop(Failure(Cause.BUDGET, f"not run: the sweep's budget of {budget:g} s ended"))

    async def serve(board: Board) -> None:
        async with task_group() as twins:
            for device in board.devices.values():
                twins.start_soon(
                    DeviceTask(sweep, device, connections.transport(device), board).run
                )
        await anyio.lowlevel.checkpoint()  # a cancelled sweep must not get as far as closing
        board.close()

    async with Connections(workstations) as connections, background(watch_budget):
        with sweep.scope:
            await gather(serve, boards)
    if sweep.stopped:
        for board in boards:
            board.close()
