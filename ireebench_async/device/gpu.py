"""Finding a device's GPUs. A vendor tool that is missing, fails or hangs costs only what it would tell."""

import re
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from ireebench_async.core.case import digest_of
from ireebench_async.core.device import Device
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.hardware import gpu_listings as listings
from ireebench_async.hardware.gpu_choice import VENDOR_IDS, choose_backend, vendor_of
from ireebench_async.hardware.vendor_tool import ask_tool
from ireebench_async.support import controller
from ireebench_async.support.files import write_atomically
from ireebench_async.transport.base import Transport

_NVIDIA_QUERY = "nvidia-smi --format=csv --query-gpu=index,name,uuid,memory.total,driver_version"


async def find_gpus(
    transport: Transport,
    device: Device,
    profile: Profile,
    report: Reporter,
    *,
    thorough: bool,
    ask_runtime: Callable[[], Awaitable[str]] | None = None,
) -> tuple[Gpu, ...]:
    """`thorough` allows the question that some phones take badly. `ask_runtime` gives IREE's Vulkan list."""
    if profile.platform == "macos":
        gpus = [Gpu(name=profile.model, vendor="apple")] if profile.cpu.arch == "aarch64" else []
    elif profile.platform == "android":
        gpus = await _on_android(transport, profile, report, thorough)
    else:
        gpus = await _on_linux(transport, profile, report, ask_runtime)
    if not gpus and device.gpu_backend:
        gpus = [Gpu(name=f"{device.gpu_backend} device", vulkan_path="")]
    return tuple(
        choose_backend(
            gpu,
            profile.platform,
            backend=device.gpu_backend,
            target=device.gpu_target,
            software=device.software_vulkan,
        )
        for gpu in gpus
    )


async def _on_android(
    transport: Transport, profile: Profile, report: Reporter, thorough: bool
) -> list[Gpu]:
    names = [
        value for path, value in profile.files.items() if path.endswith(("/gpu_model", "/gpuinfo"))
    ]
    names = [re.sub(r" \d+ cores.*", "", name) for name in names]
    serial = profile.properties.get("ro.serialno")
    # vkjson is said to reboot some low-end phones. It is asked once for each phone and OS build, and the
    # question is noted first, so that a phone that it takes down is not asked again.
    answer = controller.cache_root() / "vkjson" / digest_of(serial, profile.model, profile.os_build)
    if thorough and not names and not answer.exists():
        write_atomically(answer, "")
        reply = await ask_tool(transport, "cmd gpu vkjson", report)
        if reply:
            write_atomically(
                answer, "\n".join(re.findall(r'"(?:deviceName|driverVersion)".*', reply))
            )
        elif reply is not None:
            answer.unlink()  # it declined, which is harmless to hear again
    if not names and answer.exists() and (listed := listings.parse_vkjson(answer.read_text())):
        return listed
    drivers = (profile.properties.get(f"ro.hardware.{api}", "") for api in ("vulkan", "egl"))
    names += [driver.title() for driver in drivers if vendor_of(driver) != "unknown"]
    return [Gpu(name=name, vendor=vendor_of(name), vulkan_path="") for name in names[:1]]


async def _on_linux(
    transport: Transport,
    profile: Profile,
    report: Reporter,
    ask_runtime: Callable[[], Awaitable[str]] | None,
) -> list[Gpu]:
    programs, properties = profile.properties["programs"], profile.properties

    async def ask(command: str) -> str | None:
        return (
            await ask_tool(transport, command, report) if command.split()[0] in programs else None
        )

    nvidia = []
    if (listing := await ask("nvidia-smi -L")) is not None:
        # Drivers before 510 refuse the whole query if it names compute_cap.
        table = await ask(f"{_NVIDIA_QUERY},compute_cap")
        nvidia = listings.parse_nvidia(
            listing, (await ask(_NVIDIA_QUERY) if table == "" else table) or ""
        )
    if not nvidia and "tegra" in properties.get("compatible", ""):
        nvidia = [
            Gpu(
                name=profile.model,
                vendor="nvidia",
                architecture=listings.jetson_architecture(profile.model),
            )
        ]
    amd = listings.parse_rocm(
        await ask(
            "rocm-smi --showid --showproductname --showmeminfo vram --showdriverversion --json"
        )
        or ""
    )
    amd = amd or listings.parse_amd_smi(await ask("amd-smi static --json") or "")
    vulkan = listings.parse_vulkan(await ask("vulkaninfo --summary") or "")
    cards = {
        VENDOR_IDS.get(int(v, 16))
        for p, v in profile.files.items()
        if p.endswith("/vendor") and v.startswith("0x")
    }
    named = {gpu.vendor for gpu in (*nvidia, *amd)}
    if (
        not vulkan
        and ask_runtime
        and "/dev/dri/" in programs
        and (not named or cards - named - {None})
    ):
        vulkan = listings.parse_vulkan(await ask_runtime())

    gpus = [
        replace(gpu, vulkan_path="GPU-" + gpu.uuid[4:].replace("-", ""))
        if gpu.uuid and not gpu.parent
        else gpu
        for gpu in visible(nvidia, properties.get("CUDA_VISIBLE_DEVICES"))
    ]
    paths = [gpu.vulkan_path for gpu in vulkan if gpu.vendor == "amd"]
    if len(amd) == len(paths) == 1:  # with several, nothing says which Vulkan device is which card
        amd = [replace(amd[0], vulkan_path=paths[0])]
    gpus += visible(
        visible(amd, properties.get("ROCR_VISIBLE_DEVICES")), properties.get("HIP_VISIBLE_DEVICES")
    )
    gpus += [gpu for gpu in vulkan if gpu.vendor not in named or gpu.software]
    if not vulkan and "intel" in cards:
        gpus.append(Gpu(name="Intel GPU", vendor="intel", vulkan_path=""))
    if not vulkan and "lvp_icd" in programs:
        gpus.append(Gpu(name="llvmpipe", software=True, vulkan_path=""))
    return gpus


def visible(gpus: list[Gpu], variable: str | None) -> list[Gpu]:
    """What a *_VISIBLE_DEVICES value leaves. As in CUDA, a word that matches nothing ends the list."""
    if variable is None:
        return gpus
    cards = sorted({gpu.index for gpu in gpus})
    left: list[Gpu] = []
    for word in (word.strip() for word in variable.split(",")):
        if word.isdigit():
            named = [gpu for gpu in gpus if cards.index(gpu.index) == int(word)]
        else:
            named = [
                g
                for g in gpus
                if word and any((u or "").startswith(word) for u in (g.uuid, g.parent))
            ]
        if not named:
            break
        left += [gpu for gpu in named if gpu not in left]
    return left
