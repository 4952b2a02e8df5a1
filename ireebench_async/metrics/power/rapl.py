"""The energy counters of x86 processors, Intel's and AMD's. Only root may read them."""

from collections.abc import Mapping, Sequence

from ireebench_async.core.text import integer
from ireebench_async.hardware.sysfs import parse_files, read_files_script
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled
from ireebench_async.metrics.power.base import Count, Counter, Meter, Source, Watts, counted_watts

_ZONES = "/sys/class/powercap/intel-rapl:*"


def _separate_zones(files: Mapping[str, str]) -> dict[str, str]:
    """Their names, by folder. A package holds `core` and `uncore`, and `psys` holds everything."""
    folders = [path.removesuffix("/energy_uj") for path in files if path.endswith("/energy_uj")]
    names = {folder: files.get(f"{folder}/name", "") for folder in sorted(folders)}
    zones = {folder: name for folder, name in names.items() if name.startswith("package")}
    if not zones:
        return {folder: name for folder, name in names.items() if name == "psys"}
    for folder, name in names.items():
        if name == "dram":
            package, _, _ = folder.rpartition(":")
            zones[folder] = f"{names.get(package, folder[-1])} dram"
    return zones


class _Zones(Meter):
    period = 0.1

    def __init__(self, zones: Mapping[str, str], files: Mapping[str, str]) -> None:
        self._zones = zones
        self._files = files
        self.script = read_files_script(f"{folder}/energy_uj" for folder in zones)

    def _counter(self, folder: str, samples: Sequence[Sampled]) -> Counter:
        counts = []
        for sample in samples:
            microjoules = integer(parse_files(sample.text).get(f"{folder}/energy_uj"))
            if microjoules is not None:
                counts.append(Count(sample.time, microjoules / 1e6))
        wraps_at = integer(self._files.get(f"{folder}/max_energy_range_uj")) or 0
        return Counter(counts, wraps_at / 1e6)

    def watts(self, samples: Sequence[Sampled]) -> Watts:
        zones = self._zones.items()
        return counted_watts({name: self._counter(folder, samples) for folder, name in zones})


class Rapl(Source):
    name = "RAPL"
    counters = (f"{_ZONES}/energy_uj",)
    other_files = (f"{_ZONES}/name", f"{_ZONES}/max_energy_range_uj")

    def meter(self, listing: str, placement: Placement) -> Meter | None:
        files = parse_files(listing)
        zones = _separate_zones(files)
        if not zones:
            return None
        return _Zones(zones, files)


SOURCE: Source = Rapl()
