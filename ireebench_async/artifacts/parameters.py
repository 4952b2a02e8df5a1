"""A model's parameter files: from a path or a URL, or made from a seed."""

from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.inputs.specs import RANDOM_WEIGHTS, split_parameter
from ireebench_async.artifacts.sources import fetch
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Model, ending_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError
from ireebench_async.support.packages import package_version

_JOB = "ireebench_async.artifacts.random_weights:make_random_weights"
ARCHIVE = "parameters.irpa"


async def _random_weights(workshop: Workshop, model: Model, seed: int) -> str:
    """The digest of their archive."""
    cache = workshop.cache
    model_format = format_of(model)
    if model_format.is_compiled:
        advice = f"Name its MLIR, as in random:{seed}:model.mlir"
        raise CaseError(Cause.INPUT, f"a ready module does not list its weights. {advice}")
    source = await open_source(workshop, model)

    async def make() -> str:
        workshop.begin(f"making random weights for {model.name}")
        mlir = await model_format.to_mlir(workshop, model, source)
        with cache.scratch() as folder:
            await workshop.call(
                _JOB, folder, type(None), Cause.INPUT, path=str(mlir), seed=seed, archive=ARCHIVE
            )
            await cache.check_unchanged(mlir)
            return await cache.take(folder / ARCHIVE)

    # numpy does not promise that a seed gives the same values in its next release.
    key = (model_format.import_key(model, source), str(seed), package_version("numpy"))
    return await cache.memo("random_weights", key, str, make)


async def _bundle_for(workshop: Workshop, model: Model, spec: str) -> tuple[str, Bundle]:
    """With its scope."""
    head, location = split_parameter(spec)
    random = RANDOM_WEIGHTS.match(head)
    if not random:
        path = await fetch(workshop, location, advise=False)
        ending = ending_of(location)  # by which IREE picks its reader
        return head, await workshop.cache.bundle({f"parameters.{ending}": path})
    if location:
        model = Model(name=model.name, source=location, optional=model.optional)
    digest = await _random_weights(workshop, model, int(random["seed"]))
    return random["scope"] or "", Bundle({ARCHIVE: digest})


async def parameter_files(workshop: Workshop, model: Model) -> tuple[list[str], dict[str, Bundle]]:
    """The flags, and their files."""
    args = []
    bundles = {}
    for position, spec in enumerate(model.parameters):
        scope, bundle = await _bundle_for(workshop, model, spec)
        bundles[f"parameters{position}"] = bundle
        args += [f"--parameters={scope}{bundle.path(name)}" for name in bundle.files]
    return args, bundles
