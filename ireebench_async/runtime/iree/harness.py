"""iree-benchmark-module and iree-run-module: their flags, and what they print."""

import dataclasses
import re
from collections.abc import Sequence

from ireebench_async.core.case import Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.bench import Drill
from ireebench_async.runtime import google_benchmark
from ireebench_async.runtime.base import Driller, Harness, Timing, repetitions
from ireebench_async.support.process import Completed

JSON_FLAGS = ("--benchmark_format=json", "--time_unit=ns")
_TIMING_ONLY = ("--benchmark_", "--batch_", "--dispatch_statistics", "--time_unit")
_LONGEST_WARM_UP_SECONDS = 0.5
_EXTRA_LAUNCH_NS = 0.25e9
_FEWEST_ITERATIONS = 3  # to get past the warm-up
_UNTIMED_ITERATIONS = 10
_MISSING_DRIVER = re.compile(rb"no driver '(?P<name>.+?)' registered")
_MISSING_MODULE = re.compile(rb"required module '(?P<name>.+?)' not (available|registered)")
_OLD_VULKAN = re.compile(
    rb"(no )?Vulkan physical device [\w ]+ the Vulkan [\d.]+ baseline"
    rb"|Vulkan loader API version [\d.]+ is below requested [\d.]+"
)
_ALLOCATOR = re.compile(
    rb"(?P<heap>HOST|DEVICE)_LOCAL: *(?P<peak>\d+)B peak / *(?P<allocated>\d+)B allocated"
    rb" / *(?P<freed>\d+)B freed / *(?P<live>\d+)B live"
)


def warm_up_flag(settings: Settings) -> str:
    seconds = max(settings.least_warm_up, min(settings.min_time, _LONGEST_WARM_UP_SECONDS))
    return f"--benchmark_min_warmup_time={seconds:f}"


def _timing_flags(settings: Settings) -> list[str]:
    return [
        *JSON_FLAGS,
        "--print_statistics=true",
        f"--benchmark_repetitions={repetitions(settings)}",
        f"--benchmark_min_time={settings.min_time:f}s",  # only seconds: `20ms` is read as 20 s
        warm_up_flag(settings),
    ]


def iterations_for(latency_ns: float | None, most: int) -> int:
    """How often an extra launch calls the model: about a quarter of a second's worth."""
    count = int(_EXTRA_LAUNCH_NS / latency_ns) if latency_ns else _UNTIMED_ITERATIONS
    return max(_FEWEST_ITERATIONS, min(most, count))


def counted_flags(iterations: int) -> list[str]:
    """With no warm-up, whose calls a profile would hold too."""
    return [
        *JSON_FLAGS,
        "--benchmark_repetitions=1",
        f"--benchmark_min_time={iterations}x",
        "--benchmark_min_warmup_time=0",
    ]


def calls_made(done: Completed, iterations: int) -> int:
    """In a launch with `counted_flags`. `--batch_size` rounds them up to whole batches."""
    calls = google_benchmark.read_calls(done, Drill(stretches=1, calls=iterations))
    return sum(stretch.calls for stretch in calls.stretches)


def _output_arguments(arguments: Sequence[str], files: Sequence[str]) -> list[str]:
    kept = [argument for argument in arguments if not argument.startswith(_TIMING_ONLY)]
    return [*kept, *(f"--output=@{file}" for file in files)]


def _missing_part(done: Completed) -> CaseError | None:
    said = done.stderr + done.stdout
    if match := _MISSING_DRIVER.search(said):
        driver = match["name"].decode(errors="replace")
        return Unsupported(f"the device's tools were built without the driver {driver}")
    if match := _OLD_VULKAN.search(said):
        return Unsupported(f"IREE cannot use this GPU: {match[0].decode()}")
    if match := _MISSING_MODULE.search(said):
        module = match["name"].decode(errors="replace")
        problem = f"cannot find the module '{module}', which the model calls"
        return CaseError(Cause.IMPORT, f"{problem}. List it in the suite's `modules`")
    return None


def failure(done: Completed) -> CaseError:
    """Why a run of one of IREE's tools ended badly."""
    return _missing_part(done) or google_benchmark.failure(done)


def _read_allocator(stderr: bytes) -> dict[str, dict[str, int]]:
    heaps: dict[str, dict[str, int]] = {}
    for match in _ALLOCATOR.finditer(stderr):
        counts = {name: int(match[name]) for name in ("peak", "allocated", "freed", "live")}
        heaps.setdefault(match["heap"].decode().lower(), counts)
    return heaps


def read_timing(done: Completed) -> Timing:
    try:
        timing = google_benchmark.read_timing(done)
    except CaseError as error:
        raise _missing_part(done) or error from None
    return dataclasses.replace(timing, allocator=_read_allocator(done.stderr))


def _drill_command(recipe: Recipe, drill: Drill) -> list[str]:
    """Here our flags come last, so that the user's cannot change the drill."""
    flags = [
        f"--benchmark_repetitions={max(drill.stretches, 1)}",
        f"--benchmark_min_time={drill.calls}x",
        f"--benchmark_min_warmup_time={drill.warm_up:f}",
    ]
    if not drill.stretches:
        # A report's head would do too, but it first studies the CPU, on some for a whole second.
        flags.append("--benchmark_list_tests=true")
    return [*recipe.tool, *recipe.args, *JSON_FLAGS, *flags]


HARNESS = Harness(
    "iree-benchmark-module",
    _timing_flags,
    read_timing,
    _output_arguments,
    failure,
    Driller(_drill_command, google_benchmark.read_calls, google_benchmark.CUES),
)
