"""An NVIDIA card, for the cases that run on it. nvidia-smi tells its power, and has no counter."""

from collections.abc import Sequence
from shlex import quote

from ireebench_async.core.hardware import Gpu
from ireebench_async.hardware.gpu_listings import number_in, nvidia_rows
from ireebench_async.instruments.base import Placement
from ireebench_async.instruments.sampler import Sampled
from ireebench_async.metrics.bench import Unmeasurable
from ireebench_async.metrics.power.base import Meter, Source, Watts, mean_watts

# Older drivers lack the first. The second is a mean over a second, on most cards from Ampere on.
_FIELDS = ("power.draw.instant", "power.draw")


def _query(gpu: Gpu, field: str) -> str:
    return f"timeout 10 nvidia-smi -i {quote(gpu.card)} --query-gpu=index,{field} --format=csv"


def _power(text: str, field: str) -> float | None:
    return next((number_in(row[field]) for row in nvidia_rows(text) if field in row), None)


class _Card(Meter):
    period = 0.1
    lag = 1.2

    def __init__(self, gpu: Gpu, field: str) -> None:
        self._name = gpu.name
        self._field = field
        self.script = _query(gpu, field)

    def watts(self, samples: Sequence[Sampled]) -> Watts:
        readings = (_power(sample.text, self._field) for sample in samples)
        return mean_watts({self._name: watts} for watts in readings if watts)


def _card(placement: Placement) -> Gpu | None:
    gpu = placement.gpu
    has_tool = "nvidia-smi" in placement.profile.properties.get("programs", "")
    if gpu and gpu.vendor == "nvidia" and has_tool:
        return gpu
    return None


class Nvidia(Source):
    name = "nvidia-smi"
    sees_cards = True

    def question(self, placement: Placement) -> str:
        gpu = _card(placement)
        if not gpu:
            return ""
        return "; ".join(f"echo @{field}; {_query(gpu, field)}" for field in _FIELDS)

    def meter(self, listing: str, placement: Placement) -> Meter | None:
        gpu = _card(placement)
        if not gpu:
            return None
        if gpu.parent:
            raise Unmeasurable("a MIG slice has no power reading of its own")
        for field in _FIELDS:
            answer, _, _ = listing.partition(f"@{field}\n")[2].partition("@")
            if _power(answer, field):
                return _Card(gpu, field)
        return None


SOURCE: Source = Nvidia()
