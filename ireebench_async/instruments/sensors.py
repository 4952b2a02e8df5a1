"""Heat, battery, clocks and load: the shell that reads them, and what its output means."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from shlex import quote
from typing import TypeVar

from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import ClusterClock, Reading
from ireebench_async.hardware.clock_plan import gpu_folders, gpu_limit_file, is_in_sysfs
from ireebench_async.hardware.cpu import frequency_domains
from ireebench_async.hardware.sysfs import KGSL
from ireebench_async.hardware.thermal import celsius, temperature_files
from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement
from ireebench_async.platforms.base import Platform
from ireebench_async.platforms.table import platform_of

T = TypeVar("T")
Labelled = list[tuple[str, str]]  # labels and paths
_MOST_OF_A_KIND = 8  # some machines have a hundred zones or clocks, and each read takes time
_MAX_PLAUSIBLE_TEMPERATURE = 120  # a chip shuts down first, and an unwired sensor may read 125
_MAX_BATTERY_TEMPERATURE = 45.0
_ZONE_LINE = re.compile(r"(?m)^temp(?:=(?P<name>\S+))? (?P<raw>-?\d{1,9})\s*$")
_HAL_ZONE = re.compile(r"mValue=(?P<degrees>\d+(?:\.\d+)?), mType=0, mName=(?P<name>[^,}]*)")
_CLOCK_LINE = re.compile(r"(?m)^(?P<kind>khz|limit)(?P<cpu>\d{1,9})(?: (?P<khz>\d{1,18})$)?")
_MEANINGLESS_STATUS = ("HAL Ready: false", "IsStatusOverride: true")

# Only built-ins, so that a reading starts no process.
_SENSE = 'sense() { sensed=; read sensed <"$2"; sensors="$sensors\n$1 $sensed"; }'
_BETWEEN_READINGS = "\nafter\n"
_UPTIME = re.compile(r"(?m)^uptime (?P<seconds>\d{1,18}\.\d+)")
# The groups are the busy columns of /proc/stat. The two between them are idle and iowait.
_BUSY_TICKS = re.compile(
    r"(?m)^stat cpu +(\d{1,18}) (\d{1,18}) (\d{1,18}) \d+ \d+ (\d{1,18}) (\d{1,18}) (\d{1,18})"
)
_TICKS_PER_SECOND = 100
_SHELL_TIME = re.compile(r"(?P<minutes>\d{1,18})m(?P<seconds>\d{1,18}\.\d+)s")  # from `times`
_SHELL_TIMES_WITHIN = 4096  # characters. The services' output that follows can be long


class Sensors(Instrument):
    name = "sensors"

    def fragments(self, placement: Placement) -> Fragments:
        report = f'echo "$sensors_before{_BETWEEN_READINGS}$sensors"; times'
        report += _root_script(placement)
        # Asking the services costs processes, so it is done once, and only if heat matters.
        if placement.settings.watches_heat and placement.platform.sensor_services:
            report += f"\n{placement.platform.sensor_services}"
        return Fragments(
            before=f"{_read_function(placement)}\nsensors_read; sensors_before=$sensors",
            after="sensors_read",
            report=report,
        )

    def read(self, section: str, placement: Placement) -> Observation:
        before, _, after = section.partition(_BETWEEN_READINGS)
        return Observation(
            before=parse_reading(before, placement.platform),
            after=parse_reading(after, placement.platform),
            other_load=_other_load(before, after),
        )


def reading_script(placement: Placement, *, is_frequent: bool = False) -> str:
    """Prints one reading for `parse_reading`, outside a launch.

    A frequent one asks the services only if no file tells the temperature.
    """
    read = 'sensors_read 2>/dev/null; echo "$sensors"' + _root_script(placement)
    parts = [_read_function(placement), read]
    has_zones = any(label.startswith("temp") for label, _ in _labelled_files(placement))
    if not (is_frequent and has_zones):
        parts.append(placement.platform.sensor_services)
    return "\n".join(parts)


def _sense_script(labelled: Labelled) -> str:
    """Leaves a labelled line for each file in `$sensors`."""
    reads = (f"sense {quote(label)} {quote(path)}" for label, path in labelled)
    return "; ".join(["sensors=", *reads])


def _needs_root(path: str, placement: Placement) -> bool:
    return path in placement.root_files and path not in placement.profile.files


def _read_function(placement: Placement) -> str:
    own = [each for each in _labelled_files(placement) if not _needs_root(each[1], placement)]
    return f"{_SENSE}\nsensors_read() {{ {_sense_script(own)}; }}"


def _root_script(placement: Placement) -> str:
    """Prints the rest of a reading. Becoming root takes time, so a launch does so at its end."""
    if not placement.root:
        return ""
    hidden = [each for each in _labelled_files(placement) if _needs_root(each[1], placement)]
    if not hidden:
        return ""
    return "\n" + placement.root.wrap(f'{_SENSE}; {_sense_script(hidden)}; echo "$sensors"')


def _thinned(items: Sequence[T]) -> Sequence[T]:
    """Evenly, from the first on."""
    return items[:: max(1, math.ceil(len(items) / _MOST_OF_A_KIND))]


def _labelled_files(placement: Placement) -> Labelled:
    platform = placement.platform
    if not platform.has_sensor_files:
        return []
    files = {**placement.root_files, **placement.profile.files}
    zones = temperature_files(files, prefer_cpus=not platform.hottest_zone_counts)
    labelled = [(f"temp={'_'.join(name.split())}", path) for name, path in _thinned(zones)]
    battery = platform.battery_file(placement.profile)
    if battery:
        labelled.append(("level:", battery))  # the label that the battery service uses
    labelled += _cpu_clock_files(files, placement.cpus or placement.profile.cpu.online)
    labelled += _gpu_clock_files(files, placement)
    return [*labelled, ("uptime", "/proc/uptime"), ("stat", "/proc/stat")]


def _cpu_clock_files(files: Mapping[str, str], cpus: Sequence[int]) -> Labelled:
    """Of each clock that those run on, the last CPU's first."""
    folders = {cpu: folder for folder, domain in frequency_domains(files).items() for cpu in domain}
    in_use: dict[str, int] = {}
    for cpu in reversed(cpus):
        if cpu in folders:
            in_use.setdefault(folders[cpu], cpu)
    labelled = []
    for folder, cpu in _thinned(list(in_use.items())):
        clock = f"{folder}/cpuinfo_cur_freq"  # asks the hardware, but is often only for root
        if clock not in files:
            clock = f"{folder}/scaling_cur_freq"
        labelled += [(f"khz{cpu}", clock), (f"limit{cpu}", f"{folder}/scaling_max_freq")]
    return labelled


