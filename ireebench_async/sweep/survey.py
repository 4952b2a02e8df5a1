"""Reaching a device and learning what it is, GPUs included."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import GpuNeed
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Profile
from ireebench_async.device.gpu import find_gpus
from ireebench_async.device.probe import probe
from ireebench_async.device.store import Store
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.runtime.table import RUNTIMES
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import words


async def _ask_a_runtime(
    transport: Transport, device: Device, profile: Profile, workshop: Workshop, report: Reporter
) -> str:
    """For its list of Vulkan devices, where the machine has no program that gives one."""
    store = Store(transport, device, profile, workshop.cache.blob, report)
    for runtime in RUNTIMES.values():
        with suppress(CaseError):
            lister = await runtime.vulkan_lister(workshop, device, profile)
            if not lister:
                continue
            await store.open(tidy=False)
            async with store.holding(lister.bundles.values()):
                command = f"{words(['cd', store.scratch])} && {words(lister.argv)}"
                return await ask_tool(transport, command, report) or ""
    return ""


async def survey(
    transport: Transport, device: Device, workshop: Workshop, report: Reporter, need: GpuNeed
) -> Profile:
    """For a transport that is connected."""
    profile = await probe(transport)
    if need == GpuNeed.NONE:
        return profile
    gpus = await find_gpus(
        transport,
        device,
        profile,
        report,
        thorough=need == GpuNeed.NAMED,
        ask_runtime=partial(_ask_a_runtime, transport, device, profile, workshop, report),
    )
    return replace(profile, gpus=gpus)
