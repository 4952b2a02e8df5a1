"""What a number was measured on: the inputs, and what built and ran the model."""

from msgspec import Struct

from ireebench_async.core.generation import Generated

# The metrics that a build has without being run.
MODULE_BYTES = "module_bytes"
DISPATCH_COUNT = "dispatch_count"
COUNTS = (MODULE_BYTES, DISPATCH_COUNT)


class Fed(Struct, frozen=True):
    name: str
    type: str  # such as 1x128xi64


class Export(Struct, frozen=True):
    """How a model that is born in a framework came to be what was timed."""

    route: str | None  # None where the framework itself ran it
    packages: dict[str, str]  # their versions
    revision: str | None = None  # the commit on the hub


class BuiltWith(Struct, frozen=True):
    compiler: str
    runtime: str
    flags: tuple[str, ...]  # the compiler's
    model_sha256: str
    weights_sha256: dict[str, str] = {}  # of the files beside the model, by name
    export: Export | None = None


class Provenance(Struct, frozen=True, omit_defaults=True):
    inputs: tuple[Fed, ...] = ()
    built_with: BuiltWith | None = None
    notes: tuple[str, ...] = ()
    dims: dict[str, int] = {}
    items: int = 1  # that one call works on
    counts: dict[str, float] = {}  # those of COUNTS that are known
    llm: Generated | None = None
