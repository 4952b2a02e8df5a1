"""What real phones do to a benchmark. Each function gives an image one such habit."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ireebench_async.hardware.cpu import CPU_ROOT
from ireebench_async.hardware.sysfs import KGSL, THERMAL
from ireebench_async.support.scripts import Script
from ireebench_async.testbed.phone import COMMANDS, PhoneImage, plain_phone

FOR_EVER = 10**6
SYSTEM_UID = 1000
_BIG_CPUS = (6, 7)
_BIG_POLICY = f"{CPU_ROOT}/cpufreq/policy6"
_PAUSING = Script(__file__, "pausing.sh")
_MAGISK_PROMPT = Script(__file__, "magisk_prompt.sh")
_TUNABLES = Script(__file__, "tunables.sh")
_NO_INPUT = "java.lang.SecurityException: Injecting input events requires INJECT_EVENTS permission"
_COOL_SNAPDRAGON = (
    ("cpu-hw-trip-0", 105_000),
    ("socd", 70),
    ("cpu-0-0", 34_000),
    ("cpu-1-0", 58_000),
    ("cpu-1-1", 36_000),
    ("pm-bcl-lvl0", 0),
    ("modem", -273_000),
)


def with_files(image: PhoneImage, files: Mapping[str, object]) -> PhoneImage:
    texts = {path: f"{text}\n" for path, text in files.items()}
    return replace(image, files={**image.files, **texts})


def _with_scripts(image: PhoneImage, **scripts: str) -> PhoneImage:
    return replace(image, scripts={**image.scripts, **scripts})


def pausing_cores(image: PhoneImage, tries: int = 3) -> PhoneImage:
    """Its big cores are refused that many times before each launch."""
    core_ctl = f"{CPU_ROOT}/cpu6/core_ctl"
    counts = {"min_cpus": 0, "max_cpus": len(_BIG_CPUS), "active_cpus": 0}
    image = with_files(image, {f"{core_ctl}/{name}": count for name, count in counts.items()})
    pausing = _PAUSING.with_variables(paused_mask="c0", core_ctl=core_ctl, tries=tries)
    return _with_scripts(image, taskset=f"{pausing}\n{COMMANDS['taskset']}")


def capped(image: PhoneImage, share: float = 0.64, seconds: float | None = None) -> PhoneImage:
    """Its big cores' limit is lowered from its boot on, for that long or for good."""
    top = int(image.files[f"{CPU_ROOT}/cpu6/cpufreq/cpuinfo_max_freq"])
    limits = (f"{CPU_ROOT}/cpu{cpu}/cpufreq/scaling_max_freq" for cpu in _BIG_CPUS)
    image = with_files(image, dict.fromkeys(limits, round(top * share)))
    if seconds is None:
        return image
    return replace(image, daemon=f"pause {seconds}; echo {top} >{_BIG_POLICY}/scaling_max_freq")


def thermal_zones(
    image: PhoneImage, zones: Iterable[tuple[str, object]] = _COOL_SNAPDRAGON
) -> PhoneImage:
    """Names and values, in place of its own."""
    files = {path: text for path, text in image.files.items() if not path.startswith(THERMAL)}
    for number, (name, value) in enumerate(zones):
        files[f"{THERMAL}/thermal_zone{number}/type"] = f"{name}\n"
        files[f"{THERMAL}/thermal_zone{number}/temp"] = f"{value}\n"
    return replace(image, files=files)


def lit(image: PhoneImage, wakefulness: str = "Awake") -> PhoneImage:
    return with_files(image, {"/data/dumpsys/power": f"mWakefulness={wakefulness}"})


def refusing_input(image: PhoneImage) -> PhoneImage:
    """As a Xiaomi does, until a further developer switch is on."""
    return _with_scripts(lit(image), input=f"echo '{_NO_INPUT}' >&2")


def without_wake_locks(image: PhoneImage) -> PhoneImage:
    refusal = 'if [ "$1" = power ]; then echo "Unknown command: $2"; exit 255; fi'
    return _with_scripts(lit(image), cmd=f"{refusal}\n{COMMANDS['cmd']}")


def resetting_tunables(image: PhoneImage) -> PhoneImage:
    """As a Pixel's, which are set at its boot, and partly belong to `system`."""
    values = {"up_rate_limit_us": 500, "down_rate_limit_us": 20_000, "spc_threshold": 68}
    folder = f"{CPU_ROOT}/cpu6/cpufreq/sched_pixel"
    image = with_files(image, {f"{folder}/{name}": value for name, value in values.items()})
    owners = {**image.owners, f"{folder}/down_rate_limit_us": SYSTEM_UID}
    return replace(image, owners=owners, daemon=_TUNABLES.with_variables(cpu_root=CPU_ROOT))


def hidden_clocks(image: PhoneImage) -> PhoneImage:
    """Only root may ask the hardware."""
    hidden = (path for path in image.files if path.endswith(("/cpuinfo_cur_freq", "/cur_freq")))
    return replace(image, root_only=(*image.root_only, *hidden))


def with_adreno(image: PhoneImage, thermal_level: int = 0) -> PhoneImage:
    steps = "900000000 600000000 300000000"
    files = {
        "gpu_model": "Adreno740v2",
        "gpu_available_frequencies": steps,
        "thermal_pwrlevel": thermal_level,
        "devfreq/available_frequencies": steps,
        "devfreq/min_freq": 300_000_000,
        "devfreq/max_freq": 900_000_000,
        "devfreq/cur_freq": 900_000_000,
    }
    return with_files(image, {f"{KGSL}/{name}": text for name, text in files.items()})


def with_vulkan(image: PhoneImage, driver: str, minor: int) -> PhoneImage:
    """`driver` is its ro.hardware.vulkan, and `minor` the 3 of Vulkan 1.3."""
    version = 1 << 22 | minor << 12
    image = with_files(
        image, {"/data/features": f"feature:android.hardware.vulkan.version={version}"}
    )
    return replace(image, properties={**image.properties, "ro.hardware.vulkan": driver})


def unanswered_magisk(image: PhoneImage, seconds: float = 10) -> PhoneImage:
    return _with_scripts(replace(image, su=None), su=_MAGISK_PROMPT.with_variables(seconds=seconds))


def with_pages(image: PhoneImage, page_bytes: int = 16384) -> PhoneImage:
    return _with_scripts(image, getconf=f'[ "$1" = PAGE_SIZE ] && echo {page_bytes}')


def assorted() -> list[PhoneImage]:
    """For the demo. A sweep gets over each of these in a few seconds."""
    images = {
        "pausing cores": pausing_cores(thermal_zones(plain_phone())),
        "a passing cap": capped(plain_phone(), seconds=10),
        "a lit screen": lit(hidden_clocks(plain_phone())),
    }
    return [
        replace(image, properties={**image.properties, "ro.product.model": f"Phone with {habit}"})
        for habit, image in images.items()
    ]
