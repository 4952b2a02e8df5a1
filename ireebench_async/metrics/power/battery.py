"""A battery's gauge. On a charger it sees what is left of the charge, which says nothing."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean

from ireebench_async.core.text import integer
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled
from ireebench_async.metrics.bench import Unmeasurable
from ireebench_async.metrics.power.base import Meter, Source, Watts

_SUPPLIES = "/sys/class/power_supply"
_POWERED = re.compile(r"powered: (?P<answer>true|false)")
_FAKED = "UPDATES STOPPED"  # after `dumpsys battery unplug`, which leaves the charger on
_CHARGING = "its battery is on a charger. Reach it over Wi-Fi, or cut the port's power"
# Gauges keep to no one unit, but these ranges do not meet.
_MICROVOLTS = range(2_500_000, 25_000_000)
_MILLIVOLTS = range(2_500, 25_000)
_MICROAMPS = range(10_000, 15_000_000)
_MILLIAMPS = range(10, 10_000)
_MICROWATTS = range(100_000, 400_000_000)


def _batteries(files: Mapping[str, str]) -> list[str]:
    """Android's is called `battery`, and its other gauges repeat that one."""
    folders = {
        path.rpartition("/")[0] for path in files if path.endswith(("current_now", "power_now"))
    }
    if f"{_SUPPLIES}/battery" in folders:
        return [f"{_SUPPLIES}/battery"]
    # The scope "Device" is that of a mouse's or a keyboard's.
    return sorted(
        folder
        for folder in folders
        if files.get(f"{folder}/type") == "Battery" and files.get(f"{folder}/scope") != "Device"
    )


def _check_discharging(text: str, batteries: Sequence[str]) -> None:
    files = parse_files(text)
    states = {files.get(f"{folder}/status") for folder in batteries}
    answers = {line["answer"] for line in _POWERED.finditer(text)}
    if "true" in answers or _FAKED in text or states & {"Charging", "Full"}:
        raise Unmeasurable(_CHARGING)
    for path, online in files.items():
        folder = path.removesuffix("/online")
        is_charger = files.get(f"{folder}/type", "Battery").startswith(("Mains", "USB", "Wireless"))
        if folder != path and is_charger and online == "1":
            raise Unmeasurable(_CHARGING)
    if "Discharging" not in states and not answers:
        raise Unmeasurable("nothing shows that its battery is off the charger")


def _numbers(readings: Sequence[Mapping[str, str]], path: str) -> list[int]:
    numbers = (integer(files.get(path)) for files in readings)
    return [number for number in numbers if number is not None]


class _Gauge(Meter):
    period = 0.5
    lag = 2.0
    window = 6.0

    def __init__(self, batteries: Sequence[str], placement: Placement) -> None:
        self._batteries = batteries
        self._values_seen: set[int] = set()
        self._gives_milliamps = False
        names = ("status", "current_now", "voltage_now", "power_now")
        paths = [f"{folder}/{name}" for folder in batteries for name in names]
        self.script = read_files_script([*paths, f"{_SUPPLIES}/*/online", f"{_SUPPLIES}/*/type"])
        if placement.platform.charger_service:
            # Asking takes a process or two, so it is left out where the file answers.
            is_known = f"grep -qs Discharging {batteries[0]}/status"
            self.script += f"\n{is_known} || {placement.platform.charger_service}"

    def _amps(self, currents: Sequence[int]) -> float:
        if min(currents) < 0 < max(currents):  # which way is positive depends on the maker
            raise Unmeasurable(_CHARGING)
        mean = abs(round(fmean(currents)))
        if mean in _MICROAMPS:
            return mean / 1e6
        # A small number that never moves is a gauge's way to say that it does not know.
        if mean in _MILLIAMPS and len(set(currents)) > 1:
            self._gives_milliamps = True
            return mean / 1e3
        raise Unmeasurable(f"its battery's current reads {mean}, which fits no unit")

    def _watts_of(self, folder: str, readings: Sequence[Mapping[str, str]]) -> float:
        currents = _numbers(readings, f"{folder}/current_now")
        voltages = _numbers(readings, f"{folder}/voltage_now")
        powers = _numbers(readings, f"{folder}/power_now")
        self._values_seen.update(currents or powers)
        if not currents and powers and abs(round(fmean(powers))) in _MICROWATTS:
            return abs(fmean(powers)) / 1e6
        if not currents or not voltages:
            raise Unmeasurable("its battery's gauge gave no reading")
        voltage = round(fmean(voltages))
        if voltage in _MICROVOLTS:
            return self._amps(currents) * voltage / 1e6
        if voltage in _MILLIVOLTS:
            return self._amps(currents) * voltage / 1e3
        raise Unmeasurable(f"its battery's voltage reads {voltage}, which fits no unit")

    def watts(self, samples: Sequence[Sampled]) -> Watts:
        for sample in samples:
            _check_discharging(sample.text, self._batteries)
        readings = [parse_files(sample.text) for sample in samples]
        return {
            folder.rpartition("/")[2]: self._watts_of(folder, readings)
            for folder in self._batteries
        }

    def caveats(self) -> list[str]:
        caveats = ["A battery's power is the whole device's, with its screen and radios"]
        if self._gives_milliamps:
            caveats.append("The gauge's current is far too small for microamps, and is read as mA")
        if len(self._values_seen) == 1:
            caveats.append("The gauge read the same at rest and at work, so it may be stuck")
        return caveats


class Battery(Source):
    name = "battery"
    counters = (f"{_SUPPLIES}/*/current_now", f"{_SUPPLIES}/*/power_now")
    other_files = tuple(f"{_SUPPLIES}/*/{name}" for name in ("type", "scope", "status", "online"))
    sees_cards = True  # a laptop's

    def question(self, placement: Placement) -> str:
        return placement.platform.charger_service

    def meter(self, listing: str, placement: Placement) -> Meter | None:
        files = parse_files(listing)
        batteries = _batteries(files)
        if not batteries:
            return None
        _check_discharging(listing, batteries)
        # A laptop with two uses one at a time.
        in_use = [each for each in batteries if files.get(f"{each}/status") == "Discharging"]
        return _Gauge(in_use or batteries, placement)


SOURCE: Source = Battery()
