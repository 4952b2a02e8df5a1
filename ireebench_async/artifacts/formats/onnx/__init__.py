"""ONNX: imported by IREE's own importer, and checked against ONNX Runtime.

The other files here run in processes of their own.
"""

from pathlib import Path

from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.inputs.feed import Feed, Value
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model


class Onnx(Format):
    name = "onnx"
    endings = ("onnx",)
    is_one_file = False
    may_be_quantized = True
    can_narrow_doubles = False
    importers = ("iree-base-compiler", "onnx")
    reference_name = "ONNX Runtime"
    examiner = f"{__name__}.running:examine"
    examiner_packages = ("onnxruntime",)

    async def open(self, workshop: Workshop, model: Model) -> Source:
        return await steps.open_described(workshop, model, f"{__name__}.reading:describe")

    async def fit(self, workshop: Workshop, model: Model, source: Source, feed: Feed) -> Source:
        return steps.with_static_shapes(source, feed)

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        steps.refuse_objects(source.description, "Try --runtime onnxruntime")
        return await steps.convert(
            workshop,
            model,
            source,
            self.import_key(model, source),
            f"{__name__}.importing:import_onnx",
            opset=source.description.opset,
            shapes=source.fitted_to and source.fitted_to.shapes,
        )

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, feed: Feed, delegate: str | None
    ) -> tuple[Value, ...]:
        job = f"{__name__}.running:run_reference"
        return await steps.run_reference(workshop, source, feed, job, "onnxruntime", delegate)


FORMAT: Format = Onnx()
