"""The seam: all that the planner and the sweep know of a runtime."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, Model, Recipe, Target
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.matrix import Matrix
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.result import LATENCY, Dispatch
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import file_name
from ireebench_async.device.session import Session
from ireebench_async.instruments.stopwatch import Cues
from ireebench_async.metrics.bench import Calls, Drill
from ireebench_async.runtime.check import Check
from ireebench_async.support.process import Completed

DEFAULT_REPETITIONS = 3
ANY_GPU = "gpu"  # as a back end's name: each GPU, through the back end that suits it


def repetitions(settings: Settings) -> int:
    return settings.repetitions or DEFAULT_REPETITIONS


@dataclass(frozen=True)
class Backend:
    """One way in which a runtime runs a model: a driver or a delegate. Case keys hold its name."""

    name: str
    on_each_gpu: bool = False  # it gets a case and a lane for each GPU, and none for the cores
    is_optional: bool = False  # where it does not fit, there is no case rather than a skip
    is_serial: bool = False  # it has one thread, whatever is asked


@dataclass(frozen=True)
class Timing:
    """What a tool reported of one launch. The latency is the median of its repetitions."""

    latency_ns: float
    cpu_time_ns: float | None = None
    allocator: dict[str, dict[str, int]] = field(default_factory=dict)
    raw: Any = None
    metrics: Mapping[str, float] = field(default_factory=dict)  # any others, by their names
    first_over_last: float | None = None  # of its repetitions' times
    notes: tuple[str, ...] = ()
    repetitions_ns: tuple[float, ...] = ()  # where a golden goes by them

    @property
    def reported(self) -> dict[str, float]:
        """All of it that a metric may read."""
        values = {LATENCY: self.latency_ns, **self.metrics}
        if self.cpu_time_ns:
            values["cpu_time_ns"] = self.cpu_time_ns
        return values


def plain_failure(done: Completed) -> CaseError:
    return CaseError(Cause.TOOL_FAILED, done.problem)


@dataclass(frozen=True)
class Driller:
    """How a program is made to do a study's drill. Both functions may raise `Unmeasurable`."""

    command: Callable[[Recipe, Drill], list[str]]
    read: Callable[[Completed, Drill], Calls]  # also raises CaseError
    cues: Cues
    load_caveats: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    """What a case that is not timed does in place of its launches."""

    # Of one run of the recipe. It raises `CaseError`. Without it, to have been built is enough.
    judge: Callable[[Completed], None] | None
    verifies: bool = False  # the tool itself compares the outputs


@dataclass(frozen=True)
class Harness:
    """A program that times a model: how to call it, and how to read it."""

    title: str  # for messages
    timing_flags: Callable[[Settings], list[str]]
    read: Callable[[Completed], Timing]  # raises CaseError
    # From a recipe's arguments, those that write each output's raw bytes to the given files.
    output_arguments: Callable[[Sequence[str], Sequence[str]], list[str]] | None = None
    failure: Callable[[Completed], CaseError] = plain_failure  # for a status other than 0
    driller: Driller | None = None  # without one, its cases have no studies
    # For a launch that is more than one call of the tool. It is given the timing flags.
    whole_command: Callable[[Recipe, list[str]], list[str]] | None = None
    trial: Trial | None = None

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except Unsupported:
            raise
        except CaseError as error:
            raise CaseError(error.cause, f"{self.title} {error}") from None

    def command(self, recipe: Recipe, settings: Settings) -> list[str]:
        """The user's own flags come last, and so win."""
        if self.whole_command:
            return self.whole_command(recipe, self.timing_flags(settings))
        return [*recipe.tool, *self.timing_flags(settings), *recipe.args]


@dataclass(frozen=True)
class Order:
    """A case to prepare for one device."""

    workshop: Workshop
    case: Case
    device: Device
    profile: Profile
    verify: bool = False

    @property
    def gpu(self) -> Gpu | None:
        return self.profile.gpu_at(self.case.gpu)


@dataclass(frozen=True)
class Prepared:
    recipe: Recipe
    check: Check | str | None = None  # text says why the outputs cannot be checked
    # For tools that may not work on the device at all: a tiny case that shows whether they do.
    proof: Case | None = None
    provenance: Provenance = field(default_factory=Provenance)
    compile_seconds: float | None = None


@dataclass(frozen=True)
class Subject:
    """A case that has been measured, on a device that is still held."""

    session: Session
    workshop: Workshop
    case: Case
    recipe: Recipe
    latency_ns: float | None = None
    folder: Path = Path()  # the run's


@dataclass(frozen=True)
class Explanation:
    dispatches: tuple[Dispatch, ...] = ()
    trace: str | None = None  # relative to the run's folder
    trace_tool: str | None = None
    timeline: str | None = None  # relative too


def trace_path(device: str, case: str, field: str = "trace") -> Path:
    """Within the run's folder. `field` is the result's that names it."""
    ending = {"trace": "tracy", "timeline": "pftrace"}[field]
    return Path("traces", file_name(device), f"{file_name(case)}.{ending}")


# Says where a case's time goes, from launches that never count as timings. Raises `CaseError`.
Explainer = Callable[[Subject], Awaitable[Explanation]]


class Runtime(Protocol):
    """Subclass it. Only `name`, `harnesses` and `prepare` have no default."""

    name: str  # in case keys, so it never changes
    formats: Sequence[str] | None = None  # the names of those that it runs; None for all
    own_keys: tuple[str, ...] = ()  # of a suite, which other runtimes do not read
    has_variants: bool = False  # it compiles, so that variants apply
    harnesses: Mapping[str, Harness]  # by the names that stored recipes give them
    explainers: Mapping[str, Explainer] = {}  # "dispatches", "trace" and "timeline", if it has them

    def backends(
        self, matrix: Matrix, model: Model, module: ModuleInfo | None
    ) -> Sequence[Backend]:
        """`module` says what a compiled model was built for."""
        return [Backend("cpu")]

    def gpu_obstacle(self, device: Device, profile: Profile) -> str | None:
        """Why it can use none of the device's GPUs."""
        return None

    async def vulkan_lister(
        self, workshop: Workshop, device: Device, profile: Profile
    ) -> Tool | None:
        """A command that lists Vulkan devices, for a machine without `vulkaninfo`."""
        return None

    def fit(self, case: Case, profile: Profile, module: ModuleInfo | None) -> Case:
        """Give a placed case its target, or its reason to be skipped. Pure."""
        return replace(case, target=Target(profile.cpu.arch, "cpu", flags=()))

    @abstractmethod
    async def prepare(self, order: Order) -> Prepared:
        """Raises `CaseError` for what cannot be built, and `Unsupported` for what does not fit.

        The same case must give the same recipe: resumes go by its hash. Arguments that start
        with `--input` say what it is fed, and other inputs make another series in the history.
        """
