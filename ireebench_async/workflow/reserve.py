"""Keeping sweeps off a device for a while."""

from ireebench_async.core.errors import DeviceBusy
from ireebench_async.device.lease import Lease, Reservation
from ireebench_async.support import controller
from ireebench_async.workflow.visit import Visit


async def reserve(visit: Visit, reservation: Reservation | None, *, force: bool) -> None:
    """None releases."""
    lease = Lease(visit.transport, visit.profile, "")
    state = await lease.state()
    if state.reservation and state.reservation.person != controller.person() and not force:
        raise DeviceBusy(f"{state.reservation}. Use --force to override")
    await lease.reserve(reservation)
    detail = str(reservation or "released")
    if reservation and state.alive:
        detail += f". A sweep keeps it until it ends: {state.holder}"
    visit.say("reservation", "ok", detail)
