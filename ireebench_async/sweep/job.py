"""A case that is ready to launch, and what it has yielded so far."""

import dataclasses
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import anyio.to_thread

from ireebench_async.core.case import CPU_LANE, Bundle, Case, Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.result import Dispatch, Launch, ScreenState
from ireebench_async.metrics.base import Sample, Study
from ireebench_async.metrics.table import studies_for
from ireebench_async.runtime.base import Order, Prepared, Timing, Trial
from ireebench_async.runtime.check import Check
from ireebench_async.runtime.table import HARNESSES, runtime_of

NOT_CHECKED = "not checked"


@dataclass(eq=False)
class Progress:
    """Of one study of one case."""

    study: Study
    samples: list[Sample] = field(default_factory=list)
    obstacle: str | None = None  # why it can give nothing

    @property
    def counted(self) -> list[Sample]:
        return [sample for sample in self.samples if not sample.throttled]


@dataclass(eq=False)
class Job:
    case: Case
    recipe: Recipe
    check: Check | None = None
    proof: Case | None = None  # to be run first, on a device that has not shown its tools to work
    provenance: Provenance = field(default_factory=Provenance)
    compile_seconds: float | None = None
    has_passed: bool = False  # its check
    verified: bool | None = None
    verification: str | None = None
    output_error: float | None = None
    launches: list[Launch] = field(default_factory=list)
    last: Timing | None = None
    started: float = 0.0
    spent: float = 0.0  # seconds, in launches
    fresh_starts: int = 0
    notes: list[str] = field(default_factory=list)  # of how it was launched
    has_unread_pin: bool = False
    screen: ScreenState = None
    trace: str | None = None
    trace_error: str | None = None
    trace_tool: str | None = None
    timeline: str | None = None
    timeline_error: str | None = None
    dispatches: tuple[Dispatch, ...] = ()
    studies: list[Progress] = field(default_factory=list)

    @property
    def counted(self) -> list[Launch]:
        return [launch for launch in self.launches if not launch.throttled]

    @property
    def latencies(self) -> list[float]:
        return [launch.latency_ns for launch in self.counted]

    def values(self, metric: str) -> list[float]:
        return [launch.metrics[metric] for launch in self.counted if metric in launch.metrics]

    @property
    def was_pinned(self) -> bool:
        return all(launch.pinned for launch in self.counted)

    @property
    def cap(self) -> str | None:
        return next((launch.cap for launch in self.counted), None)

    def note(self, *sentences: str) -> None:
        self.notes += [sentence for sentence in sentences if sentence not in self.notes]

    @property
    def trial(self) -> Trial | None:
        """None for a case that is timed."""
        return HARNESSES[self.recipe.harness].trial

    def plan_studies(self) -> None:
        if self.trial:
            return
        needed = studies_for([*self.case.metrics, *self.case.limits])
        self.studies = [Progress(study()) for study in needed]

    def start_afresh(self) -> None:
        self.launches.clear()
        self.plan_studies()
        self.spent = 0.0
        self.fresh_starts += 1

    @property
    def bundles(self) -> list[Bundle]:
        """Those that the device needs."""
        if self.trial and not self.trial.judge:
            return []
        return list(self.recipe.bundles.values())


async def prepare_job(
    order: Order, prepare: Callable[[Order], Awaitable[Prepared]] | None = None
) -> Job:
    """Raises `CaseError` for what cannot be built, and `Unsupported` for what does not fit."""
    case = order.case
    if case.skip:
        raise Unsupported(case.skip)
    if case.error:
        raise CaseError(Cause(case.cause), case.error)
    runtime = runtime_of(case)
    if case.recipe:
        for digest in case.recipe.digests:  # so that pruning spares them
            await anyio.to_thread.run_sync(order.workshop.cache.has, digest)
        return Job(
            case,
            case.recipe,
            provenance=case.provenance or Provenance(),
            verification="stored bytes were run again, unchecked",
        )
    if case.tools:
        order = dataclasses.replace(order, device=order.device.with_tools(case.tools))
    prepared = await (prepare or runtime.prepare)(order)
    job = Job(case, prepared.recipe, proof=prepared.proof, provenance=prepared.provenance)
    job.compile_seconds = prepared.compile_seconds
    if isinstance(prepared.check, str):
        job.verification = f"{NOT_CHECKED}: {prepared.check}"
    else:
        job.check = prepared.check
    return job


class Work:
    """The jobs of one group, as prepared for one device."""

    def __init__(
        self, jobs: list[Job], paired: bool = False, spares_same_bytes: bool = False
    ) -> None:
        self.jobs = jobs  # the ledger takes out those that have ended
        self.paired = paired
        self.is_timed = not jobs[0].trial
        is_whole_pair = spares_same_bytes and len(jobs) == 2
        self.is_moot = is_whole_pair and jobs[0].recipe == jobs[1].recipe
        # Loading and power are the whole machine's, and the CPU's lane has that to itself.
        self.lane = CPU_LANE if any(job.studies for job in jobs) else jobs[0].case.lane

    @property
    def bundles(self) -> list[Bundle]:
        return [bundle for job in self.jobs for bundle in job.bundles]

    @property
    def keys(self) -> list[str]:
        return [job.case.key for job in self.jobs]
