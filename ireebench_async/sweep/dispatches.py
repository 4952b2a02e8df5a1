"""Where a case's time goes, dispatch by dispatch, from one extra launch that never counts as a timing."""

from ireebench_async.artifacts.toolchain import in_build, runtime_folder
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_DRIVERS
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, DeviceError, DeviceLost
from ireebench_async.core.result import Dispatch
from ireebench_async.device.launch import launch
from ireebench_async.device.session import Session
from ireebench_async.runtime import iree
from ireebench_async.support.process import run_program
from ireebench_async.sweep.job import Job

_SECONDS = 0.25


def iterations_for(job: Job, most: int) -> int:
    """Enough to get past warm-up, and no more than a quarter of a second's worth beyond that."""
    return max(3, min(most, int(_SECONDS * 1e9 / min(job.latencies, default=_SECONDS * 1e8))))


async def profile_dispatches(session: Session, shop: Workshop, job: Job) -> tuple[Dispatch, ...]:
    recipe, count, name = job.recipe, iterations_for(job, 200), f"{session.new_mark()}profile"
    on_cpu = job.case.driver in CPU_DRIVERS
    if on_cpu:
        flags = ["--dispatch_statistics=true", iree.warm_up_flag(session.settings)]
    else:
        flags = ["--device_profiling_mode=dispatch-events", f"--device_profiling_output={name}"]
    argv = [
        *recipe.tool,
        *recipe.args,
        *iree.JSON_FLAGS,
        "--benchmark_repetitions=1",
        f"--benchmark_min_time={count}x",
        *flags,
    ]
    done = (await launch(session, job.case.key, argv, recipe.cpus, recipe.env)).done
    if done.status:
        raise iree.failure(done)
    if on_cpu:
        found = iree.read_dispatch_statistics(done.text)
    else:
        with shop.cache.scratch() as folder:
            try:
                await session.transport.get(f"{session.store.scratch}/{name}", folder / name)
            except DeviceLost:
                raise
            except DeviceError:
                raise CaseError(Cause.TOOL_FAILED, "the tool wrote no profile") from None
            reader = (
                in_build(job.case.iree_build, "iree-profile") or runtime_folder() / "iree-profile"
            )
            report = await run_program(
                [reader, "dispatch", "--format=jsonl", folder / name], timeout=120
            )
        found = iree.read_dispatch_profile(report.text, count)
    if not found:
        raise CaseError(
            Cause.TOOL_FAILED,
            "the tool reported no dispatches. That takes IREE 3.13 or later, on a CPU or Vulkan",
        )
    return found
