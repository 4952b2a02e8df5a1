"""The seam: shell that goes around a launch, and what its output means."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import GpuReading, Reading
from ireebench_async.core.settings import Settings
from ireebench_async.platforms.base import Platform, Root

T = TypeVar("T")


@dataclass(frozen=True)
class Placement:
    """Where and how a tool runs."""

    profile: Profile
    platform: Platform
    settings: Settings
    cpus: tuple[int, ...] = ()  # empty when it is not pinned
    gpu: Gpu | None = None
    # Where clocks are pinned: the way to root, and the controls as it read them.
    root: Root | None = None
    root_files: Mapping[str, str] = field(default_factory=dict)
    scratch: str = "."  # the launch's folder, for a root shell that starts elsewhere


@dataclass(frozen=True, kw_only=True)
class Fragments:
    """POSIX shell for the moments of a launch. It runs in the scratch folder, in the tool's `env`.

    All instruments share one shell, so name variables and functions after the instrument, and
    never `cd` or `exit`. Every launch pays for every byte and every process here.
    """

    # Just before the tool starts, and as soon as it has ended. What these print is dropped.
    before: str = ""
    after: str = ""
    # Words put before the tool's command, as `time` is. They must hand on its status and output.
    wrapper: str = ""
    # Last of all. Its stdout is the instrument's section.
    report: str = ""
    # A regular expression for whole lines that the wrapper adds to the tool's stderr. They are
    # taken out of there, and added to the section.
    stderr_lines: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class Observation:
    """What was learnt of one launch. An instrument leaves out what it does not know."""

    metrics: dict[str, float] = field(default_factory=dict)
    before: Reading = field(default_factory=Reading)
    after: Reading = field(default_factory=Reading)
    other_load: float | None = None  # cores kept busy by anything else
    gpu: GpuReading | None = None
    gpu_users: tuple[str, ...] = ()  # other processes that held the GPU at its end
    disturbance: str | None = None  # why the launch must be left out
    texts: dict[str, str] = field(default_factory=dict)  # by instrument, for a study to read

    def merge(self, other: "Observation") -> "Observation":
        """What either knows. Where both know, this one wins."""
        return Observation(
            metrics=other.metrics | self.metrics,
            before=_either(self.before, other.before, unknown=Reading()),
            after=_either(self.after, other.after, unknown=Reading()),
            other_load=_either(self.other_load, other.other_load, unknown=None),
            gpu=self.gpu or other.gpu,
            gpu_users=self.gpu_users or other.gpu_users,
            disturbance=self.disturbance or other.disturbance,
            texts=other.texts | self.texts,
        )


def _either(first: T, second: T, *, unknown: T) -> T:
    return second if first == unknown else first


class Instrument(Protocol):
    name: str  # a word, which names its section of the launch's reply

    def fragments(self, placement: Placement) -> Fragments | None:
        """None where it does not apply. Asked once for each placement, and not for each launch."""

    def read(self, section: str, placement: Placement) -> Observation:
        """Pure. It never raises, though the section may be empty, cut short or garbage."""
