"""The modules that are loaded before a model's own."""

from collections.abc import Callable, Sequence

from ireebench_async.artifacts.compiler import Module, build_module
from ireebench_async.artifacts.formats.table import format_at
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Model, Part
from ireebench_async.support.tasks import gather

MODULE_NAME = "module.vmfb"


async def build_parts(
    workshop: Workshop,
    model: Model,
    flags_for: Callable[[Part], Sequence[str]],
    build: str | None,
    label: str,
) -> list[Module]:
    async def build_part(part: Part) -> Module:
        name = f"{format_at(part.source).default_name(part.source)} of {model.name}"
        own = Model(name=name, source=part.source, optional=model.optional)
        return await build_module(workshop, own, flags_for(part), build=build, label=label)

    return await gather(build_part, model.modules)


def bundles_of(parts: Sequence[Module]) -> dict[str, Bundle]:
    return {f"part{at}": Bundle({MODULE_NAME: part.digest}) for at, part in enumerate(parts)}


def module_flags(bundles: dict[str, Bundle]) -> list[str]:
    return [f"--module={bundle.path(MODULE_NAME)}" for bundle in bundles.values()]
