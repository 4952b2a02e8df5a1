"""What is to be measured (a case), and exactly what runs for it (a recipe)."""

import hashlib
from enum import IntEnum
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ireebench_async.core.generation import Generation, Prefill
from ireebench_async.core.provenance import Provenance
from ireebench_async.core.suite_test import SuiteTest
from ireebench_async.core.text import cpu_mask

DEFAULT_RUNTIME = "iree"
Positive = Annotated[int, Meta(ge=1)]
Route = Literal["onnx", "turbine"]
EXPORT_ROUTES: tuple[Route, ...] = ("onnx", "turbine")  # in the order in which they are tried
CPU_LANE = "cpu"
CPU_DRIVERS = ("local-task", "local-sync")
GPU_DRIVERS = ("cuda", "hip", "metal", "vulkan")


class GpuNeed(IntEnum):
    """How hard to look for a device's GPUs."""

    NONE = 0
    OPTIONAL = 1  # those that are there get cases
    NAMED = 2  # one was asked for, so every way of finding it is worth trying


def digest_of(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def ending_of(source: str) -> str:
    """What follows the last dot of a path, or of an address without its query, in lower case."""
    if "://" in source:
        source = source.partition("?")[0]
    return source.rpartition(".")[2].lower()


class Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A module that a model's own one calls."""

    source: str
    compile_flags: tuple[str, ...] = ()


class Model(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    source: str  # an absolute path, a URL, or hf://OWNER/REPO[@REVISION][/FILE]
    sha256: str | None = None
    optional: bool = False  # skipped, not failed, when it cannot be downloaded
    function: str | None = None
    inputs: tuple[str, ...] = ()
    expected_outputs: tuple[str, ...] = ()
    dims: dict[str, Annotated[int, Meta(ge=0)]] = {}
    varied: tuple[str, ...] = ()  # those of `dims` that have other sizes in other cases
    static: bool = False  # it is compiled for those sizes alone
    export: Route | None = None  # of a PyTorch model. Without one, the first that compiles
    torch_python: str | None = None  # the user's own Python with torch
    verify: bool = True
    parameters: tuple[str, ...] = ()
    modules: tuple[Part, ...] = ()  # loaded in this order, before its own
    compile_flags: tuple[str, ...] = ()
    run_flags: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()  # CPU features
    memory_mb: Positive | None = None
    tolerance: Annotated[float, Meta(ge=0)] | None = None
    absolute_tolerance: Annotated[float, Meta(ge=0)] = 0.0
    flops: Annotated[float, Meta(gt=0)] | None = None
    bytes_moved: Annotated[float, Meta(gt=0)] | None = None
    llm: Generation | None = None
    test: SuiteTest | None = None

    @property
    def states_inputs(self) -> bool:
        """Whether they go to the tool exactly as they are written, and none is added."""
        return bool(self.test and self.test.states_inputs)

    @property
    def shape(self) -> str:
        """Tells it from the same model at other sizes."""
        if self.llm:
            return self.llm.shape
        return ",".join(f"{name.replace('/', '_')}={self.dims[name]}" for name in self.varied)

    @property
    def unjudged(self) -> "Model":
        """With goldens that decide nothing."""
        if not self.test:
            return self
        return replace(self, test=replace(self.test, is_judged=False))

    @property
    def ending(self) -> str:
        """For file names and messages. What a model is, is for the table of formats to say."""
        return ending_of(self.source)


class Target(Struct, frozen=True):
    """A name, the family that decides which variants fit, and the compiler's flags."""

    name: str
    family: str
    flags: tuple[str, ...]


class Variant(Struct, frozen=True):
    name: str
    flags: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()  # families that it fits; empty for all
    arm_features: tuple[str, ...] = ()  # added when compiling for no phone in particular
    run_flags: tuple[str, ...] = ()
    by_target: tuple["Variant", ...] = ()  # each adds its flags for the targets that it fits


class Bundle(Struct, frozen=True, dict=True):
    """Files that share one folder on a device, as name to SHA-256."""

    files: dict[str, str]

    @cached_property
    def id(self) -> str:
        return digest_of(self.files)

    def path(self, name: str) -> str:
        """Where a launch finds the file. Launches start in a scratch folder beside the store."""
        return f"../store/{self.id}/{name}"


class Recipe(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """Enough to repeat a launch with the same bytes, flags and cores."""

    harness: str  # the name of what builds the command and reads its output
    tool: tuple[str, ...]
    args: tuple[str, ...]
    bundles: dict[str, Bundle]
    cpus: tuple[int, ...] = ()
    env: dict[str, str] = {}
    flavour: str = "wheel"
    prefill: Prefill | None = None

    @cached_property
    def fingerprint(self) -> str:
        return digest_of(self)

    @property
    def digests(self) -> set[str]:
        """Of every file that it needs."""
        return {digest for bundle in self.bundles.values() for digest in bundle.files.values()}


class Case(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A case as planned for one device."""

    key: str
    model: Model
    runtime: str = DEFAULT_RUNTIME
    variant: Variant = Variant("default")
    driver: str = "local-task"
    cores: str = "big"
    threads: int = 1
    cpus: tuple[int, ...] = ()
    lane: str = CPU_LANE
    gpu: int | None = None  # position in the profile's list
    target: Target | None = None
    iree_build: str | None = None
    tools: str | None = None  # in place of the device's, and of the build's
    recipe: Recipe | None = None  # set when stored bytes are to run again
    provenance: Provenance | None = None  # of those bytes, where it is known
    skip: str | None = None
    error: str | None = None  # something that it needs could not be had
    cause: str = "download"  # of that error
    as_given: bool = False  # the tool, and not our matching, says whether module and inputs fit
    metrics: tuple[str, ...] = ()  # that it is asked for
    limits: dict[str, float] = {}  # by metric

    @property
    def tools_build(self) -> str | None:
        """The build whose runtime tools it gets, where those run."""
        return None if self.tools else self.iree_build

    @property
    def plain(self) -> "Case":
        """Without what its suite asks of it. A comparison goes by its own metrics, and an old
        build need not keep to today's limits."""
        return replace(self, metrics=(), limits={}, model=self.model.unjudged)

    @property
    def likeness(self) -> str:
        """Equal for cases that differ in nothing but their names."""
        nameless = replace(self, key="", model=replace(self.model, name=""))
        return hashlib.sha256(msgspec.json.encode(nameless)).hexdigest()

    @property
    def mask(self) -> str | None:
        """For `taskset`. None where the work is not held to any cores."""
        return cpu_mask(self.cpus) if self.cpus else None


class Group(Struct, frozen=True):
    """Cases whose launches are interleaved. A paired group is A and B, and ends in a verdict."""

    cases: tuple[Case, ...]
    paired: bool = False
    spares_same_bytes: bool = False  # a pair whose sides turn out to be one recipe is not measured
