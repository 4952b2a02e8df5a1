"""Heat, battery, clocks and load: the shell that reads them, and what its output means."""

import math
import re
from collections.abc import Mapping
from shlex import quote

from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Reading
from ireebench_async.hardware.clock_plan import gpu_folders
from ireebench_async.hardware.cpu import frequency_domains
from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement
from ireebench_async.platforms.table import platform_of

_CHIP_ZONE = re.compile(r"(?i)cpu|gpu|soc.|pkg|big|mid|little|g3d|tsens|core|k10temp")
_NOT_THE_CHIP = re.compile(r"(?i)^soc$|batt|bcl|bms|lmh|vbat|ibat|charg|usb|wifi|nvme|step|lowf")
_CHIP_MONITORS = ("coretemp", "k10temp")
_MAX_ZONES = 8  # some phones have a hundred, and each read takes time
_MAX_PLAUSIBLE_TEMPERATURE = 150
_MAX_BATTERY_TEMPERATURE = 45.0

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
            before=parse_reading(before),
            after=parse_reading(after),
            other_load=_other_load(before, after),
        )


def reading_script(placement: Placement) -> str:
    """Prints one reading for `parse_reading`, outside a launch."""
    read = 'sensors_read 2>/dev/null; echo "$sensors"'
    return "\n".join([_read_function(placement), read, placement.platform.sensor_services])


def _read_function(placement: Placement) -> str:
    """Defines `sensors_read`, which leaves a labelled line for each file in `$sensors`."""
    reads = [f"sense {label} {quote(path)}" for label, path in _labelled_files(placement)]
    body = "; ".join(["sensors=", *reads])
    return f"{_SENSE}\nsensors_read() {{ {body}; }}"


def _labelled_files(placement: Placement) -> list[tuple[str, str]]:
    if not placement.platform.has_sensor_files:
        return []
    files = placement.profile.files
    labelled = [("temp", path) for path in _temperature_files(files)]
    battery = placement.platform.battery_file(placement.profile)
    if battery:
        labelled.append(("level:", battery))  # the label that the battery service uses
    if placement.cpus:
        labelled += _cpu_clock_files(files, placement.cpus[-1])
    gpus = gpu_folders(files)
    if gpus:
        labelled.append(("gpu", f"{gpus[0]}/cur_freq"))
    return [*labelled, ("uptime", "/proc/uptime"), ("stat", "/proc/stat")]


def _temperature_files(files: Mapping[str, str]) -> list[str]:
    """Those of the chip where any can be told apart, thinned out evenly."""
    zones = {
        path.removesuffix("type") + "temp": kind
        for path, kind in files.items()
        if path.startswith("/sys/class/thermal/") and not _NOT_THE_CHIP.search(kind)
    }
    chip_zones = [path for path, kind in zones.items() if _CHIP_ZONE.search(kind)]
    chip_monitors = [
        path.removesuffix("name") + "temp1_input"
        for path, kind in files.items()
        if kind in _CHIP_MONITORS
    ]
    paths = (chip_zones + chip_monitors) or list(zones)
    step = max(1, math.ceil(len(paths) / _MAX_ZONES))
    return paths[::step]


def _cpu_clock_files(files: Mapping[str, str], cpu: int) -> list[tuple[str, str]]:
    labelled = []
    for folder, members in frequency_domains(files).items():
        if cpu in members:
            clock = f"{folder}/cpuinfo_cur_freq"  # asks the hardware, but is often only for root
            if clock not in files:
                clock = f"{folder}/scaling_cur_freq"
            labelled += [("khz", clock), ("limit", f"{folder}/scaling_max_freq")]
    return labelled


def parse_reading(text: str) -> Reading:
    """From the labelled lines, and from what the platform's services print."""
    return Reading(
        temperature=_highest_temperature(text),
        thermal_status=_number_after("Thermal Status:", text),
        battery=_battery_percent(text),
        battery_temperature=_battery_temperature(text),
        cpu_khz=_number_after("khz", text),
        cpu_limit_khz=_number_after("limit", text),
        gpu_hz=_number_after("gpu", text),
    )


def _number_after(label: str, text: str) -> int | None:
    if label not in text:  # most are absent, and this is far quicker than the search
        return None
    line = re.search(rf"(?m)^\s*{label} (?P<number>\d{{1,18}})\s*$", text)
    if not line:
        return None
    return int(line["number"])


def _highest_temperature(text: str) -> float | None:
    temperatures = [_celsius(int(raw)) for raw in re.findall(r"(?m)^temp (-?\d{1,9})\s*$", text)]
    # thermalservice's cached part can be 30 degrees out of date. Types 0 and 1 are CPU and GPU.
    live = text.partition("Current temperatures from HAL:")[2].partition("Current cooling")[0]
    temperatures += map(float, re.findall(r"mValue=(\d+(?:\.\d+)?), mType=[01],", live))
    # A sensor that is not fitted reads 0.
    plausible = [value for value in temperatures if 0 < value < _MAX_PLAUSIBLE_TEMPERATURE]
    return max(plausible, default=None)


def _celsius(raw: int) -> float:
    """Zones count in thousandths, tenths or whole degrees, and only the size tells which."""
    if abs(raw) >= 1000:
        return raw / 1000
    if raw > 200:
        return raw / 10
    return raw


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


def reason_to_wait(reading: Reading, device: Device, profile: Profile) -> str | None:
    """Why the device is not fit to be measured now, if it is not."""
    limit = device.max_temperature or platform_of(profile).max_temperature
    if reading.temperature and reading.temperature > limit:
        return f"too hot: {reading.temperature:.0f} C (max_temperature is {limit:g})"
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
