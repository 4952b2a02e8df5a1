"""MLIR, as text or bytecode, which needs no importer.

The other files here run in processes of their own.
"""

import dataclasses
from pathlib import Path

from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Description, Format, Source
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.support.files import BYTE_ORDER_MARKS, read_text


async def _without_byte_order_mark(workshop: Workshop, path: Path) -> Path:
    """The compiler takes one for a syntax error."""
    with path.open("rb") as file:
        if not file.read(3).startswith(BYTE_ORDER_MARKS):
            return path
    with workshop.cache.scratch() as folder:
        try:
            text = read_text(path, path.stat().st_size)
        except UsageError as error:
            raise CaseError(Cause.IMPORT, str(error)) from None
        (folder / "text").write_text(text, encoding="utf-8")
        return workshop.cache.named(await workshop.cache.take(folder / "text"), path.name)


class Mlir(Format):
    name = "mlir"
    endings = ("mlir", "mlirbc")
    has_signless_integers = True
    examiner = f"{__name__}.examining:examine"
    examiner_packages = ("iree-base-compiler",)

    @property
    def as_language_model(self) -> Format:
        """If it has prefill_bsN and decode_bsN."""
        return self

    async def open(self, workshop: Workshop, model: Model) -> Source:
        source = await super().open(workshop, model)
        return dataclasses.replace(
            source, path=await _without_byte_order_mark(workshop, source.path)
        )

    async def describe(
        self, workshop: Workshop, model: Model, source: Source, build: str | None
    ) -> Description:
        return await steps.describe(workshop, model, source.path, f"{__name__}.reading:describe")

    async def fit(self, workshop: Workshop, model: Model, source: Source, feed: Feed) -> Source:
        return steps.with_static_shapes(source, feed)

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        feed = source.fitted_to
        if not feed:
            return source.path
        key = self.import_key(model, source)
        job = f"{__name__}.reading:make_static"
        return await steps.convert(
            workshop, model, source, key, job, function=feed.function, shapes=feed.shapes
        )


FORMAT: Format = Mlir()
