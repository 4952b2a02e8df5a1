"""Android 10 and later, with mksh and toybox."""

import re
from contextlib import suppress

from msgspec.structs import replace

from ireebench_async.core.case import digest_of
from ireebench_async.core.device import Backend, Device
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.hardware.gpu_choice import vendor_of
from ireebench_async.hardware.gpu_listings import parse_vkjson
from ireebench_async.platforms import procfs
from ireebench_async.platforms.base import Eviction, GpuSearch, Platform, Root, Screen
from ireebench_async.platforms.reply import ProbeReply
from ireebench_async.support import controller
from ireebench_async.support.files import write_atomically
from ireebench_async.support.scripts import Script

_PROBE = """if has getprop; then
section properties; getprop
section time; /system/bin/time -v true 2>&1
fi"""
_PROPERTY_LINE = re.compile(r"(?m)^\[(?P<key>.+?)\]: \[(?P<value>.*)\]$")
_KEPT_PROPERTIES = (
    "ro.product.",
    "ro.build.fingerprint",
    "ro.build.version.",
    "ro.hardware",
    "ro.soc.",
    "ro.debuggable",
    "ro.serialno",
    "sys.boot_c",
)
_WRITABLE_FOLDER = "/data/local/tmp"
_NDK_ADVICE = (
    "Build the tools with the NDK (`ireebench tools build-android`), "
    "and set `tools` in devices.toml"
)

_SCREEN = Screen(
    query="dumpsys power 2>/dev/null",
    lit="mWakefulness=(Awake|Dreaming)",
    dark="mWakefulness=(Asleep|Dozing)",
    ways_off=("input keyevent KEYCODE_SLEEP", "cmd power sleep"),
    turn_on="input keyevent KEYCODE_WAKEUP; dumpsys power | grep -q =Awake || cmd power wakeup",
    advice="Allow `USB debugging (Security settings)` in its developer options",
    keep_awake="cmd power set-wakelock acquire PARTIAL_WAKE_LOCK",
    let_sleep="cmd power set-wakelock release PARTIAL_WAKE_LOCK",
    no_wake_lock="Unknown command|No shell command|Exception",
)
_DUMPED_SERVICES = {
    "thermalservice": (
        "dumpsys thermalservice",
        r"IsStatusOverride|Thermal Status|HAL Ready|C\w+ (temperatures|cooling)|\w+\{mValue=",
    ),
    "battery": (
        "dumpsys battery",
        r"(\w+ powered|Charge counter|status|present|level|scale|voltage|temperature): ",
    ),
    "power": ("dumpsys power", "mWakefulness="),
    "features": ("pm list features", r"feature:android\.hardware\.vulkan"),
}
_VULKAN_FEATURE = re.compile(r"android\.hardware\.vulkan\.version=(?P<packed>\d{1,10})")
_SOFTWARE_DRIVERS = ("pastel", "swiftshader")


