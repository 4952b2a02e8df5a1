"""MLIR, as text or bytecode, which needs no importer."""

from pathlib import Path

from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, UsageError
from ireebench_async.support.files import BYTE_ORDER_MARKS, read_text


class Mlir(Format):
    name = "mlir"
    endings = ("mlir", "mlirbc")

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        with source.path.open("rb") as file:
            has_byte_order_mark = file.read(3).startswith(BYTE_ORDER_MARKS)
        if not has_byte_order_mark:
            return source.path
        # The compiler takes the mark for a syntax error.
        with workshop.cache.scratch() as folder:
            try:
                text = read_text(source.path, source.path.stat().st_size)
            except UsageError as error:
                raise CaseError(Cause.IMPORT, str(error)) from None
            (folder / "text").write_text(text, encoding="utf-8")
            return workshop.cache.named(
                await workshop.cache.take(folder / "text"), source.path.name
            )


FORMAT: Format = Mlir()
