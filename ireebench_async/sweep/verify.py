"""Running a case once on its device, and checking what it computes."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import anyio.to_thread

from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, CoresRefused, DeviceError, DeviceLost
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.runtime.base import Order
from ireebench_async.runtime.check import Check
from ireebench_async.runtime.table import HARNESSES
from ireebench_async.sweep.job import Job, prepare_job
from ireebench_async.transport.shell import words

_VERDICTS = "verdicts-4"  # the errors of right answers. A stricter check needs a new name


async def fetch_outputs(
    session: Session, job: Job, tool: Tool, count: int, folder: Path, arguments: Sequence[str] = ()
) -> list[Path]:
    """Each output's raw bytes, as files in `folder`."""
    recipe = job.recipe
    harness = HARNESSES[recipe.harness]
    assert harness.output_arguments, "a runtime offers a check only where it can give outputs"
    mark = session.new_mark()
    names = [f"{mark}{position}.bin" for position in range(count)]
    argv = [*tool.argv, *harness.output_arguments(arguments or recipe.args, names)]
    async with session.store.holding([*tool.bundles.values(), *job.bundles]):
        observed = await launch(session, job.case.key, argv, recipe.cpus, recipe.env)
    if observed.done.status:
        raise harness.failure(observed.done)

    paths = [f"{session.store.scratch}/{name}" for name in names]
    try:
        for name, path in zip(names, paths, strict=True):
            await session.transport.get(path, folder / name)
    except DeviceLost:
        raise
    except DeviceError as error:
        program = PurePosixPath(tool.argv[-1]).name
        raise CaseError(Cause.TOOL_FAILED, f"{program} wrote no output: {error}") from None
    await session.transport.run(words(["rm", "-f", *paths]))
    return [folder / name for name in names]


def _check_output_count(check: Check) -> None:
    reference = check.reference
    if check.outputs and len(check.outputs) != len(reference.outputs):
        raise CaseError(
            Cause.IMPORT,
            f"its function has {len(check.outputs)} outputs, and {reference.origin} has "
            f"{len(reference.outputs)}. Write (ignored) for those not to check",
        )


async def verify(session: Session, workshop: Workshop, job: Job) -> None:
    """Raises `CaseError` for a wrong answer. A right one is remembered for these bytes here."""
    check = job.check
    if not check or job.has_passed:
        return
    _check_output_count(check)
    job.verified = None
    cache = workshop.cache
    profile = session.profile
    origin = check.reference.origin
    gpu = profile.gpu_at(job.case.gpu)
    key = (job.recipe, check, session.store.identity, profile.os_build, gpu)
    error = cache.recall(_VERDICTS, key, float)
    if error is None:
        with cache.scratch() as folder:
            count = len(check.reference.outputs)
            files = await fetch_outputs(session, job, check.tool, count, folder, check.arguments)
            agreement = await anyio.to_thread.run_sync(check.compare, cache, files)
        if agreement.difference:
            job.verified = False
            message = f"wrong answer against {origin}: {agreement.difference}"
            raise CaseError(Cause.WRONG_OUTPUT, message)
        error = agreement.error
        cache.remember(_VERDICTS, key, error)
    job.output_error = error
    job.has_passed = True
    job.verified = None if check.reference.is_fallback else True
    job.verification = f"matches {origin}"


async def prove_tools(session: Session, workshop: Workshop, proof: Case) -> None:
    """So that tools which do not run cost the device one error, and no real case is blamed."""
    order = Order(workshop, proof, session.device, session.profile, verify=True)
    try:
        await verify(session, workshop, await prepare_job(order))
    except CoresRefused:
        raise  # which says nothing of the tools
    except CaseError as error:
        if error.cause == Cause.DEVICE:
            raise DeviceError(str(error)) from None
        raise DeviceError(
            f"the wheel's programs do not run on this device: {error}. "
            f"{session.platform.no_wheel_advice}"
        ) from None
