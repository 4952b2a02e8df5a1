"""Running a case once on its device, and checking what it computes."""

from collections.abc import Sequence
from pathlib import Path

import anyio.to_thread

from ireebench_async.artifacts.toolchain import RUN_TOOL
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Case, Model
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, DeviceError, DeviceLost
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.runtime.harnesses import HARNESSES
from ireebench_async.runtime.iree import failure
from ireebench_async.suite.suite import BUILTIN
from ireebench_async.sweep.job import Check, Job
from ireebench_async.sweep.prepare import prepare
from ireebench_async.transport.shell import words

_TIMING_ONLY = ("--benchmark_", "--batch_", "--dispatch_statistics", "--time_unit")


async def fetch_outputs(
    session: Session, job: Job, tool: Tool, count: int, folder: Path
) -> list[Path]:
    """Each output's raw bytes, as files in `folder`."""
    recipe, mark = job.recipe, session.new_mark()
    output_flags = HARNESSES[recipe.harness].output_flags
    assert output_flags
    names = [f"{mark}{position}.bin" for position in range(count)]
    args = [arg for arg in recipe.args if not arg.startswith(_TIMING_ONLY)]
    async with session.store.holding([*tool.bundles.values(), *job.bundles]):
        seen = await launch(
            session,
            job.case.key,
            [*tool.argv, *args, *output_flags(names)],
            recipe.cpus,
            recipe.env,
        )
    if seen.done.status:
        raise failure(seen.done)
    paths = [f"{session.store.scratch}/{name}" for name in names]
    try:
        for name, path in zip(names, paths, strict=True):
            await session.transport.get(path, folder / name)
    except DeviceLost:
        raise
    except DeviceError as error:
        raise CaseError(Cause.TOOL_FAILED, f"{RUN_TOOL} wrote no output: {error}") from None
    await session.transport.run(words(["rm", "-f", *paths]))
    return [folder / name for name in names]


def compare(shop: Workshop, files: Sequence[Path], check: Check) -> str | None:
    import numpy as np

    from ireebench_async.artifacts.tensors import difference, numpy_type

    slots, reference = check.outputs, check.reference
    for position, (file, value) in enumerate(zip(files, reference.outputs, strict=True)):
        if value:
            expected = np.fromfile(shop.cache.blob(value.digest), numpy_type(value.dtype))
            dtype = slots[position].dtype if slots else value.dtype
            if found := difference(
                file.read_bytes(),
                dtype,
                expected,
                tolerance=check.tolerance,
                absolute=check.absolute_tolerance,
                quantized=reference.quantized,
            ):
                return f"output {position}: {found}"
    return None


async def verify(session: Session, shop: Workshop, job: Job) -> None:
    """Raises `CaseError` for a wrong answer. A right one is remembered for these bytes on this device."""
    if not (check := job.check) or job.verified is not None:
        return
    reference, gpu = check.reference, job.gpu(session.profile)
    if check.outputs and len(check.outputs) != len(reference.outputs):
        counts = (
            f"{len(check.outputs)} outputs, and {reference.origin} has {len(reference.outputs)}"
        )
        raise CaseError(
            Cause.IMPORT, f"its function has {counts}. Write (ignored) for those not to check"
        )
    key = (
        job.recipe,
        check,
        session.store.identity,
        session.profile.os_build,
        gpu,
    )
    if not shop.cache.recall("verdicts", key, bool):
        with shop.cache.scratch() as folder:
            files = await fetch_outputs(session, job, check.tool, len(reference.outputs), folder)
            wrong = await anyio.to_thread.run_sync(compare, shop, files, check)
        if wrong:
            job.verified = False
            raise CaseError(Cause.WRONG_OUTPUT, f"wrong answer against {reference.origin}: {wrong}")
        shop.cache.remember("verdicts", key, True)
    job.verified, job.verification = True, f"matches {reference.origin}"


async def prove_tools(session: Session, shop: Workshop, like: Case) -> None:
    """Show with a tiny module that the wheel's programs run on this phone, before any real case is blamed."""
    model = Model(
        name="proof",
        source=str(BUILTIN / "proof.mlir"),
        inputs=("4xf32=1 2 3 4",),
        expected_outputs=("4xf32=2 4 6 8",),
    )
    case = Case(
        key="proof", model=model, driver="local-sync", target=like.target, cpus=like.cpus[-1:]
    )
    try:
        await verify(
            session, shop, await prepare(shop, case, session.device, session.profile, verify=True)
        )
    except CaseError as error:
        if error.cause == Cause.DEVICE:
            raise DeviceError(str(error)) from None
        raise DeviceError(
            f"the wheel's programs do not run on this phone: {error}. "
            f"{session.platform.no_wheel_advice}"
        ) from None
