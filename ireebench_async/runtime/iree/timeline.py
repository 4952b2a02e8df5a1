"""A Perfetto trace from IREE's own profiling, with no traced build, no port and no broadcast."""

import sys
from pathlib import Path

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.runtime.base import Explanation, Subject, trace_path
from ireebench_async.runtime.iree import harness
from ireebench_async.runtime.iree.profiling import read_profile, record_profile
from ireebench_async.support.files import replacing

_MOST_ITERATIONS = 20  # the file grows with each
_ON_CPUS = "host-execution,queue-events,memory-events"
# By driver. Each refuses the modes that it lacks.
_MODES = {
    "local-task": _ON_CPUS,
    "local-sync": _ON_CPUS,
    "vulkan": "dispatch-events,device-queue-events,queue-events,memory-events",
}
_RENDERER = "iree._runtime.scripts.iree_profile_render"
_OF_A_DISPATCH = (b'"host_execution_event"', b'"dispatch_event"')  # kinds of record


def _has_events(export: Path) -> bool:
    with export.open("rb") as file:
        return any(kind in line for line in file for kind in _OF_A_DISPATCH)


async def draw_timeline(subject: Subject) -> Explanation:
    driver = subject.case.driver
    if driver not in _MODES:
        raise Unsupported(f"IREE's {driver} driver has no profiling of its own. Use --trace")
    workshop = subject.workshop
    iterations = harness.iterations_for(subject.latency_ns, _MOST_ITERATIONS)
    relative = trace_path(subject.session.device.name, subject.case.key, "timeline")
    with workshop.cache.scratch() as folder:
        try:
            profile = await record_profile(subject, iterations, _MODES[driver], folder)
        except CaseError as error:
            if "UNIMPLEMENTED" in str(error) or "device_profiling" in str(error):
                raise Unsupported(f"its tools cannot profile so ({error}). Use --trace") from None
            raise
        export = folder / "profile.jsonl"
        flags = ["--format=ireeperf-jsonl", f"--output={export}"]
        await read_profile(subject, "export", *flags, profile.file)
        if not _has_events(export):
            raise CaseError(Cause.TRACE, "the profile holds no work of the device's")
        with replacing(subject.folder / relative) as output:
            rendering = [sys.executable, "-P", "-m", _RENDERER, str(export), "-o", str(output)]
            done = await workshop.run(rendering)
            if done.status:
                raise CaseError(Cause.TRACE, f"iree-profile-render {done.problem}")
    return Explanation(timeline=str(relative))
