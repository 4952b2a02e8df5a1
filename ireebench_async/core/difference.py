"""What differs between two results, and what came of it."""

from typing import Literal

from msgspec import Struct

from ireebench_async.core.result import LATENCY, Ratio, Verdict


class Difference(Struct, frozen=True):
    what: str  # such as "compiler" or "OS build"
    change: str  # in words
    of_build: bool = True  # and not of the device, which is the same on both sides of an A/B
    where: str = ""  # if it holds for only some of the cases in question

    def __str__(self) -> str:
        text = f"{self.what}: {self.change}"
        if self.where:
            return f"{text} ({self.where})"
        return text


class Differences(Struct, frozen=True):
    changed: tuple[Difference, ...] = ()
    unchanged: tuple[str, ...] = ()  # what is in neither is not known


class Growth(Struct, frozen=True):
    """Dispatches of one kind and shape, in two builds. Zero where a build has none."""

    name: str
    before_ns: float
    after_ns: float


class Change(Struct, frozen=True):
    """Of one metric, from A to B."""

    verdict: Verdict
    ratio: Ratio | None
    a: float | None = None
    b: float | None = None
    evidence: Literal["paired", "unpaired", "exact"] = "unpaired"


CaseVerdict = Literal["faster", "slower", "same", "inconclusive", "new", "gone", "failed", "fixed"]


class CaseChange(Struct, frozen=True, kw_only=True):
    """Its verdict and its ratio are of the first metric that is judged."""

    device: str
    case: str
    verdict: CaseVerdict
    ratio: Ratio | None = None
    metrics: dict[str, Change] = {}
    has_same_bytes: bool = False
    error: str | None = None
    failed_before: bool = False
    dispatches: tuple[Growth, ...] = ()
    compile_seconds: tuple[float, float] | None = None
    differences: tuple[Difference, ...] = ()


class Contrast(Struct, frozen=True, kw_only=True):
    """B against A, for `ab` and `compare` alike. Cases go from the worst to the best."""

    a: str
    b: str
    judged: tuple[str, ...] = (LATENCY,)
    is_paired: bool = False  # throughout, as `ab` is
    cases: tuple[CaseChange, ...] = ()
    geomean: float | None = None  # of the first metric that is judged
    geomeans: dict[str, Ratio] = {}
    differences: tuple[Difference, ...] = ()
    unchanged: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
