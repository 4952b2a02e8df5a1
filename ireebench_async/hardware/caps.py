"""Upper limits on clocks, and which of them are there to stay. Pure."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ireebench_async.core.result import Reading
from ireebench_async.core.text import cpu_list
from ireebench_async.hardware.clock_plan import gpu_folders, gpu_steps, uncapped
from ireebench_async.hardware.cpu import frequency_domains

SAG_SHARE = 0.95  # a clock below this share of what it should be is not holding
_GPU = "GPU"
_LEVEL_SHARE = 0.9  # only ranks the power levels of an Adreno that hides their clocks


@dataclass(frozen=True)
class Limit:
    """One clock's upper limit at one moment. Its numbers share a unit."""

    part: str
    now: float
    top: float
    pin: float | None = None
    level: int | None = None  # where the numbers are only ranks

    @property
    def wanted(self) -> float:
        return self.pin or self.top

    def __str__(self) -> str:
        if self.level:
            return f"{self.part} capped at power level {self.level}"
        return f"{self.part} capped at {self.now / self.top:.0%}"


class LimitReader:
    """For one device, from its files as they were probed."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._domains = frequency_domains(files)
        self._gpu_folder = next(iter(gpu_folders(files)), "")

    def of_cpus(self, reading: Reading, pins: Mapping[int, int | None]) -> list[Limit]:
        khz = {cluster.cpu: cluster.limit_khz for cluster in reading.clusters}
        limits = []
        for folder, cpus in self._domains.items():
            if now := next(filter(None, map(khz.get, cpus)), None):
                top = uncapped(self._files, folder, now)
                limits.append(Limit(f"CPU {cpu_list(cpus)}", now, top, pins.get(cpus[0])))
        return limits

    def of_gpu(self, reading: Reading, pin: int | None) -> list[Limit]:
        if now := reading.gpu_limit_hz:
            return [Limit(_GPU, now, uncapped(self._files, self._gpu_folder, now), pin)]
        level = reading.gpu_thermal_level
        if level is None:
            return []
        steps = gpu_steps(self._files, self._gpu_folder)[::-1]
        if level < len(steps):
            return [Limit(_GPU, steps[level], steps[0], pin)]
        return [Limit(_GPU, _LEVEL_SHARE**level, 1, level=level)]


class StandingCaps:
    """Those that waiting does not lift, and under which a device is measured all the same."""

    def __init__(self) -> None:
        self._by_part: dict[str, Limit] = {}

    def _standing(self, limit: Limit) -> float:
        standing = self._by_part.get(limit.part)
        return standing.now if standing else math.inf

    def accept(self, limits: Iterable[Limit]) -> None:
        self._by_part |= {limit.part: limit for limit in limits}

    def accept_first(self, limits: Iterable[Limit]) -> None:
        """For a sweep that does not wait: what it meets first is what stands."""
        for limit in limits:
            self._by_part.setdefault(limit.part, limit)

    def forget_lifted(self, limits: Iterable[Limit]) -> None:
        for limit in limits:
            if limit.now * SAG_SHARE > self._standing(limit):
                del self._by_part[limit.part]

    def passing(self, limits: Iterable[Limit]) -> list[Limit]:
        """Those that are lower than they should be, and than what stands."""
        return [
            limit
            for limit in limits
            if limit.now < min(limit.wanted, self._standing(limit)) * SAG_SHARE
        ]

    def in_words(self, limits: Iterable[Limit]) -> str | None:
        """The standing caps that hold these clocks down."""
        held_down = (each for each in limits if self._standing(each) < each.wanted * SAG_SHARE)
        words = sorted({str(self._by_part[limit.part]) for limit in held_down})
        return ", ".join(words) or None
