"""How a sweep measures. Stored with each run, so that a resume measures the same way."""

from typing import Literal

from msgspec import Struct

Clock = Literal["top", "sustainable"]


class Settings(Struct, frozen=True, kw_only=True):
    launches: int | None = None
    repetitions: int | None = None
    min_time: float = 0.05
    least_warm_up: float = 0.0  # seconds. Otherwise a launch warms up for `min_time`
    precision: float = 0.02
    case_budget: float | None = None
    cooldown: float | None = None
    timeout: float = 600.0
    compile_timeout: float = 1800.0
    settle_timeout: float = 300.0
    verify: bool = True
    trace: tuple[str, ...] = ()  # patterns of case keys
    trace_timeout: float = 120.0
    capture_tool: str | None = None
    capture_tarball: str | None = None
    dispatches: bool = False
    timeline: bool = False
    timeline_if_untraced: bool = False  # where a trace is wanted, and fails
    pin_cpu: Clock | None = None
    pin_gpu: Clock | None = None
    reconnect: float = 60.0
    lease_wait: float = 3600.0
    skip_busy: bool = False
    use_reservation: bool = False
    budget: float | None = None
    shard: tuple[int, int] | None = None  # I of N, counted from 1
    metrics: tuple[str, ...] = ()  # that every case is asked for. Pairs are judged by these
    sustain: float = 300.0
    margin: float = 0.02  # a difference in latency within it is "same"
    margins: dict[str, float] = {}  # for other metrics, in place of their own
    comparisons: int = 1  # how many A/B verdicts share the false alarm rate
    fail_inconclusive: bool = False  # if no pair that was measured has a verdict
    race: bool = False  # a case that is clearly behind others of its group gets no more launches
    keep_raw: bool = False
    fail_fast: bool = False
    logcat: bool = False
    commit: str | None = None

    @property
    def watches_heat(self) -> bool:
        return self.cooldown != 0
