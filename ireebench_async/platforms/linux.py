"""Linux hosts and boards."""

import re

from msgspec.structs import replace

from ireebench_async.core.device import Backend
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.text import integer
from ireebench_async.hardware import gpu_listings as listings
from ireebench_async.hardware.amd import as_the_runtime_counts
from ireebench_async.hardware.cpu import cpus_in
from ireebench_async.hardware.gpu_choice import VENDOR_IDS, visible
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.platforms import procfs
from ireebench_async.platforms.base import Eviction, GpuSearch, Platform
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.support.controller import canonical_arch
from ireebench_async.support.scripts import Script

_PROBE = """if ! has getprop; then
section python; python3 -V 2>&1
section time
/usr/bin/time -f 'GNU time %M' sh -c 'grep VmHWM /proc/$$/status; kill -9 $$' 2>&1
echo status $?
section libc; getconf GNU_LIBC_VERSION || ldd --version 2>&1
fi"""
_NVIDIA_QUERY = (
    "nvidia-smi --format=csv --query-gpu=index,name,uuid,pci.bus_id,memory.total,driver_version"
)
_ROCM_QUERY = (
    "rocm-smi --showid --showproductname --showmeminfo vram --showdriverversion --showbus --json"
)
_PCI_DEVICES = "/sys/bus/pci/devices"
_GLIBC_VERSION = re.compile(r"(?i)(?:glibc|GNU libc)\b.*?(?P<version>2\.\d{1,3})")
_WHEELS_GLIBC = 27  # the 2.27 that IREE's programs need


class Linux(procfs.ProcfsPlatform):
    name = "linux"
    sys_platform = "linux"
    probe_scripts = (procfs.PROBE, _PROBE)

    evictions = (Eviction(Script(__file__, "evict_files.sh").text),)
    eviction_advice = "that takes GNU's dd, and a `workdir` on a disk"

    wheels_from = "linux"
    takes_python_wheels = True

    def recognises(self, reply: ProbeReply) -> bool:
        return reply.system == "Linux" and "getprop" not in reply.programs

    def read_profile(self, reply: ProbeReply) -> Profile:
        profile = procfs.kernel_profile(
            reply,
            platform=self.name,
            os_build=f"{_distribution(reply)}, kernel {reply.kernel}",
            arch=canonical_arch(reply.machine),
            allowed_cpus=cpus_in(reply.pairs("status").get("Cpus_allowed_list")),
        )
        python = re.match(r"Python (?P<version>3\.\d+)", reply.text("python"))
        profile = replace(profile, libc=_libc(reply.text("libc")))
        if not python:
            return profile
        return replace(profile, python=python["version"])

    async def find_gpus(self, search: GpuSearch) -> list[Gpu]:
        nvidia = await _nvidia_gpus(search) or _jetson_gpus(search.profile)
        amd = as_the_runtime_counts(await _amd_gpus(search), search.profile.files)
        named_vendors = {gpu.vendor for gpu in nvidia + amd}
        vulkan = await _vulkan_gpus(search, named_vendors)

        variables = search.profile.properties
        nvidia = visible(nvidia, variables.get("CUDA_VISIBLE_DEVICES"))
        amd = _with_amd_vulkan_path(amd, vulkan)
        amd = visible(amd, variables.get("ROCR_VISIBLE_DEVICES"))
        amd = visible(amd, variables.get("HIP_VISIBLE_DEVICES"))
        if vulkan:
            others = [gpu for gpu in vulkan if gpu.vendor not in named_vendors or gpu.software]
        else:
            others = _unlisted_gpus(search.profile)
        return await _with_nodes([*map(_with_nvidia_vulkan_path, nvidia), *amd, *others], search)

    def default_backend(self, gpu: Gpu, target: str | None) -> Backend | None:
        if gpu.vendor == "nvidia":
            return "cuda"
        if gpu.vendor == "amd" and (gpu.architecture or target):
            return "hip"
        if gpu.vendor == "intel" or gpu.vulkan_path is not None:
            return "vulkan"
        return None

    def battery_file(self, profile: Profile) -> str | None:
        for path, kind in profile.files.items():
            folder = path.removesuffix("/type")
            # The scope "Device" is that of a mouse's or a keyboard's battery.
            if kind == "Battery" and profile.files.get(f"{folder}/scope") != "Device":
                return f"{folder}/capacity"
        return None

    def wheels_need_glibc(self, profile: Profile) -> bool:
        minor = integer((profile.libc or "").removeprefix("glibc 2."))
        return profile.libc == "musl" or (minor or _WHEELS_GLIBC) < _WHEELS_GLIBC

    def wheel_tags(self, arch: str) -> list[str]:
        return [f"manylinux_2_28_{arch}", f"manylinux_2_27_{arch}", f"manylinux2014_{arch}"]


