"""A model that PyTorch runs, and that reaches IREE through one of two exporters."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.formats import steps
from ireebench_async.artifacts.formats.base import Description, Format, Source
from ireebench_async.artifacts.formats.pytorch.calling import Caller
from ireebench_async.artifacts.formats.pytorch.environment import environment_for
from ireebench_async.artifacts.formats.pytorch.signature import Signature, Tensor, description_of
from ireebench_async.artifacts.inputs.feed import Feed, Value
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import EXPORT_ROUTES, Bundle, Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.support.extras import TORCH
from ireebench_async.support.packages import package_version

_IMPORT_ONNX = "ireebench_async.artifacts.formats.onnx.importing:import_export"


def _names_in(feed: Feed) -> list[str]:
    return [each.name for each in feed.inputs]


class PyTorchFormat(Format):
    can_narrow_doubles = False
    importers = ("iree-base-compiler", "onnx")
    reference_name = "PyTorch"
    converts_to = ("onnx",)
    own_keys: tuple[str, ...] = ("export", "torch_python")
    packages: tuple[str, ...] = ("torch",)  # without which it cannot even be loaded

    def extra_for(self, model: Model) -> str | None:
        return None if model.torch_python else TORCH.name

    def is_exported_at_its_sizes(self, model: Model) -> bool:
        return model.static

    async def caller(self, workshop: Workshop, model: Model, source: Source) -> Caller:
        environment = await environment_for(workshop, model)
        environment.require(*self.packages)
        return Caller(workshop, model, source, self.main_name(model), environment)

    async def exporters(self, workshop: Workshop, model: Model) -> dict[str, str]:
        return (await environment_for(workshop, model)).versions

    async def describe(
        self, workshop: Workshop, model: Model, source: Source, build: str | None
    ) -> Description:
        cache = workshop.cache
        caller = await self.caller(workshop, model, source)

        async def read() -> Signature:
            workshop.begin(f"loading {model.name} in PyTorch")
            failure = (Cause.IMPORT, f"cannot load {model.source}")
            with cache.scratch() as folder:
                signature = await caller.call("describe", folder, Signature, failure)
                inputs = list(signature.inputs)
                for position, each in enumerate(inputs):
                    if each.example:
                        digest = await cache.take(folder / each.example.file)
                        inputs[position] = replace(each, example=replace(each.example, file=digest))
            return replace(signature, inputs=tuple(inputs))

        key = (source.digest, caller.environment.identity)
        return description_of(cache, await cache.memo("torch-signatures", key, Signature, read))

    def wants_fitting(self, model: Model, source: Source) -> bool:
        return True

    async def fit(self, workshop: Workshop, model: Model, source: Source, feed: Feed) -> Source:
        # An export does not look at values, so it would take a token that is in no table.
        await self.reference(workshop, model, source, feed, None)
        environment = await environment_for(workshop, model)
        exported = dataclasses.replace(
            source,
            digest=digest_of(source.digest, environment.identity),
            unfitted_digest=source.digest,
        )
        if self.is_exported_at_its_sizes(model):
            return steps.with_static_shapes(exported, feed)
        return exported

    async def reference(
        self, workshop: Workshop, model: Model, source: Source, feed: Feed, delegate: str | None
    ) -> tuple[Value, ...]:
        cache = workshop.cache
        caller = await self.caller(workshop, model, source)

        async def run() -> tuple[Value, ...]:
            fed = ", ".join(f"{each.name} ({each.slot.type})" for each in feed.inputs)
            failure = (Cause.INPUT, f"PyTorch does not take {fed}")
            arguments = {"names": _names_in(feed), "specs": feed.specs(cache.blob)}
            with cache.scratch() as folder:
                written = await caller.call("run", folder, list[Tensor], failure, **arguments)
                values = [
                    Value(each.dtype, each.shape, await cache.take(folder / each.file))
                    for each in written
                ]
            return tuple(values)

        key = (source.files_digest, feed.values, caller.environment.identity)
        return await cache.memo("torch-references", key, tuple[Value, ...], run)

    def routes(self, model: Model) -> Sequence[Model]:
        if model.export:
            return [model]
        return [replace(model, export=route) for route in EXPORT_ROUTES]

    def import_key(self, model: Model, source: Source) -> tuple[object, ...]:
        return source.digest, model.export, [package_version(name) for name in self.importers]

    async def _export(self, workshop: Workshop, model: Model, source: Source, route: str) -> Bundle:
        cache = workshop.cache
        caller = await self.caller(workshop, model, source)
        feed = source.fitted_to

        async def export() -> Bundle:
            workshop.begin(f"exporting {model.name} through {route}")
            with cache.scratch() as folder:
                await caller.call(
                    "export",
                    folder,
                    type(None),
                    (Cause.IMPORT, f"cannot export {model.name}"),
                    route=route,
                    names=_names_in(feed) if feed else [],
                    specs=feed.specs(cache.blob) if feed else None,
                )
                files = sorted((folder / "exported").iterdir())
                return Bundle({path.name: await cache.take(path) for path in files})

        return await cache.memo("torch-exports", (source.digest, route), Bundle, export)

    async def converted(self, workshop: Workshop, model: Model, source: Source, to: str) -> Source:
        bundle = await self._export(workshop, model, source, to)
        files = {name: workshop.cache.blob(digest) for name, digest in bundle.files.items()}
        return Source(files.pop("model.onnx"), bundle.id, files=files)

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        if model.export == "turbine":
            bundle = await self._export(workshop, model, source, model.export)
            return workshop.cache.named(bundle.files["model.mlirbc"], "model.mlir")
        onnx = await self.converted(workshop, model, source, "onnx")
        key = self.import_key(model, source)
        return await steps.convert(workshop, model, onnx, key, _IMPORT_ONNX)
