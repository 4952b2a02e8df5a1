"""Whether a pin held through a launch. Only a reading can say so."""

from collections.abc import Iterable
from dataclasses import dataclass

from ireebench_async.core.hardware import Gpu
from ireebench_async.core.result import ClusterClock
from ireebench_async.device.session import Session
from ireebench_async.hardware.caps import SAG_SHARE
from ireebench_async.hardware.clock_plan import is_in_sysfs
from ireebench_async.instruments.base import Observation

_SLIPS_BEFORE_UNPINNED = 3


@dataclass(frozen=True)
class PinCheck:
    is_held: bool = False
    is_unread: bool = False  # the pin was set, and nothing shows whether it held
    slip: str | None = None  # why the launch must be left out


def _shares(readings: Iterable[float | None], wanted: float | None) -> list[float]:
    return [reading / wanted for reading in readings if reading and wanted]


def _slip(part: str, shares: list[float]) -> str | None:
    if min(shares) < SAG_SHARE:
        return f"the {part} clock fell to {min(shares):.0%} of its pin"
    if max(shares) * SAG_SHARE > 1:
        return f"the {part} clock rose to {max(shares):.0%} of its pin"
    return None


class PinWatch:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._slips_in_a_row = 0

    def check(self, observation: Observation, cpus: tuple[int, ...], gpu: Gpu | None) -> PinCheck:
        held = self._session.held
        cpus = cpus or self._session.profile.cpu.online
        if gpu and gpu in held.gpus:
            part, shares = "GPU", self._gpu_shares(observation, gpu)
        elif not gpu and held.holds_cpus(cpus):
            part, shares = "CPU", self._cpu_shares(observation)
        else:
            return PinCheck()
        if not shares:
            return PinCheck(is_unread=True)
        slip = _slip(part, shares)
        if not slip:
            self._slips_in_a_row = 0
            return PinCheck(is_held=True)
        self._slips_in_a_row += 1
        if self._slips_in_a_row < _SLIPS_BEFORE_UNPINNED:
            return PinCheck(slip=slip)
        self._give_up(slip, cpus, gpu)
        return PinCheck()

    def _cpu_shares(self, observation: Observation) -> list[float]:
        """Of their pins. Empty unless every cluster in use was read."""
        by_cpu: dict[int, list[ClusterClock]] = {}
        for cluster in (*observation.before.clusters, *observation.after.clusters):
            by_cpu.setdefault(cluster.cpu, []).append(cluster)
        of_each = [self._cluster_shares(cpu, readings) for cpu, readings in by_cpu.items()]
        if not all(of_each):
            return []
        return [share for shares in of_each for share in shares]

    def _cluster_shares(self, cpu: int, readings: list[ClusterClock]) -> list[float]:
        session = self._session
        wanted = session.held.cpus.get(cpu)
        limits = _shares((reading.limit_khz for reading in readings), wanted)
        if not session.platform.reports_true_clock(session.profile):
            return limits
        clocks = _shares((reading.khz for reading in readings), wanted)
        if not clocks:
            return []
        # A clock cannot pass its limit, so it is the limit that shows a pin to have been lifted.
        return [min(*clocks, 1), *limits]

    def _gpu_shares(self, observation: Observation, gpu: Gpu) -> list[float]:
        session = self._session
        hertz = []
        if is_in_sysfs(gpu, session.profile):
            hertz = [observation.before.gpu_hz, observation.after.gpu_hz]
        elif observation.gpu and observation.gpu.clock_mhz:
            hertz = [round(observation.gpu.clock_mhz * 1e6)]
        # AMD's levels name no rate, so the first reading is the one to keep to.
        wanted = session.held.gpus[gpu] or next(filter(None, hertz), None)
        session.held.gpus[gpu] = wanted
        return _shares(hertz, wanted)

    def _give_up(self, slip: str, cpus: tuple[int, ...], gpu: Gpu | None) -> None:
        """Otherwise every launch from now on would be left out."""
        self._session.report.warn(
            f"{slip} again, so results are no longer labelled pinned. Try --clock sustainable"
        )
        self._slips_in_a_row = 0
        held = self._session.held
        if gpu:
            del held.gpus[gpu]
        else:
            del held.cpus[cpus[-1]]
