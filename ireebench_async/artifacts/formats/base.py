"""What a model format must do, and the model's files once it has opened them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from ireebench_async.artifacts.inputs.feed import Feed, Value
from ireebench_async.artifacts.signature import Function
from ireebench_async.artifacts.sources import fetch, is_remote
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, ending_of
from ireebench_async.core.errors import Unsupported
from ireebench_async.support.packages import package_version

UNNAMED_FUNCTION = "main"


class Description(Struct, frozen=True):
    """What a model says of itself. It is stored in the cache, so a new field needs a default."""

    functions: dict[str, Function] = {}  # empty if only the compiled module can tell
    aliases: dict[str, str] = {}  # other names of functions
    random_outputs: dict[str, tuple[int, ...]] = {}  # their positions, by function
    saved: dict[str, Function] = {}  # with the sizes that the file holds for dynamic dimensions
    opset: int = 0
    external_files: tuple[str, ...] = ()
    custom_operators: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A model that is on this machine."""

    path: Path  # of its main file
    digest: str  # changes when any of its files does
    description: Description = field(default_factory=Description)
    # Its other files, such as weights, by the names that the main file has for them.
    files: Mapping[str, Path] = field(default_factory=dict)
    fitted_to: Feed | None = None  # whose shapes `to_mlir` is to make static
    unfitted_digest: str | None = None  # for a format that needs it after `fit`
    revision: str | None = None  # the commit that it is from

    @property
    def files_digest(self) -> str:
        """The same before and after a `fit` that keeps `unfitted_digest`."""
        return self.unfitted_digest or self.digest

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.path, *self.files.values()

    def for_a_job(self) -> dict[str, object]:
        """Arguments that name its files."""
        arguments: dict[str, object] = {"path": str(self.path)}
        if self.files:
            arguments["files"] = {name: str(path) for name, path in self.files.items()}
        return arguments


class Format(Protocol):
    """One way to store a model. Subclass it: only `name` and `to_mlir` have no default.

    A model that cannot be used raises `CaseError`. Every command imports every format, so work
    that needs a large library is a job (see `Workshop.call`), which imports the library itself.
    `steps.py` runs and caches the usual jobs.
    """

    name: str
    endings: tuple[str, ...] = ()  # in lower case, without the dot
    is_compiled: bool = False  # it is run as it is, so no target or variant applies
    is_one_file: bool = True  # false if `Source.files` can hold anything
    may_be_quantized: bool = False  # then integers of 8 or 16 bits may be off by one
    has_signless_integers: bool = False  # its `i8` may hold unsigned values
    # IREE narrows f64 to f32. From its torch dialect, that leaves a module that cannot be called.
    can_narrow_doubles: bool = True
    importers: tuple[str, ...] = ()  # the packages whose versions can change the MLIR
    reference_name: str = "its own runtime"  # as in "matches ONNX Runtime"
    # MODULE:FUNCTION. It takes `Source.for_a_job()` and `function`, and gives an `Examination`.
    examiner: str | None = None
    examiner_packages: tuple[str, ...] = ()  # whose versions can change what it says
    stands_for_its_folder: str | None = None  # a folder with a file of this name is such a model
    converts_to: tuple[str, ...] = ()  # the formats that `converted` gives, for their runtimes
    own_keys: tuple[str, ...] = ()  # of a suite, which other formats do not read
    table_defaults: Mapping[str, object] = {}  # for the keys that a suite leaves out

    @property
    def as_language_model(self) -> "Format | None":
        """What such a file is once it is asked for tokens. None if it cannot be."""
        return None

    @property
    def title(self) -> str:
        """As in "it runs .onnx files"."""
        return f"{' and '.join(f'.{ending}' for ending in self.endings)} files"

    def claims(self, source: str) -> bool:
        """Whether a path or an address is such a model. It is asked often, so it must be cheap."""
        return ending_of(source) in self.endings

    def default_name(self, source: str) -> str:
        if is_remote(source):
            source = source.partition("?")[0]
        return Path(source).stem

    def main_name(self, model: Model) -> str:
        """For a copy of its main file, beside which the others have their own names."""
        return f"model.{model.ending}"

    def extra_for(self, model: Model) -> str | None:
        """The optional extra that must be installed for it."""
        return None

    async def exporters(self, workshop: Workshop, model: Model) -> dict[str, str]:
        """The versions of the packages that read it, where those are not ours to pin."""
        return {}

    async def open(self, workshop: Workshop, model: Model) -> Source:
        """Bring the model's files to this machine."""
        path = await fetch(workshop, model.source, model.sha256, advise=not model.test)
        return Source(path, await workshop.cache.digest(path))

    async def describe(
        self, workshop: Workshop, model: Model, source: Source, build: str | None
    ) -> Description:
        """For a format whose `open` need not read that. `build` is the user's IREE."""
        return source.description

    def wants_fitting(self, model: Model, source: Source) -> bool:
        """Whether what is compiled depends on what it is fed."""
        return model.static

    async def fit(self, workshop: Workshop, model: Model, source: Source, feed: Feed) -> Source:
        """The model for that function and those shapes alone."""
        raise Unsupported(f"a .{model.ending} model cannot be made static")

    def routes(self, model: Model) -> Sequence[Model]:
        """The model with each `export` that is to be tried, until one compiles."""
        return [model]

    async def converted(self, workshop: Workshop, model: Model, source: Source, to: str) -> Source:
        """`to` is one of `converts_to`. The result takes and gives what the model does."""
        raise Unsupported(f"it cannot be converted to {to}")

    @abstractmethod
    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        """The file to give to the compiler. Raises `Unsupported` if the format can have none."""

    def import_key(self, model: Model, source: Source) -> tuple[object, ...]:
        """All that the MLIR depends on, but for the `exporters`. Modules are cached under both."""
        return source.digest, [package_version(package) for package in self.importers]

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, feed: Feed, delegate: str | None
    ) -> tuple[Value, ...] | None:
        """What the format's own runtime computes from the feed. None if it has no runtime.

        `delegate` names the kernels to use, when that runtime is itself what is being checked.
        """
        return None
