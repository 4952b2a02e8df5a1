"""Which GPUs each platform finds, and the back end that each gets."""

import pytest

from ireebench_async.core.device import Device
from ireebench_async.core.events import Reporter
from ireebench_async.core.hardware import Gpu
from ireebench_async.device.gpu import choose_backend, find_gpus
from ireebench_async.hardware.gpu_choice import vendor_of
from ireebench_async.platforms.table import PLATFORMS
from tests import samples
from tests.device.stand_ins import Answering

DEVICE = Device(name="d", transport="local")
VULKAN_AMD = "GPU0:\n deviceName = AMD Radeon\n deviceUUID = 0a-0b\n"
ROCM = '{"card0": {"Card Series": "Radeon", "GFX Version": "gfx1100"}}'


@pytest.mark.parametrize(
    ("platform", "name", "facts", "backend", "target"),
    [
        ("macos", "Apple M2", {}, "metal", None),
        ("macos", "AMD Radeon Pro 5500M", {}, None, None),
        ("linux", "NVIDIA H100", {"architecture": "sm_90"}, "cuda", "sm_89"),
        ("linux", "NVIDIA B200", {"architecture": "sm_100"}, "cuda", "sm_89"),
        ("linux", "NVIDIA GB10", {"architecture": "sm_121"}, "cuda", "sm_121"),
        ("linux", "NVIDIA Tesla K80", {"architecture": "sm_37"}, None, None),
        ("linux", "Orin (nvgpu)", {"architecture": "sm_87"}, "cuda", "sm_87"),
        ("linux", "Tegra", {}, "cuda", "sm_60"),
        ("linux", "Radeon RX 7900 XT", {"architecture": "gfx1100"}, "hip", "gfx1100"),
        ("linux", "Arcturus GL-XL [Instinct MI100]", {"architecture": "gfx908"}, "hip", "gfx908"),
        ("linux", "AMD Radeon RX 6600 XT (RADV)", {"vulkan_path": ""}, "vulkan", None),
        ("linux", "Intel(R) Arc(TM) A770", {}, "vulkan", None),
        ("linux", "Research Architecture 9", {}, None, None),
        ("linux", "Flooring Camden Integral", {}, None, None),
        ("linux", "V3D 7.1", {"vulkan_path": ""}, "vulkan", None),
        ("linux", "llvmpipe", {"vulkan_path": "", "software": True}, None, None),
        ("android", "Mali-G715", {}, "vulkan", "valhall4"),
        ("android", "Mali-G76", {}, "vulkan", None),
        ("android", "Adreno (TM) 740", {}, "vulkan", "adreno"),
        ("android", "Adreno540v2", {}, "vulkan", "adreno"),
    ],
)
def test_a_gpu_gets_its_platforms_back_end_or_a_reason(platform, name, facts, backend, target):
    found = Gpu(name=name, vendor=vendor_of(name), **facts)
    gpu = choose_backend(found, PLATFORMS[platform], DEVICE)
    assert (gpu.backend, gpu.target) == (backend, target)
    assert (gpu.reason is None) == (backend is not None)


def test_the_user_can_override_the_back_end_and_the_target():
    device = Device(name="d", transport="local", gpu_backend="hip", gpu_target="gfx950")
    gpu = choose_backend(Gpu(name="?"), PLATFORMS["linux"], device)
    assert (gpu.backend, gpu.target) == ("hip", "gfx950")


async def gpus_of(profile, transport, *, device=DEVICE, thorough=True, ask_runtime=None):
    report = Reporter([].append)
    return await find_gpus(
        transport, device, profile, report, thorough=thorough, ask_runtime=ask_runtime
    )


def host(programs, **fields):
    return samples.profile(platform="linux", properties={"programs": programs}, **fields)


async def test_a_tool_that_is_not_installed_is_not_asked():
    transport = Answering()
    assert await gpus_of(host(""), transport) == ()
    assert transport.scripts == []


async def test_a_back_end_in_the_file_is_believed_where_nothing_is_found():
    device = Device(name="d", transport="local", gpu_backend="vulkan")
    (gpu,) = await gpus_of(host(""), Answering(), device=device)
    assert (gpu.name, gpu.backend) == ("vulkan device", "vulkan")


async def test_an_old_nvidia_driver_is_asked_again_without_the_capability():
    answers = {
        "-L": "GPU 0: Tesla V100 (UUID: GPU-0a-0b)",
        "compute_cap": "",
        "driver_version": "index, name, driver_version\n0, Tesla V100, 470.82",
    }
    (gpu,) = await gpus_of(host("nvidia-smi"), Answering(answers))
    assert (gpu.driver_version, gpu.vulkan_path) == ("470.82", "GPU-0a0b")


async def test_a_card_that_two_tools_list_is_one_gpu():
    transport = Answering({"rocm-smi": ROCM, "vulkaninfo": VULKAN_AMD})
    (gpu,) = await gpus_of(host("rocm-smi vulkaninfo"), transport)
    assert (gpu.backend, gpu.vulkan_path) == ("hip", "GPU-0a0b")


@pytest.mark.parametrize(("card", "asked"), [("0x1002", False), ("0x8086", True)])
async def test_iree_is_asked_only_about_a_card_that_no_tool_named(card, asked):
    async def ask_runtime():
        return "GPU0:\n deviceName = Intel Arc\n"

    profile = host(
        "rocm-smi /dev/dri/renderD128", files={"/sys/class/drm/card0/device/vendor": card}
    )
    gpus = await gpus_of(profile, Answering({"rocm-smi": ROCM}), ask_runtime=ask_runtime)
    assert ("Intel Arc" in [gpu.name for gpu in gpus]) == asked


async def test_a_phone_whose_sysfs_names_its_gpu_is_asked_only_its_features():
    files = {"/sys/class/misc/mali0/device/gpuinfo": "Mali-G78 20 cores r1p1 0x9002"}
    transport = Answering()
    (gpu,) = await gpus_of(samples.profile(files=files), transport)
    assert gpu.name == "Mali-G78"
    assert transport.scripts == ["pm list features"]


async def test_a_phone_that_declines_vkjson_goes_by_its_driver_and_is_asked_again(own_cache):
    profile = samples.profile(properties={"ro.hardware.vulkan": "adreno"})
    transport = Answering()
    for _ in range(2):
        assert [gpu.name for gpu in await gpus_of(profile, transport)] == ["Adreno"]
    assert transport.scripts == ["cmd gpu vkjson", "pm list features"] * 2
