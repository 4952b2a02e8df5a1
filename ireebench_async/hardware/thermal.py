"""Which thermal zones are the chip's temperature. Many are no temperature at all. Pure."""

import re
from collections.abc import Mapping

from ireebench_async.hardware.sysfs import THERMAL

_CPU_ZONE = re.compile(r"(?i)cpu|pkg|big|mid|little|core|k10temp")
_CHIP_ZONE = re.compile(rf"{_CPU_ZONE.pattern}|gpu|soc.|g3d|tsens")
# Other parts; and thresholds, alarms, voltages and the charge, whose names may have `cpu` in them.
_NOT_THE_CHIP = re.compile(
    r"(?i)batt|bms|charg|usb|wifi|nvme|^socd?$|bcl|lmh|vbat|ibat|step|lowf|trip|ocp|lvl|uvlo"
)
_CHIP_MONITORS = ("coretemp", "k10temp")


def temperature_files(files: Mapping[str, str], *, prefer_cpus: bool) -> list[tuple[str, str]]:
    """Names and paths, sorted. Where no name tells which are the chip's, all that may be."""
    zones = [
        (name, path.removesuffix("type") + "temp")
        for path, name in files.items()
        if path.startswith(THERMAL) and path.endswith("/type") and not _NOT_THE_CHIP.search(name)
    ]
    zones += [
        (name, path.removesuffix("name") + "temp1_input")
        for path, name in files.items()
        if name in _CHIP_MONITORS and path.endswith("/name")
    ]
    of_chip = [(name, path) for name, path in zones if _CHIP_ZONE.search(name)]
    of_cpus = [(name, path) for name, path in of_chip if _CPU_ZONE.search(name)]
    if prefer_cpus and of_cpus:
        return sorted(of_cpus)
    return sorted(of_chip or zones)


def celsius(raw: int) -> float:
    """Zones count in thousandths, tenths or whole degrees, and only the size tells which."""
    if abs(raw) >= 1000:
        return raw / 1000
    if raw > 200:
        return raw / 10
    return raw