def _gpu_clock_files(files: Mapping[str, str], placement: Placement) -> Labelled:
    folders = gpu_folders(files)
    if not folders:
        return []
    clock = ("gpu", f"{folders[0]}/cur_freq")
    if not placement.gpu or not is_in_sysfs(placement.gpu, placement.profile):
        return [clock]
    if folders[0].startswith(KGSL):
        return [clock, ("gpu_level", f"{KGSL}/thermal_pwrlevel")]
    return [clock, ("gpu_limit", gpu_limit_file(files, folders[0]))]


def parse_reading(text: str, platform: Platform) -> Reading:
    """From the labelled lines, and from what the platform's services print."""
    temperature, zone = _temperature(text, platform) or (None, None)
    clusters = _clusters(text)
    first = next(iter(clusters), ClusterClock(0))
    return Reading(
        temperature=temperature,
        zone=zone or None,
        thermal_status=_thermal_status(text),
        battery=_battery_percent(text),
        battery_temperature=_battery_temperature(text),
        cpu_khz=first.khz,
        cpu_limit_khz=first.limit_khz,
        clusters=clusters,
        gpu_hz=_number_after("gpu", text),
        gpu_limit_hz=_number_after("gpu_limit", text),
        gpu_thermal_level=_number_after("gpu_level", text),
    )


def _clusters(text: str) -> tuple[ClusterClock, ...]:
    """Also those whose files could not be read."""
    values: dict[int, dict[str, int]] = {}
    for line in _CLOCK_LINE.finditer(text):
        own = values.setdefault(int(line["cpu"]), {})
        if line["khz"]:
            own[line["kind"]] = int(line["khz"])
    return tuple(ClusterClock(cpu, own.get("khz"), own.get("limit")) for cpu, own in values.items())


def _thermal_status(text: str) -> int | None:
    if any(sign in text for sign in _MEANINGLESS_STATUS):
        return None
    return _number_after("Thermal Status:", text)


