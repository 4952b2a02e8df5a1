"""A ready module, which someone has compiled already."""

from pathlib import Path

from ireebench_async.artifacts.formats.base import Description, Format, Source
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.errors import Unsupported


class Vmfb(Format):
    name = "vmfb"
    endings = ("vmfb",)
    is_compiled = True
    has_signless_integers = True

    @property
    def as_language_model(self) -> Format:
        """If it has prefill_bsN and decode_bsN."""
        return self

    async def open(self, workshop: Workshop, model: Model) -> Source:
        path = await fetch(workshop, model.source, model.sha256)
        # The file itself goes to the devices, and they are served from the cache's blobs.
        return Source(path, await workshop.cache.keep(path))

    async def describe(
        self, workshop: Workshop, model: Model, source: Source, build: str | None
    ) -> Description:
        return Description((await inspect_module(workshop, source.digest, build)).functions)

    def wants_fitting(self, model: Model, source: Source) -> bool:
        return False

    async def to_mlir(self, workshop: Workshop, model: Model, source: Source) -> Path:
        raise Unsupported(f"{model.name} is compiled already")


FORMAT: Format = Vmfb()
