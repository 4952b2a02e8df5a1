"""One --dim for several models: each takes the dimensions that it has."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from ireebench_async.artifacts.fitting import describe_model, described_function
from ireebench_async.artifacts.inputs.sizes import settable_names
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Model, digest_of
from ireebench_async.core.errors import CaseError, UsageError, suggest
from ireebench_async.suite.suite import Suite
from ireebench_async.support.tasks import gather

_Settable = dict[tuple[str, str | None], set[str] | None]  # by source and function


async def _settable(workshop: Workshop, model: Model, build: str | None) -> set[str] | None:
    """None if that cannot be told yet. Its cases then take the dimensions, or fail."""
    with suppress(CaseError):
        chosen = described_function(model, await describe_model(workshop, model, build))
        if chosen:
            return settable_names(chosen[1])
    return None


def _narrowed(suite: Suite, names: Collection[str], settable: _Settable) -> Suite:
    entries = {}
    for entry in suite.entries:
        model = entry.model
        own = settable[model.source, model.function]
        foreign = set() if own is None else set(names) - own
        dims = {name: size for name, size in model.dims.items() if name not in foreign}
        varied = tuple(name for name in model.varied if name in dims)
        narrowed = replace(entry, model=replace(model, dims=dims, varied=varied))
        entries[digest_of(narrowed)] = narrowed  # it is then the same at several sizes
    return replace(suite, entries=tuple(entries.values()))


async def with_own_dims(
    workshop: Workshop, suites: Sequence[Suite], names: Collection[str]
) -> list[Suite]:
    """`names` are those of the command line. One that no model has is refused."""
    if not names:
        return list(suites)
    models = {
        (entry.model.source, entry.model.function): (entry.model, suite.iree_build)
        for suite in suites
        for entry in suite.entries
    }
    found = await gather(lambda each: _settable(workshop, *each), models.values())
    known = {name for own in found for name in own or ()}
    unused = [name for name in names if name not in known]
    if unused and None not in found:
        advice = suggest(unused[0], known) or "All their sizes are fixed."
        raise UsageError(f"--dim {unused[0]}: no model has that dynamic dimension. {advice}")
    return [_narrowed(suite, names, dict(zip(models, found, strict=True))) for suite in suites]
