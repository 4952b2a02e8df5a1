"""What a case produced. `Result` is one line of `results.jsonl`."""

from typing import Any, Literal

from msgspec import Struct

from ireebench_async.core.case import Recipe
from ireebench_async.core.cause import RETRYABLE
from ireebench_async.core.device import slot_of
from ireebench_async.core.generation import Generated
from ireebench_async.core.provenance import COUNTS, BuiltWith, Fed, Provenance
from ireebench_async.core.suite_test import Family, Goal, Golden

RUN_FORMAT = 1
LATENCY = "latency_ns"  # the metric that all is judged by, unless another is named
Identity = tuple[str, str]  # a slot and a case's key. A run holds one result for each
ScreenState = Literal["on", "off"] | None  # None where it is unknown, or there is no screen


class Interval(Struct, frozen=True, gc=False):
    median: float
    low: float
    high: float


class Ratio(Struct, frozen=True):
    estimate: float
    low: float
    high: float


class ClusterClock(Struct, frozen=True, omit_defaults=True):
    """Of the cores that share a clock with this one."""

    cpu: int
    khz: int | None = None
    limit_khz: int | None = None


class Reading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The sensors at one moment."""

    temperature: float | None = None
    thermal_status: int | None = None
    battery: int | None = None
    battery_temperature: float | None = None
    cpu_khz: int | None = None
    cpu_limit_khz: int | None = None
    gpu_hz: int | None = None
    zone: str | None = None  # whose temperature that is
    clusters: tuple[ClusterClock, ...] = ()  # those in use. `cpu_khz` is the first one's
    gpu_limit_hz: int | None = None
    gpu_thermal_level: int | None = None  # how many steps an Adreno is held below its top clock


class GpuReading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A GPU during one launch: the lowest clocks under load, the highest power and temperature."""

    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    power_w: float | None = None
    temperature: float | None = None
    throttle_reasons: tuple[str, ...] = ()


class Launch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One sample: one process, from start to exit."""

    latency_ns: float
    cpu_time_ns: float | None = None
    peak_memory_bytes: int | None = None
    seconds: float = 0.0
    waited_seconds: float = 0.0
    before: Reading = Reading()
    after: Reading = Reading()
    gpu: GpuReading | None = None
    other_load: float | None = None  # cores kept busy by anything else
    pinned: bool = False
    throttled: str | None = None  # why it is left out
    metrics: dict[str, float] = {}
    cap: str | None = None  # a standing one, in words
    first_over_last: float | None = None  # of its repetitions' times
    repetitions_ns: tuple[float, ...] = ()  # kept for a test of IREE's suites


class Dispatch(Struct, frozen=True):
    """One dispatch's cost in one call of the model."""

    name: str
    calls: float
    time_ns: float
    share: float


class Studied(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a study has to say, beside its numbers."""

    samples: int = 0
    absent: dict[str, str] = {}  # why, by metric
    notes: tuple[str, ...] = ()
    conditions: dict[str, str] = {}  # for its own metrics, in addition to the result's
    details: dict[str, Any] = {}


class Held(Struct, frozen=True):
    """A measurement against its golden."""

    golden: Golden
    measured: Interval | None = None
    verdict: Literal["met", "missed", "not judged"] = "not judged"


class Tested(Struct, frozen=True):
    family: Family
    file: str
    goal: Goal
    goldens: tuple[Held, ...] = ()


class HowItEnded:
    """What follows from the fields that a result shares with its `Brief`."""

    __slots__ = ()

    device: str
    pool: str | None
    case: str
    status: Literal["ok", "failed", "skipped"]
    cause: str | None
    latency_ns: Interval | None

    @property
    def slot(self) -> str:
        return slot_of(self.device, self.pool)

    @property
    def identity(self) -> Identity:
        return self.slot, self.case

    @property
    def is_untimed(self) -> bool:
        """It has passed a test that only compiles, or only checks."""
        return self.status == "ok" and not self.latency_ns

    @property
    def retryable(self) -> bool:
        return self.cause in RETRYABLE


class Result(Struct, HowItEnded, frozen=True, kw_only=True):
    format: int = RUN_FORMAT
    device: str
    case: str
    fingerprint: str | None = None
    model: str
    runtime: str
    variant: str
    driver: str
    status: Literal["ok", "failed", "skipped"]
    verified: bool | None = None
    error: str | None = None
    latency_ns: Interval | None = None
    trace: str | None = None
    metrics: dict[str, Interval] = {}
    cause: str | None = None  # a `Cause`. As text, so that a later release's line is not dropped
    pool: str | None = None
    cores: str = ""
    threads: int = 1
    mask: str | None = None
    gpu: str | None = None
    confidence: float | None = None
    noisy: bool = False
    pinned: bool = False
    flavour: str | None = None
    cpu_time_ns: float | None = None
    peak_memory_bytes: int | None = None
    allocator: dict[str, dict[str, int]] = {}
    verification: str | None = None
    trace_error: str | None = None
    trace_tool: str | None = None
    dispatches: tuple[Dispatch, ...] = ()
    ceiling: dict[str, float] = {}
    conditions: dict[str, str] = {}  # results are comparable when these are equal
    software: dict[str, str] = {}  # OS build and GPU driver: a change is marked in history
    commit: str | None = None
    started: float = 0.0
    finished: float = 0.0
    launches: tuple[Launch, ...] = ()
    recipe: Recipe | None = None
    raw: Any = None
    inputs: tuple[Fed, ...] = ()
    built_with: BuiltWith | None = None
    notes: tuple[str, ...] = ()
    check: Literal["independent", "weaker"] | None = None  # that it passed
    dims: dict[str, int] = {}
    shape: str = ""  # which of several, such as seq=16
    items_per_s: float | None = None
    repository: str | None = None
    output_error: float | None = None  # the largest, relative to the reference
    screen: ScreenState = None
    studies: dict[str, Studied] = {}
    compile_seconds: float | None = None
    llm: Generated | None = None
    timeline: str | None = None
    timeline_error: str | None = None
    test: Tested | None = None

    @property
    def intervals(self) -> dict[str, Interval]:
        """`metrics`, or for a result of a release without them, its latency alone."""
        if self.latency_ns:
            return self.metrics | {LATENCY: self.latency_ns}
        if self.is_untimed:
            return self.metrics
        return {}

    @property
    def files(self) -> dict[str, str]:
        """Those that it names in its run's folder, by their fields."""
        named = {"trace": self.trace, "timeline": self.timeline}
        return {field: path for field, path in named.items() if path}

    @property
    def provenance(self) -> Provenance:
        items = 1
        if self.items_per_s and self.latency_ns:
            items = round(self.items_per_s * self.latency_ns.median / 1e9)
        of_studies = {note for study in self.studies.values() for note in study.notes}
        notes = tuple(note for note in self.notes if note not in of_studies)
        counts = {name: self.metrics[name].median for name in COUNTS if name in self.metrics}
        return Provenance(self.inputs, self.built_with, notes, self.dims, items, counts, self.llm)


Verdict = Literal["faster", "slower", "same", "inconclusive"]


class Comparison(Struct, frozen=True, kw_only=True):
    """B over A on one device. `slower` means worse, whichever way the metric points."""

    device: str
    verdict: Verdict
    ratio: Ratio | None
    case: str
    baseline: str
    pairs: int = 0
    metric: str = LATENCY
    error: str | None = None
    has_same_bytes: bool = False  # and the same settings, so nothing was measured
