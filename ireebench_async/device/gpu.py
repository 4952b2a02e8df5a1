"""Finding a device's GPUs, each with its back end."""

from collections.abc import Awaitable, Callable

from ireebench_async.core.device import Device
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.hardware.gpu_choice import with_backend
from ireebench_async.platforms.base import GpuSearch, Platform
from ireebench_async.platforms.table import platform_of
from ireebench_async.transport.base import Transport


async def find_gpus(
    transport: Transport,
    device: Device,
    profile: Profile,
    report: Reporter,
    *,
    thorough: bool,
    may_intrude: Callable[[], Awaitable[bool]] | None = None,
    ask_runtime: Callable[[], Awaitable[str]] | None = None,
) -> tuple[Gpu, ...]:
    """The keywords are those of `GpuSearch`."""
    platform = platform_of(profile)
    search = GpuSearch(transport, profile, report, thorough, may_intrude, ask_runtime)
    gpus = await platform.find_gpus(search)
    if not gpus and device.gpu_backend:  # the user says that there is one
        gpus = [Gpu(name=f"{device.gpu_backend} device", vulkan_path="")]
    return tuple(choose_backend(gpu, platform, device) for gpu in gpus)


def choose_backend(gpu: Gpu, platform: Platform, device: Device) -> Gpu:
    """What devices.toml says, or else what is usual on the platform."""
    backend = device.gpu_backend or platform.default_backend(gpu, device.gpu_target)
    return with_backend(
        gpu, backend, target=device.gpu_target, allow_software=device.software_vulkan
    )
