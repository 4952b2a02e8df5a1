"""MLIR, as text or bytecode, which the compiler reads as it is."""

from pathlib import Path

from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model


class Mlir(Format):
    name = "mlir"
    endings = ("mlir", "mlirbc")

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        return source.path


FORMAT: Format = Mlir()
