"""Extra launches of the ordinary tool, and the profile that it can write of itself."""

from pathlib import Path
from typing import NamedTuple

from ireebench_async.artifacts.toolchain import runtime_program
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, DeviceError, DeviceLost
from ireebench_async.device.launch import timed_launch
from ireebench_async.runtime.base import Subject
from ireebench_async.runtime.iree import harness
from ireebench_async.support.process import Completed
from ireebench_async.transport.shell import words

_READER = "iree-profile"
_READER_SECONDS = 120


class Recording(NamedTuple):
    file: Path
    done: Completed  # the launch that wrote it


async def counted_launch(subject: Subject, iterations: int, flags: list[str]) -> Completed:
    """Our flags come last, so that the user's cannot change the count."""
    recipe = subject.recipe
    argv = [*recipe.tool, *recipe.args, *harness.counted_flags(iterations), *flags]
    observed = await timed_launch(subject.session, subject.case.key, argv, recipe.cpus, recipe.env)
    if observed.done.status:
        raise harness.failure(observed.done)
    return observed.done


async def record_profile(subject: Subject, iterations: int, modes: str, folder: Path) -> Recording:
    """Its file goes into that folder of this machine."""
    session = subject.session
    name = f"{session.new_mark()}profile"
    flags = [f"--device_profiling_mode={modes}", f"--device_profiling_output={name}"]
    done = await counted_launch(subject, iterations, flags)
    on_device = f"{session.store.scratch}/{name}"
    try:
        await session.transport.get(on_device, folder / name)
    except DeviceLost:
        raise
    except DeviceError:
        raise CaseError(Cause.TOOL_FAILED, "the tool wrote no profile") from None
    await session.transport.run(words(["rm", "-f", on_device]))
    return Recording(folder / name, done)


async def read_profile(subject: Subject, *arguments: str | Path) -> Completed:
    reader = runtime_program(subject.case.iree_build, _READER)
    done = await subject.workshop.with_timeout(_READER_SECONDS).run([reader, *arguments])
    if done.status:
        raise CaseError(Cause.TRACE, f"{_READER} {done.problem}")
    return done
