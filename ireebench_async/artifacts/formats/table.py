"""Every model format, and which of them a model is in."""

from functools import lru_cache

from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.support.tables import load_table

# The first that claims a source gets it. Messages list the endings in this order.
_MODULES = (
    "transformers",  # the name of a repository may end in anything
    "mlir",
    "onnx",
    "tflite",
    "vmfb",
    "pt2",
    "gguf",
)
FORMATS: dict[str, Format] = load_table("ireebench_async.artifacts.formats", "FORMAT", _MODULES)
ENDINGS = tuple(f".{ending}" for known in FORMATS.values() for ending in known.endings)


def is_model(source: str) -> bool:
    return any(known.claims(source) for known in FORMATS.values())


def format_of(model: Model) -> Format:
    known = format_at(model.source)
    if model.llm:
        return known.as_language_model or known
    return known


@lru_cache(maxsize=1 << 12)  # each case asks several times
def format_at(source: str) -> Format:
    """What no format claims is MLIR: suites refuse it, but a blob of our own has no ending."""
    for known in FORMATS.values():
        if known.claims(source):
            return known
    return FORMATS["mlir"]


async def open_source(workshop: Workshop, model: Model) -> Source:
    """The model's files on this machine, opened once however many cases need them."""

    async def open_or_skip() -> Source:
        try:
            return await format_of(model).open(workshop, model)
        except CaseError as error:
            if model.optional and error.cause == Cause.DOWNLOAD:
                reason = f"{model.name} is optional, and cannot be downloaded: {error}"
                raise Unsupported(reason) from None
            raise

    key = ("source", model.source, model.sha256, model.optional)
    return await workshop.cache.once(key, open_or_skip)