def _distribution(reply: ProbeReply) -> str:
    name = reply.pairs("status", "=").get("PRETTY_NAME", reply.system)
    return name.replace('"', "").strip()


def _libc(text: str) -> str | None:
    if glibc := _GLIBC_VERSION.search(text):
        return f"glibc {glibc['version']}"
    return "musl" if "musl" in text else None


async def _with_nodes(gpus: list[Gpu], search: GpuSearch) -> list[Gpu]:
    paths = {gpu: f"{_PCI_DEVICES}/{gpu.pci_address}/numa_node" for gpu in gpus if gpu.pci_address}
    if not paths or not search.profile.cpu.nodes:
        return gpus
    nodes = parse_files(await search.ask(read_files_script(paths.values())) or "")
    return [replace(gpu, numa_node=integer(nodes.get(paths.get(gpu, "")))) for gpu in gpus]


async def _ask_if_installed(search: GpuSearch, command: str) -> str | None:
    program = command.split()[0]
    if program not in search.profile.properties["programs"]:
        return None
    return await search.ask(command)


async def _nvidia_gpus(search: GpuSearch) -> list[Gpu]:
    listing = await _ask_if_installed(search, "nvidia-smi -L")
    if listing is None:
        return []
    table = await search.ask(f"{_NVIDIA_QUERY},compute_cap")
    if table == "":  # drivers before 510 refuse the whole query if it names compute_cap
        table = await search.ask(_NVIDIA_QUERY)
    return listings.parse_nvidia(listing, table or "")


def _jetson_gpus(profile: Profile) -> list[Gpu]:
    if "tegra" not in profile.properties.get("compatible", ""):
        return []
    architecture = listings.jetson_architecture(profile.model)
    return [Gpu(name=profile.model, vendor="nvidia", architecture=architecture)]


async def _amd_gpus(search: GpuSearch) -> list[Gpu]:
    listing = await _ask_if_installed(search, _ROCM_QUERY)
    gpus = listings.parse_rocm(listing or "")
    if gpus:
        return gpus
    listing = await _ask_if_installed(search, "amd-smi static --json")
    return listings.parse_amd_smi(listing or "")


async def _vulkan_gpus(search: GpuSearch, named_vendors: set[str]) -> list[Gpu]:
    listing = await _ask_if_installed(search, "vulkaninfo --summary")
    gpus = listings.parse_vulkan(listing or "")
    if gpus:
        return gpus
    # Asking IREE means pushing its tool, so that is only for a card that nothing has named.
    has_render_node = "/dev/dri/" in search.profile.properties["programs"]
    has_unnamed_card = not named_vendors or _card_vendors(search.profile) - named_vendors
    if search.ask_runtime and has_render_node and has_unnamed_card:
        return listings.parse_vulkan(await search.ask_runtime())
    return []


def _card_vendors(profile: Profile) -> set[str]:
    vendor_ids = [
        int(text, 16)
        for path, text in profile.files.items()
        if path.endswith("/vendor") and text.startswith("0x")
    ]
    return {VENDOR_IDS[number] for number in vendor_ids if number in VENDOR_IDS}


def _unlisted_gpus(profile: Profile) -> list[Gpu]:
    """What Vulkan probably has, where nothing lists it."""
    gpus = []
    if "intel" in _card_vendors(profile):
        gpus.append(Gpu(name="Intel GPU", vendor="intel", vulkan_path=""))
    if "lvp_icd" in profile.properties["programs"]:
        gpus.append(Gpu(name="llvmpipe", software=True, vulkan_path=""))
    return gpus


def _with_nvidia_vulkan_path(gpu: Gpu) -> Gpu:
    if not gpu.uuid or gpu.parent:
        return gpu
    digits = gpu.uuid.removeprefix("GPU-").replace("-", "")
    return replace(gpu, vulkan_path=f"GPU-{digits}")


def _with_amd_vulkan_path(amd: list[Gpu], vulkan: list[Gpu]) -> list[Gpu]:
    paths = [gpu.vulkan_path for gpu in vulkan if gpu.vendor == "amd"]
    if len(amd) == len(paths) == 1:  # with several, nothing says which Vulkan device is which card
        return [replace(amd[0], vulkan_path=paths[0])]
    return amd


PLATFORM: Platform = Linux()
