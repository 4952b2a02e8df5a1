"""Heat, battery, clocks and load: the shell lines that read them, and what their output means."""

import re
from dataclasses import dataclass

from ireebench_async.core.device import Device
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Reading
from ireebench_async.core.text import integer
from ireebench_async.hardware.clock_plan import gpu_folders
from ireebench_async.hardware.cpu import frequency_domains

_CHIP_ZONE = re.compile(r"(?i)cpu|gpu|soc.|pkg|big|mid|little|g3d|tsens|core|k10temp")
_NOT_THE_CHIP = re.compile(r"(?i)^soc$|batt|bcl|bms|lmh|vbat|ibat|charg|usb|wifi|nvme|step|lowf")
_MAX_ZONES = 8  # some phones have a hundred, and each read takes time
_MAX_BATTERY_TEMPERATURE = 45.0


@dataclass(frozen=True)
class Sample:
    reading: Reading
    uptime: float | None
    busy_seconds: float | None  # of all cores since boot


class Sensors:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        files = profile.files
        zones = {
            path.removesuffix("type") + "temp": kind
            for path, kind in files.items()
            if path.startswith("/sys/class/thermal/") and not _NOT_THE_CHIP.search(kind)
        }
        chip = [path for path, kind in zones.items() if _CHIP_ZONE.search(kind)]
        chip += [
            p.removesuffix("name") + "temp1_input"
            for p, kind in files.items()
            if kind in ("coretemp", "k10temp")
        ]
        paths = chip or list(zones)
        self._zones = paths[:: -(-len(paths) // _MAX_ZONES) or 1]
        self._domains = frequency_domains(files)
        self._gpu = next(iter(gpu_folders(files)), None)
        self._batteries = [
            path.removesuffix("type") + "capacity"
            for path, kind in files.items()
            if kind == "Battery"
            and profile.platform == "linux"
            and files.get(path[:-4] + "scope") != "Device"
        ]

    @property
    def script(self) -> str:
        return f'{self.reads(())}; echo "$sensed"\n{self.services}'

    @property
    def services(self) -> str:
        """What only Android's services know. Asking them costs two processes."""
        is_phone = self._profile.platform == "android"
        return "dumpsys thermalservice 2>/dev/null; dumpsys battery 2>/dev/null" if is_phone else ""

    def reads(self, cpus: tuple[int, ...]) -> str:
        """Built-ins that leave their lines in `$sensed`. Clocks are those of `cpus[-1]`."""
        if self._profile.platform == "macos":
            return "sensed="
        reads = [("temp", path) for path in self._zones] + [
            ("level:", path) for path in self._batteries[:1]
        ]
        for folder, members in self._domains.items():
            if cpus and cpus[-1] in members:
                real = f"{folder}/cpuinfo_cur_freq"
                reads.append(
                    ("khz", real if real in self._profile.files else f"{folder}/scaling_cur_freq")
                )
                reads.append(("limit", f"{folder}/scaling_max_freq"))
        if self._gpu:
            reads.append(("gpu", f"{self._gpu}/cur_freq"))
        reads += [("uptime", "/proc/uptime"), ("stat", "/proc/stat")]
        lines = [
            f"v=; read v <'{path}'; sensed=\"$sensed\n{name} $v\""
            for name, path in reads
            if "'" not in path
        ]
        return f"sensed=; {{ {'; '.join(lines)}; }} 2>/dev/null"


def _celsius(raw: int) -> float:
    return raw / 1000 if abs(raw) >= 1000 else raw / 10 if raw > 200 else raw


def parse_sample(text: str) -> Sample:
    def number(pattern: str) -> int | None:
        return (
            integer(found[1])
            if (found := re.search(rf"^\s*{pattern} (\d+)\s*$", text, re.MULTILINE))
            else None
        )

    temperatures = [
        _celsius(int(raw)) for raw in re.findall(r"^temp (-?\d{1,9})\s*$", text, re.MULTILINE)
    ]
    # The cached section of thermalservice can be 30 degrees out of date. Types 0 and 1 are CPU and GPU.
    live = text.partition("Current temperatures from HAL:")[2].partition("Current cooling")[0]
    temperatures += [
        float(value) for value in re.findall(r"mValue=(\d+(?:\.\d+)?), mType=[01],", live)
    ]
    level, scale, battery_tenths = number("level:"), number("scale:") or 100, number("temperature:")
    has_battery = level is not None and "present: false" not in text
    uptime = re.search(r"^uptime (\d+\.\d+)", text, re.MULTILINE)
    stat = re.search(r"^stat cpu +(\d+) (\d+) (\d+) \d+ \d+ (\d+) (\d+) (\d+)", text, re.MULTILINE)
    reading = Reading(
        temperature=max(
            (value for value in temperatures if 0 < value < 150), default=None
        ),  # unfitted ones read 0
        thermal_status=number("Thermal Status:"),
        battery=(level or 0) * 100 // scale if has_battery else None,
        battery_temperature=battery_tenths / 10 if battery_tenths else None,
        cpu_khz=number("khz"),
        cpu_limit_khz=number("limit"),
        gpu_hz=number("gpu"),
    )
    return Sample(
        reading,
        float(uptime[1]) if uptime else None,
        sum(map(int, stat.groups())) / 100 if stat else None,
    )


def reason_to_wait(reading: Reading, device: Device, profile: Profile) -> str | None:
    limit = device.max_temperature or (55.0 if profile.platform == "android" else 85.0)
    if reading.temperature and reading.temperature > limit:
        return f"too hot: {reading.temperature:.0f} C (max_temperature is {limit:g})"
    if reading.thermal_status and reading.thermal_status > device.max_thermal_status:
        return f"too hot: thermal status {reading.thermal_status} (max_thermal_status is {device.max_thermal_status})"
    if reading.battery_temperature and reading.battery_temperature > _MAX_BATTERY_TEMPERATURE:
        return f"too hot: the battery is at {reading.battery_temperature:.0f} C"
    if reading.battery is not None and reading.battery < device.min_battery:
        return f"battery low: {reading.battery}% (min_battery is {device.min_battery})"
    return None
