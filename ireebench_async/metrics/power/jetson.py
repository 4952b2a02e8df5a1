"""The INA3221 monitors on a Jetson's board. They tell its power, and have no counter."""

import re
from collections.abc import Mapping, Sequence

from ireebench_async.core.text import integer
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled
from ireebench_async.metrics.power.base import Meter, Source, Watts, mean_watts

_HWMON = "/sys/class/hwmon/hwmon*"
_ON_THE_BUS = "/sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*"
_JETPACK_4 = "/sys/bus/i2c/drivers/ina3221x/*/iio:device*"
_LABEL = re.compile(r"(?P<folder>.*)/in(?P<channel>[123])_label")
_OLD_LABEL = re.compile(r"(?P<folder>.*)/rail_name_(?P<channel>\d)")
_TOTALS = ("VDD_IN", "POM_5V_IN")
_PART_OF = {"VDDQ_VDD2_1V8AO": "VIN_SYS_5V0"}  # on an AGX Orin
_UNUSED = "NC"
Factors = tuple[str, ...]  # files in thousandths, whose product is the power


def _rails(files: Mapping[str, str]) -> dict[str, Factors]:
    rails: dict[str, Factors] = {}
    for path, label in files.items():
        if old := _OLD_LABEL.fullmatch(path):
            rails[label] = (f"{old['folder']}/in_power{old['channel']}_input",)
        new = _LABEL.fullmatch(path)
        if new and files.get(f"{new['folder']}/name") == "ina3221":
            names = (f"in{new['channel']}_input", f"curr{new['channel']}_input")
            rails[label] = tuple(f"{new['folder']}/{name}" for name in names)
    rails.pop(_UNUSED, None)
    for total in _TOTALS:
        if total in rails:
            return {total: rails[total]}
    return {label: each for label, each in rails.items() if _PART_OF.get(label) not in rails}


class _Board(Meter):
    lag = 0.5  # the chip averages

    def __init__(self, rails: Mapping[str, Factors]) -> None:
        self._rails = rails
        self.script = read_files_script(path for paths in rails.values() for path in paths)

    def _reading(self, text: str) -> Watts:
        """Empty unless it is whole."""
        files = parse_files(text)
        reading = dict.fromkeys(self._rails, 1.0)
        for label, paths in self._rails.items():
            for path in paths:
                thousandths = integer(files.get(path))
                if thousandths is None:
                    return {}
                reading[label] *= thousandths / 1e3
        return reading

    def watts(self, samples: Sequence[Sampled]) -> Watts:
        return mean_watts(self._reading(sample.text) for sample in samples)


class Jetson(Source):
    name = "board rails"
    counters = (
        f"{_ON_THE_BUS}/curr[123]_input",
        f"{_JETPACK_4}/in_power[0-9]_input",
    )
    other_files = (
        *(f"{_HWMON}/{name}" for name in ("name", "in[123]_label", "curr[123]_input")),
        *(f"{_ON_THE_BUS}/{name}" for name in ("name", "in[123]_label")),
        f"{_JETPACK_4}/rail_name_[0-9]",
    )

    def meter(self, listing: str, placement: Placement) -> Meter | None:
        files = parse_files(listing)
        rails = _rails(files)
        if rails and all(paths[-1] in files for paths in rails.values()):
            return _Board(rails)
        return None


SOURCE: Source = Jetson()
