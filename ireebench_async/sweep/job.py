"""A case that is ready to launch, and what it has yielded so far."""

from dataclasses import dataclass, field

from ireebench_async.artifacts.reference import Reference, find_reference
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, Recipe
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import Dispatch, Launch
from ireebench_async.runtime.base import Timing

_DEMOTED_TOLERANCE = 5e-2  # the whole model runs in half precision, not just its last step


@dataclass(frozen=True)
class Check:
    """How to get a case's outputs, and what they should be."""

    tool: Tool
    reference: Reference
    outputs: tuple[Slot, ...]
    tolerance: float | None = None
    absolute_tolerance: float = 0.0


@dataclass(eq=False)
class Job:
    case: Case
    recipe: Recipe
    check: Check | None = None
    verified: bool | None = None
    verification: str | None = None
    launches: list[Launch] = field(default_factory=list)
    last: Timing | None = None
    started: float = 0.0
    spent: float = 0.0
    trace: str | None = None
    trace_error: str | None = None
    trace_tool: str | None = None
    dispatches: tuple[Dispatch, ...] = ()

    @property
    def counted(self) -> list[Launch]:
        return [launch for launch in self.launches if not launch.throttled]

    @property
    def latencies(self) -> list[float]:
        return [launch.latency_ns for launch in self.counted]

    @property
    def was_pinned(self) -> bool:
        return all(launch.pinned for launch in self.counted)

    @property
    def bundles(self) -> list[Bundle]:
        return list(self.recipe.bundles.values())

    def gpu(self, profile: Profile) -> Gpu | None:
        return (
            profile.gpus[self.case.gpu]
            if self.case.gpu is not None and self.case.gpu < len(profile.gpus)
            else None
        )


async def add_check(
    shop: Workshop, job: Job, tool: Tool, outputs: tuple[Slot, ...], *, demoted: bool = False
) -> None:
    model = job.case.model
    reference = await find_reference(
        shop, model, job.case.iree_build, job.case.driver if job.case.runtime == "litert" else None
    )
    if not reference.outputs:
        job.verification = f"not checked: {reference.origin}"
        return
    tolerance = _DEMOTED_TOLERANCE if demoted and model.tolerance is None else model.tolerance
    job.check = Check(tool, reference, outputs, tolerance, model.absolute_tolerance)


class Work:
    """The jobs of one group, as prepared for one device."""

    def __init__(self, jobs: list[Job], paired: bool = False) -> None:
        self.jobs = jobs  # the ledger takes out those that have ended
        self.paired = paired
        self.lane = jobs[0].case.lane

    @property
    def keys(self) -> list[str]:
        return [job.case.key for job in self.jobs]