class Android(procfs.ProcfsPlatform):
    name = "android"
    sys_platform = "android"
    probe_scripts = (procfs.PROBE, _PROBE)

    lease_folder = f"{_WRITABLE_FOLDER}/ireebench.lease"
    ways_to_root = (Root("su", "su root sh -c"), Root("su -c", "su -c"))  # AOSP's, then Magisk's
    root_advice = "use a userdebug build, or grant the shell root in Magisk"
    root_prompt = "su is waiting at a prompt. Unlock the phone and tap Grant, within 10 s"
    root_refusals = {
        13: "Magisk refused root, and remembers that. Allow Shell in its Superuser tab"
    }
    root_is_silent_script = "[ -O / ] || su --help 2>&1 | grep -q WHO"  # as only AOSP's says
    has_one_user = True
    hand_over_script = '[ ! -O / ] || find "$1" ! -user 2000 -exec chown -h 2000:2000 {} +'

    evictions = (
        Eviction(Script(__file__, "evict_by_init.sh").text, is_vouched_for=True),
        Eviction("sync; echo 3 >/proc/sys/vm/drop_caches", needs_root=True),
    )
    eviction_advice = "dropping its page cache takes Android 12, or root"

    charger_service = "dumpsys battery 2>/dev/null"
    hides_sensor_files = True
    sensor_services = "dumpsys thermalservice 2>/dev/null; dumpsys battery 2>/dev/null"
    max_temperature = 55.0
    backstop_temperature = 70.0
    hottest_zone_counts = False  # an idle phone's hottest core can be 10 degrees above the rest
    limits_come_and_go = True
    cap_patience = 45.0  # a Galaxy S24's cap lifts 40 s after its load
    least_warm_up = 0.3
    screen = _SCREEN
    dumped_services = _DUMPED_SERVICES
    log_command = "logcat -T 1"

    # IREE has no wheel for Android. Linux's runs on the CPU, with a glibc of its own.
    wheels_from = "linux"
    android_abi = True
    runs_host_builds = False
    profiler = "simpleperf"
    no_wheel_advice = _NDK_ADVICE
    wrong_tool_advice = _NDK_ADVICE
    gpu_tools_advice = "a phone's GPU needs an NDK build: set `tools`"
    traced_tools_advice = "`ireebench tools build-android` builds both"

    def recognises(self, reply: ProbeReply) -> bool:
        properties = _system_properties(reply)
        return "ro.product.cpu.abi" in properties or "ro.build.version.sdk" in properties

    def read_profile(self, reply: ProbeReply) -> Profile:
        properties = _system_properties(reply)
        arch = controller.canonical_arch(properties.get("ro.product.cpu.abi", reply.machine))
        listed_abis = filter(None, properties.get("ro.product.cpu.abilist", "").split(","))
        abis = [arch, *map(controller.canonical_arch, listed_abis)]
        release = properties.get("ro.build.version.release", "")
        os_build = properties.get("ro.build.fingerprint") or f"Android {release}"
        profile = procfs.kernel_profile(
            reply, platform=self.name, os_build=os_build, arch=arch, is_phone=True
        )
        return replace(
            profile,
            model=properties.get("ro.product.model") or profile.model,
            abis=tuple(dict.fromkeys(abis)),
            cpuset=profile.files.get("/proc/self/cpuset"),
            properties=properties | profile.properties,
        )

    async def find_gpus(self, search: GpuSearch) -> list[Gpu]:
        gpus = await _named_gpus(search)
        if not gpus:
            return []
        version = vulkan_version(await search.ask("pm list features") or "")
        return [replace(gpu, vulkan_version=version) for gpu in gpus]

    def default_backend(self, gpu: Gpu, target: str | None) -> Backend | None:
        if gpu.vendor == "unknown" and gpu.vulkan_path is None:
            return None
        return "vulkan"

    def work_parent(self, device: Device, profile: Profile) -> str:
        return _WRITABLE_FOLDER

    def allows_adb_root(self, profile: Profile) -> bool:
        return profile.properties.get("ro.debuggable") == "1"

    def wheels_need_glibc(self, profile: Profile) -> bool:
        return True

    def reports_true_clock(self, profile: Profile) -> bool:
        return True


def _system_properties(reply: ProbeReply) -> dict[str, str]:
    lines = _PROPERTY_LINE.finditer(reply.text("properties"))
    return {
        line["key"]: line["value"] for line in lines if line["key"].startswith(_KEPT_PROPERTIES)
    }


async def _named_gpus(search: GpuSearch) -> list[Gpu]:
    name = _gpu_name_in_sysfs(search.profile)
    if name is None:
        listed = parse_vkjson(await _vkjson(search))
        if listed:
            return listed
        name = _gpu_driver_name(search.profile)
    if name is None:
        return []
    is_software = name.lower() in _SOFTWARE_DRIVERS
    return [Gpu(name=name, vendor=vendor_of(name), vulkan_path="", software=is_software)]


def vulkan_version(features: str) -> str | None:
    """From `pm list features`, which packs it as Vulkan does."""
    feature = _VULKAN_FEATURE.search(features)
    if not feature:
        return None
    packed = int(feature["packed"])
    return f"{packed >> 22}.{packed >> 12 & 0x3FF}"


def _gpu_name_in_sysfs(profile: Profile) -> str | None:
    for path, text in profile.files.items():
        if path.endswith(("/gpu_model", "/gpuinfo")):
            return re.sub(r" \d+ cores.*", "", text)
    return None


def _gpu_driver_name(profile: Profile) -> str | None:
    for api in ("vulkan", "egl"):
        driver = profile.properties.get(f"ro.hardware.{api}", "")
        if vendor_of(driver) != "unknown":
            return driver.title()
    # Whatever has a Vulkan driver is a GPU, though only a portable build can be made for it.
    return profile.properties.get("ro.hardware.vulkan", "").title() or None


async def _vkjson(search: GpuSearch) -> str:
    """What `cmd gpu vkjson` says of the GPU, now or on an earlier day. Empty if nothing.

    The question is said to reboot some low-end phones. So it is asked once for each phone and OS
    build, and is noted first, so that a phone that it takes down is not asked again.
    """
    profile = search.profile
    phone = digest_of(profile.properties.get("ro.serialno"), profile.model, profile.os_build)
    answer = controller.cache_root() / "vkjson" / phone
    is_due = search.thorough and not answer.exists()
    if is_due and (not search.may_intrude or await search.may_intrude()):
        with suppress(OSError):
            write_atomically(answer, "")
        output = await search.ask("cmd gpu vkjson")
        telling_lines = "\n".join(re.findall(r'"(?:deviceName|driverVersion)".*', output or ""))
        with suppress(OSError):
            if output:
                write_atomically(answer, telling_lines)
            elif output is not None:
                answer.unlink()  # it declined, which is harmless to hear again
        return telling_lines
    with suppress(OSError):
        return answer.read_text(errors="replace")
    return ""


PLATFORM: Platform = Android()
