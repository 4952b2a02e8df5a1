"""What a model format must do, and the model's files once it has opened them."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ireebench_async.artifacts.signature import Function
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workload import Value
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, ending_of
from ireebench_async.support.packages import package_version


@dataclass(frozen=True)
class Source:
    """A model that is on this machine."""

    path: Path  # of its main file
    digest: str  # changes when any of its files does
    signature: Function | None = None  # if the model describes itself
    # Its other files, such as weights, by their names relative to the folder of `path`.
    files: Mapping[str, Path] = field(default_factory=dict)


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
    may_be_quantized: bool = False  # then outputs of 8 or 16 bits may be off by one
    importers: tuple[str, ...] = ()  # the packages whose versions can change the MLIR
    reference_name: str = "its own runtime"  # as in "matches ONNX Runtime"

    def claims(self, source: str) -> bool:
        """Whether a path or an address is such a model. It is asked often, so it must be cheap."""
        return ending_of(source) in self.endings

    async def open(self, workshop: Workshop, model: Model) -> Source:
        """Bring the model's files to this machine, and read what they say of themselves."""
        path = await fetch(workshop, model.source, model.sha256)
        return Source(path, await workshop.cache.digest(path))

    @abstractmethod
    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        """The file to give to the compiler. Raises `Unsupported` if the format can have none."""

    def import_key(self, model: Model, source: Source) -> tuple[object, ...]:
        """All that the MLIR depends on. Imports and compiled modules are cached under it."""
        return source.digest, [package_version(package) for package in self.importers]

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, delegate: str | None
    ) -> tuple[Value, ...] | None:
        """What the format's own runtime computes from the model's inputs. None if it has none.

        `delegate` names the kernels to use, when that runtime is itself what is being checked.
        """
        return None
