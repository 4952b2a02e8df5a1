"""Who else is on a GPU. Leases do not bind strangers."""

import anyio

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Gpu
from ireebench_async.device.session import Session
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.instruments.gpu import load_of, processes_on, users_scripts

_BUSY_PERCENT = 10
_WAIT_SECONDS = 20.0
# Once a wait has been in vain. Our own last launch shows in the load for a second or two.
_SHORT_WAIT_SECONDS = 3.0
_POLL_SECONDS = 0.5
_CALM_READINGS = 4  # before a process counts as idle, and not as between two steps of its work


def busy_with(processes: tuple[str, ...], percent: float | None) -> str | None:
    """A desktop holds a context and does nothing, so the load decides wherever it is known."""
    if percent is not None and percent <= _BUSY_PERCENT:
        return None
    if processes or percent is None:
        return ", ".join(processes) or None
    return f"something that keeps it {percent:.0f}% busy"


class GpuSharing:
    """For one lane, and so for one GPU."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._patience = _WAIT_SECONDS
        self.idle_holders: tuple[str, ...] = ()
        self.has_company = False  # which may start to work at any time

    async def wait(self, gpu: Gpu) -> None:
        """Raises `CaseError` if someone else keeps it busy."""
        patience = min(self._patience, self._session.settings.settle_timeout)
        deadline = anyio.current_time() + patience
        calm_readings = 0
        while True:
            processes, percent = await self._look(gpu)
            users = busy_with(processes, percent)
            calm_readings = 0 if users else calm_readings + 1
            are_known = set(processes) <= set(self.idle_holders)
            if not users and (are_known or calm_readings >= _CALM_READINGS):
                self.idle_holders = processes
                self.has_company = bool(processes)
                return
            if users and anyio.current_time() >= deadline:
                self._patience = _SHORT_WAIT_SECONDS
                raise CaseError(Cause.BUSY, f"{gpu.name} is in use by {users}")
            await anyio.sleep(_POLL_SECONDS)

    async def _look(self, gpu: Gpu) -> tuple[tuple[str, ...], float | None]:
        session = self._session
        processes: tuple[str, ...] = ()
        loads = []
        for script in users_scripts(gpu, session.profile):
            reply = await ask_tool(session.transport, script, session.report) or ""
            processes += processes_on(gpu, reply)
            loads.append(load_of(gpu, reply))
        return processes, next((load for load in loads if load is not None), None)

    def disturbance(self, users: tuple[str, ...]) -> str | None:
        """From those that held the GPU at the end of a launch."""
        newcomers = [user for user in users if user not in self.idle_holders]
        if not newcomers:
            return None
        self.has_company = True
        return f"the GPU was also used by {', '.join(newcomers)}"
