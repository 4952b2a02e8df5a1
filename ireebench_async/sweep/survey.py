"""Reaching a device and learning what it is, GPUs included."""

from msgspec.structs import replace

from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL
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
from ireebench_async.sweep.prepare import tool_for
from ireebench_async.transport.base import Transport
from ireebench_async.transport.shell import words


async def survey(
    transport: Transport,
    device: Device,
    shop: Workshop,
    report: Reporter,
    gpus: GpuNeed,
) -> Profile:
    """For a transport that is connected."""
    profile = await probe(transport)
    if gpus == GpuNeed.NONE:
        return profile

    async def ask_runtime() -> str:
        store = Store(transport, device, profile, shop.cache.blob, report)
        try:
            tool = await tool_for(shop, device, profile, BENCHMARK_TOOL, None)
            await store.open(tidy=False)
            async with store.holding(tool.bundles.values()):
                command = f"{words(['cd', store.scratch])} && {words([*tool.argv, '--dump_devices=vulkan'])}"
                return await ask_tool(transport, command, report) or ""
        except CaseError:
            return ""

    return replace(
        profile,
        gpus=await find_gpus(
            transport,
            device,
            profile,
            report,
            thorough=gpus == GpuNeed.NAMED,
            ask_runtime=ask_runtime,
        ),
    )
