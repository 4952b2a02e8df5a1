"""Readings at a steady pace while a tool runs, each with its time by the device's clock."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from shlex import quote

from ireebench_async.instruments.base import Fragments, Instrument, Observation, Placement
from ireebench_async.instruments.stopwatch import CLOCK, SECONDS
from ireebench_async.platforms.base import Root
from ireebench_async.support.scripts import Script

_LOOP = Script(__file__, "sampler.sh")
_HEADING = re.compile(rf"(?m)^sampled at ({SECONDS})$")
# Launches that run at the same time have different shells.
_FLAG = "sampling.$$"
_READINGS = "readings.$$"
_MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Sampled:
    time: float
    next_time: float  # it was taken between the two
    text: str


class Sampler(Instrument):
    name = "sampler"

    def __init__(self, script: str, period: float, root: Root | None = None) -> None:
        """`script` prints one reading."""
        self._script = script
        self._period = period
        self._root = root

    def _loop(self, folder: str) -> str:
        parts = [CLOCK.text, f"take_reading() {{ {self._script}\n}}"]
        loop = _LOOP.with_variables(period=f"{self._period:.3f}")
        script = "\n".join([f"cd {quote(folder)} || exit", *parts, loop])
        prefix = self._root.prefix if self._root else "sh -c"
        return f'{prefix} "owner=$$; flag={_FLAG}; "{quote(script)}'

    def fragments(self, placement: Placement) -> Fragments:
        loop = self._loop(placement.scratch)
        return Fragments(
            before=f": >{_FLAG}\n{loop} >{_READINGS} 2>/dev/null & sampler_job=$!",
            after=f"rm -f {_FLAG}; wait $sampler_job",
            report=f"head -c {_MOST_BYTES} {_READINGS}; rm -f {_READINGS}",
        )

    def read(self, section: str, placement: Placement) -> Observation:
        return Observation(texts={self.name: section})


def samples_in(observation: Observation) -> list[Sampled]:
    """Without the last, which may be cut short."""
    _, *parts = _HEADING.split(observation.texts.get(Sampler.name, ""))
    stamped = zip(map(float, parts[::2]), parts[1::2], strict=True)
    return [Sampled(time, later, text) for (time, text), (later, _) in pairwise(stamped)]


def within(samples: Sequence[Sampled], start: float, end: float) -> list[Sampled]:
    return [sample for sample in samples if start <= sample.time and sample.next_time <= end]
