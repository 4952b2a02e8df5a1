"""Getting a function's feed, from the cache or from a job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ireebench_async.artifacts.formats.base import Format, Source
from ireebench_async.artifacts.inputs.feed import Feed, Solution, Value
from ireebench_async.artifacts.inputs.sizes import settable_names
from ireebench_async.artifacts.inputs.specs import files_in
from ireebench_async.artifacts.signature import UNKNOWN, Function
from ireebench_async.artifacts.sources import with_local_files
from ireebench_async.artifacts.workshop import JobCrashed, Workshop
from ireebench_async.core.case import Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, suggest
from ireebench_async.support.packages import package_version

_JOBS = "ireebench_async.artifacts.inputs.jobs"
_FEEDS = "feeds"  # the memos. A change of what they would hold needs a new name
_USUAL_FUNCTIONS = ("main", "forward", "serving_default", "predict")
_MOST_NAMES_SHOWN = 12
FUNCTION_FLAG = "--function="


class _Made(NamedTuple):
    solution: Solution
    values: tuple[Value, ...]


def wanted_function(model: Model) -> str | None:
    flags = [flag for flag in model.run_flags if flag.startswith(FUNCTION_FLAG)]
    if flags:
        return flags[-1].removeprefix(FUNCTION_FLAG)
    return model.function


def choose_function(model: Model, names: Sequence[str]) -> str:
    wanted = wanted_function(model)
    if wanted:
        # The names leave out each function's $async twin, and an unreadable module has none.
        is_checked = names and wanted == model.function and not wanted.endswith("$async")
        if is_checked and wanted not in names:
            message = f"it has no function '{wanted}'. {suggest(wanted, names)}"
            raise CaseError(Cause.IMPORT, message)
        return wanted

    if not names:
        problem = "no function could be read from the module"
        raise CaseError(Cause.IMPORT, f"{problem}. Is it a whole .vmfb? If so, give --function")
    if len(names) == 1:
        return names[0]
    for name in _USUAL_FUNCTIONS:
        if name in names:
            return name
    shown = ", ".join(names[:_MOST_NAMES_SHOWN])
    raise CaseError(Cause.IMPORT, f"it has several functions ({shown}). Choose one with --function")


def is_declared(signature: Function | None) -> bool:
    return signature is not None and UNKNOWN not in signature.inputs


def check_dim_names(dims: Mapping[str, object], signature: Function | None) -> None:
    settable = set()
    if signature:
        settable = settable_names(signature)
    for name in dims.keys() - settable:
        advice = suggest(name, settable) or "All its sizes are fixed"
        raise CaseError(Cause.INPUT, f"it has no dynamic dimension '{name}'. {advice}")


async def _run(
    workshop: Workshop, job: str, key: object, examined: Sequence[Path] = (), **arguments: object
) -> _Made:
    async def make() -> _Made:
        with workshop.cache.scratch() as folder:
            solution = await workshop.call(
                f"{_JOBS}:{job}", folder, Solution, Cause.INPUT, **arguments
            )
            await workshop.cache.check_unchanged(*examined)
            digests = [
                await workshop.cache.take(folder / f"{each.position}.bin")
                for each in solution.inputs
            ]
        pairs = zip(solution.inputs, digests, strict=True)
        values = (Value(each.slot.dtype, each.shape, digest) for each, digest in pairs)
        return _Made(solution, tuple(values))

    return await workshop.cache.memo(_FEEDS, (job, key), _Made, make)


async def _specs_key(workshop: Workshop, specs: Sequence[str]) -> object:
    return specs, [await workshop.cache.digest(path) for path in files_in(specs)]


async def _solve(
    workshop: Workshop,
    model: Model,
    model_format: Format,
    source: Source,
    function: str | None,
    signature: Function,
) -> _Made:
    async def with_examiner(examiner: str | None) -> _Made:
        versions = [package_version(package) for package in model_format.examiner_packages]
        # Without an examiner the signature is all that counts, so many modules share one job.
        examined = (examiner, source.digest, function, versions) if examiner else None
        specs = await _specs_key(workshop, model.inputs)
        return await _run(
            workshop,
            "solve",
            (signature, model.dims, specs, model_format.has_signless_integers, examined),
            source.paths,
            signature=signature,
            dims=model.dims,
            specs=model.inputs,
            is_signless=model_format.has_signless_integers,
            examiner=examiner,
            model={**source.for_a_job(), "function": function},
        )

    try:
        return await with_examiner(model_format.examiner)
    except JobCrashed:  # a runtime that dies of the model has no say about its inputs
        return await with_examiner(None)


async def feed_for(
    workshop: Workshop,
    model: Model,
    model_format: Format,
    source: Source,
    function: str | None,
    signature: Function | None,
) -> Feed:
    """Raises `CaseError`, which names the input and the flag to give."""
    check_dim_names(model.dims, signature)
    model = replace(model, inputs=await with_local_files(workshop, model.inputs))
    if signature and is_declared(signature):
        if not signature.inputs and not model.inputs:
            return Feed(function, signature)
        made = await _solve(workshop, model, model_format, source, function, signature)
    elif model.inputs:
        specs = await _specs_key(workshop, model.inputs)
        made = await _run(workshop, "take_as_given", specs, specs=model.inputs)
    elif signature:
        problem = "the module does not declare its inputs"
        raise CaseError(Cause.INPUT, f"{problem}. Give each with --input, such as 1x3xf32=0")
    else:
        return Feed(function, signature)
    return Feed(function, signature, *made)


async def retyped(workshop: Workshop, feed: Feed, dtypes: Sequence[str]) -> Feed:
    """For a module whose types are not those of its source."""
    if list(dtypes) == [each.slot.dtype for each in feed.inputs]:
        return feed
    key = (feed.inputs, feed.values, dtypes)
    solution, values = await _run(workshop, "retype", key, inputs=feed.inputs, dtypes=dtypes)
    return replace(feed, solution=replace(feed.solution, inputs=solution.inputs), values=values)
