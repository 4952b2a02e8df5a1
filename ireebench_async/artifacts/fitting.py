"""A model with the function that is meant, what that is fed, and the file that fits both."""

from msgspec.structs import replace

from ireebench_async.artifacts.formats.base import Description, Source
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.inputs.feed import Feed
from ireebench_async.artifacts.inputs.feeding import choose_function, feed_for, is_declared
from ireebench_async.artifacts.signature import Function
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.errors import Unsupported


async def describe_model(workshop: Workshop, model: Model, build: str | None = None) -> Description:
    source = await open_source(workshop, model)
    return await format_of(model).describe(workshop, model, source, build)


def described_function(model: Model, description: Description) -> tuple[str, Function] | None:
    """None if only the compiled module can tell what it takes."""
    if not description.functions:
        return None
    name = description.aliases.get(model.function or "")
    name = name or choose_function(model, list(description.functions))
    function = description.functions.get(name)
    if function and is_declared(function):
        return name, function
    return None


async def early_feed(workshop: Workshop, model: Model, build: str | None = None) -> Feed | None:
    """Before any compile, for a model that describes itself."""

    async def find() -> Feed | None:
        if model.states_inputs:
            return None
        chosen = described_function(model, await describe_model(workshop, model, build))
        if not chosen:
            return None
        source = await open_source(workshop, model)
        return await feed_for(workshop, model, format_of(model), source, *chosen)

    return await workshop.cache.once(("feed", digest_of(model, build)), find)


async def random_outputs(
    workshop: Workshop, model: Model, feed: Feed, build: str | None = None
) -> tuple[int, ...]:
    """The positions of those that differ from call to call."""
    description = await describe_model(workshop, model, build)
    return description.random_outputs.get(feed.function or "", ())


async def fitted_source(workshop: Workshop, model: Model, feed: Feed | None = None) -> Source:
    """What is to be compiled or run. `feed` is for a caller that has chosen a function."""
    source = await open_source(workshop, model)
    model_format = format_of(model)
    if feed:
        model = replace(model, function=feed.function)
    if not model_format.wants_fitting(model, source):
        return source
    feed = feed or await early_feed(workshop, model)
    if not feed:
        raise Unsupported("it does not declare the types of its inputs, so they cannot be static")
    if model.static and not feed.solution.dims:
        model = replace(model, static=False)
        if not model_format.wants_fitting(model, source):
            return source
    return await model_format.fit(workshop, model, source, feed)