def _number_after(label: str, text: str) -> int | None:
    if label not in text:  # most are absent, and this is far quicker than the search
        return None
    line = re.search(rf"(?m)^\s*{label} (?P<number>\d{{1,18}})\s*$", text)
    if not line:
        return None
    return int(line["number"])


def _temperature(text: str, platform: Platform) -> tuple[float, str] | None:
    """With its zone's name."""
    in_files = [
        (celsius(int(line["raw"])), line["name"] or "") for line in _ZONE_LINE.finditer(text)
    ]
    # thermalservice's cached part can be 30 degrees out of date. Type 0 is a CPU.
    live = text.partition("Current temperatures from HAL:")[2].partition("Current cooling")[0]
    in_service = [(float(zone["degrees"]), zone["name"]) for zone in _HAL_ZONE.finditer(live)]
    telling = (_telling_zone(zones, platform) for zones in (in_files, in_service))
    return max(filter(None, telling), default=None)


def _telling_zone(
    zones: Iterable[tuple[float, str]], platform: Platform
) -> tuple[float, str] | None:
    # A sensor that is not fitted reads 0.
    plausible = sorted(zone for zone in zones if 0 < zone[0] < _MAX_PLAUSIBLE_TEMPERATURE)
    if not plausible:
        return None
    if platform.hottest_zone_counts:
        return plausible[-1]
    # The lower median, so that one constant with an innocent name cannot stop a device.
    return plausible[(len(plausible) - 1) // 2]


def _battery_percent(text: str) -> int | None:
    level = _number_after("level:", text)
    if level is None or "present: false" in text:
        return None
    scale = _number_after("scale:", text) or 100
    return level * 100 // scale


def _battery_temperature(text: str) -> float | None:
    tenths = _number_after("temperature:", text)
    if not tenths:
        return None
    return tenths / 10


def _other_load(before: str, after: str) -> float | None:
    """How many cores were busy between two readings, on average, with work that was not ours."""
    started = _uptime(before)
    ended = _uptime(after)
    busy_before = _busy_seconds(before)
    busy_after = _busy_seconds(after)
    if not (started and ended and busy_before and busy_after) or ended <= started:
        return None
    others = max(0.0, busy_after - busy_before - _own_seconds(after))
    return round(others / (ended - started), 2)


def _uptime(text: str) -> float | None:
    line = _UPTIME.search(text)
    if not line:
        return None
    return float(line["seconds"])


def _busy_seconds(text: str) -> float | None:
    """Of all cores, since the boot."""
    line = _BUSY_TICKS.search(text)
    if not line:
        return None
    return sum(map(int, line.groups())) / _TICKS_PER_SECOND


def _own_seconds(text: str) -> float:
    """The CPU time of the launch's shell and all its children."""
    times = _SHELL_TIME.finditer(text[:_SHELL_TIMES_WITHIN])
    return sum(int(time["minutes"]) * 60 + float(time["seconds"]) for time in times)


def _usual_limit(reading: Reading, platform: Platform) -> float:
    """Caps and the thermal status tell of throttling far better than any temperature."""
    if reading.cpu_limit_khz and reading.thermal_status is not None:
        return platform.backstop_temperature
    return platform.max_temperature


def describe_temperature(reading: Reading) -> str:
    degrees = f"{reading.temperature:.0f} C"
    return f"{degrees} in {reading.zone}" if reading.zone else degrees


def reason_to_wait(reading: Reading, device: Device, profile: Profile) -> str | None:
    """Why the device is not fit to be measured now, if it is not."""
    limit = device.max_temperature or _usual_limit(reading, platform_of(profile))
    if reading.temperature and reading.temperature > limit:
        return f"too hot: {describe_temperature(reading)} (max_temperature is {limit:g})"
    if reading.thermal_status and reading.thermal_status > device.max_thermal_status:
        return (
            f"too hot: thermal status {reading.thermal_status} "
            f"(max_thermal_status is {device.max_thermal_status})"
        )
    if reading.battery_temperature and reading.battery_temperature > _MAX_BATTERY_TEMPERATURE:
        return f"too hot: the battery is at {reading.battery_temperature:.0f} C"
    if reading.battery is not None and reading.battery < device.min_battery:
        return f"battery low: {reading.battery}% (min_battery is {device.min_battery})"
    return None


INSTRUMENT: Instrument = Sensors()
