"""TFLite: converted to TOSA, and checked against LiteRT.

The other files here run in processes of their own.
"""

from importlib.util import find_spec
from pathlib import Path

from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.inputs.feed import Feed, Value
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError

CONVERTER = "tosa-converter-for-tflite"  # the package, and its program
WHERE_WHEELS_EXIST = "Use Linux with Python 3.11 to 3.13"
FITTED = "fitted.tflite"
_DESCRIBE = f"{__name__}.reading:describe"


class Tflite(Format):
    name = "tflite"
    endings = ("tflite",)
    may_be_quantized = True
    importers = (CONVERTER,)
    reference_name = "LiteRT"
    examiner = f"{__name__}.running:examine"
    examiner_packages = ("ai-edge-litert",)

    async def open(self, workshop: Workshop, model: Model) -> Source:
        if not find_spec("ai_edge_litert"):
            problem = "LiteRT has no wheel for this platform and Python"
            raise CaseError(Cause.IMPORT, f"{problem}. {WHERE_WHEELS_EXIST}")
        return await steps.open_described(workshop, model, _DESCRIBE)

    def wants_fitting(self, model: Model, source: Source) -> bool:
        """The converter needs static shapes, and LiteRT's tools run only the first signature."""
        is_chosen = bool(model.function or model.dims or model.inputs or model.static)
        return is_chosen or len(source.description.functions) == 1

    async def fit(self, workshop: Workshop, model: Model, source: Source, feed: Feed) -> Source:
        name, saved = next(iter(source.description.saved.items()))
        if name == feed.function and [slot.shape for slot in saved.inputs] == feed.shapes:
            return source

        async def rewrite() -> str:
            with workshop.cache.scratch() as folder:
                await workshop.call(
                    f"{__name__}.running:write_fitted",
                    folder,
                    type(None),
                    Cause.IMPORT,
                    path=str(source.path),
                    function=feed.function,
                    specs=feed.specs(workshop.cache.blob),
                )
                await workshop.cache.check_unchanged(source.path)
                return await workshop.cache.take(folder / FITTED)

        key = (source.digest, feed.function, feed.values)
        digest = await workshop.cache.memo("fitted", key, str, rewrite)
        path = workshop.cache.blob(digest)
        return Source(
            path, digest_of(digest), await steps.describe(workshop, model, path, _DESCRIBE)
        )

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        # The converter accepts these, and the compiler then fails on `tosa.custom`.
        if names := source.description.custom_operators:
            raise CaseError(Cause.IMPORT, f"unsupported custom operator: {', '.join(names)}")
        steps.refuse_objects(source.description, "Only numbers can be fed and compared")
        key = self.import_key(model, source)
        return await steps.convert(
            workshop, model, source, key, f"{__name__}.importing:import_tflite"
        )

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, feed: Feed, delegate: str | None
    ) -> tuple[Value, ...]:
        job = f"{__name__}.running:run_reference"
        return await steps.run_reference(workshop, source, feed, job, "ai-edge-litert", delegate)


FORMAT: Format = Tflite()
