"""What a study can do with a case: have its model called in some way, and ask its device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ireebench_async.instruments.base import Instrument, Observation, Placement
from ireebench_async.instruments.stopwatch import Moments
from ireebench_async.platforms.base import Root

NO_CLOCK = "the device's shell has no clock with fractions of a second"


class Unmeasurable(Exception):
    """The device or the program cannot give it. Nothing has failed, and the text says why."""


@dataclass(frozen=True)
class Drill:
    """Stretches of calls without a pause, each timed by itself. With none, it is only loaded."""

    stretches: int = 0
    calls: int = 1  # in each
    warm_up: float = 0.0  # seconds. Without any, the first call of all is in the first stretch
    must_be_single: bool = False  # a program that can only give means is of no use


@dataclass(frozen=True)
class Stretch:
    calls: int
    latency_ns: float  # their mean

    @property
    def seconds(self) -> float:
        return self.calls * self.latency_ns / 1e9


@dataclass(frozen=True)
class Calls:
    """What a program reported of a drill. It may have made fewer stretches, or longer ones."""

    stretches: Sequence[Stretch] = ()
    unlisted_seconds: float = 0.0  # of calls before the stretches, where it tells that
    first_call_ns: float | None = None  # where it tells that, whatever the drill
    no_first_call: str | None = None  # why not

    @property
    def seconds(self) -> float:
        return sum(stretch.seconds for stretch in self.stretches)


@dataclass(frozen=True)
class Drilled:
    calls: Calls
    moments: Moments | None
    observation: Observation


class Bench(Protocol):
    placement: Placement
    latency_ns: float  # of the case's fastest launch
    is_paired: bool  # so that each sample must stand by itself
    files: Sequence[str]  # all that a launch reads from the store
    has_own_workdir: bool  # which may be on any kind of file system
    load_caveats: tuple[str, ...]  # what its program's load time holds that others' do not

    def largest_file(self) -> tuple[str, int]:
        """Of those that are not the tool's own, with its size."""

    def wants(self, metric: str) -> bool: ...

    async def drill(self, drill: Drill, instruments: Sequence[Instrument] = ()) -> Drilled:
        """One launch. Raises `CaseError` if that fails, and `Unmeasurable`."""

    async def rest(self, seconds: float, instruments: Sequence[Instrument]) -> Observation:
        """The instruments, with no tool."""

    async def ask(self, script: str) -> str:
        """Its stdout. It runs where launches do."""

    async def root(self, *, may_prompt: bool) -> Root | None: ...

    def calls_in(self, seconds: float) -> int:
        """At least one."""
        return math.ceil(seconds * 1e9 / self.latency_ns)

    @property
    def warm_up(self) -> float:
        """As long as an ordinary launch's, in seconds."""
        return max(self.placement.settings.min_time, self.placement.platform.least_warm_up)
