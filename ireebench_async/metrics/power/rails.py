"""The power rails of a Pixel 6 or later. Charging does not affect them."""

import re
from collections.abc import Iterable, Sequence

from ireebench_async.hardware.sysfs import read_files_script
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled
from ireebench_async.metrics.power.base import Count, Counter, Meter, Source, Watts, counted_watts

_FILES = "/sys/bus/iio/devices/iio:device*/energy_value"
_RAIL = re.compile(
    r"(?m)CH\d+\(T=(?P<milliseconds>\d{1,18})\)\[(?P<name>[^]\n]+)\], (?P<microjoules>\d{1,20})$"
)
# The CPU's clusters, the GPU and the memory. The screen and the radios are not the model's.
_COMPUTING = re.compile(r"CPU|G3D|GPU|MIF|MEM")


class _Rails(Meter):
    script = read_files_script([_FILES])

    def __init__(self, names: Iterable[str]) -> None:
        self._names = sorted(names)

    def watts(self, samples: Sequence[Sampled]) -> Watts:
        counts: dict[str, list[Count]] = {name: [] for name in self._names}
        for sample in samples:
            for rail in _RAIL.finditer(sample.text):
                # By its own time, because a read soon after another repeats that one.
                count = Count(int(rail["milliseconds"]) / 1e3, int(rail["microjoules"]) / 1e6)
                counts.get(rail["name"], []).append(count)
        return counted_watts({name: Counter(each) for name, each in counts.items()})


class Rails(Source):
    name = "power rails"
    counters = (_FILES,)

    def meter(self, listing: str, placement: Placement) -> Meter | None:
        names = {
            rail["name"] for rail in _RAIL.finditer(listing) if _COMPUTING.search(rail["name"])
        }
        if not names:
            return None
        return _Rails(names)


SOURCE: Source = Rails()
