"""Reaching a device and learning what it is, GPUs included."""

from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, DeviceBusy
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.core.settings import Settings
from ireebench_async.device.gpu import find_gpus
from ireebench_async.device.probe import probe
from ireebench_async.device.session import Session, hold
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import words

_WITHOUT_WAITING = Settings(skip_busy=True, use_reservation=True)


class _Intrusions(AsyncExitStack):
    """Questions that could disturb a measurement. The device is held from the first one on."""

    def __init__(
        self,
        transport: Transport,
        device: Device,
        profile: Profile,
        workshop: Workshop,
        report: Reporter,
        settings: Settings | None,
    ) -> None:
        super().__init__()
        self._workshop = workshop
        self._report = report
        self._must_ask = settings is not None
        self._session: Session | None = None
        waiting = replace(settings or _WITHOUT_WAITING, pin_cpu=None, pin_gpu=None)
        blob = workshop.cache.sound_blob
        purpose = "ireebench, looking for GPUs"
        self._holding = hold(
            transport, device, profile, waiting, report, blob=blob, purpose=purpose
        )

    async def are_allowed(self) -> bool:
        try:
            self._session = self._session or await self.enter_async_context(self._holding)
        except DeviceBusy as busy:
            if self._must_ask:
                raise
            self._report.warn(f"its list of GPUs may be short, because it is {busy}")
        return self._session is not None

    async def ask_a_runtime(self) -> str:
        """For its list of Vulkan devices, where the machine has no program that gives one."""
        await self.are_allowed()
        session = self._session
        if not session:
            return ""
        for runtime in RUNTIMES.values():
            with suppress(CaseError):
                lister = await runtime.vulkan_lister(
                    self._workshop, session.device, session.profile
                )
                if not lister:
                    continue
                async with session.store.holding(lister.bundles.values()):
                    command = f"{words(['cd', session.store.scratch])} && {words(lister.argv)}"
                    return await ask_tool(session.transport, command, self._report) or ""
        return ""


async def survey(
    transport: Transport,
    device: Device,
    workshop: Workshop,
    report: Reporter,
    need: GpuNeed,
    settings: Settings | None = None,
) -> Profile:
    """For a transport that is connected.

    A question that needs the lease waits for it as a sweep's `settings` say. Without them, it is
    left out while the device is busy.
    """
    profile = await probe(transport)
    if need == GpuNeed.NONE:
        return profile
    intrusions = _Intrusions(transport, device, profile, workshop, report, settings)
    async with intrusions:
        gpus = await find_gpus(
            transport,
            device,
            profile,
            report,
            thorough=need == GpuNeed.NAMED,
            may_intrude=intrusions.are_allowed,
            ask_runtime=intrusions.ask_a_runtime,
        )
    return replace(profile, gpus=gpus)
