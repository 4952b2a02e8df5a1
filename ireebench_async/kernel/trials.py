"""Trying a workbench's assembly on a device: its dispatch times, its outputs, and its profile."""

from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.reference import Reference
from ireebench_async.artifacts.toolchain import RUN_TOOL
from ireebench_async.artifacts.workload import Value
from ireebench_async.core.case import CPU_DRIVERS, Bundle, Case
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, DeviceError, UsageError
from ireebench_async.core.result import Dispatch
from ireebench_async.core.settings import Settings
from ireebench_async.kernel import profilers
from ireebench_async.kernel.binutils import ARCHITECTURES
from ireebench_async.kernel.folder import Workbench, create_workbench
from ireebench_async.runtime import iree
from ireebench_async.suite.placement import choose_cpus, default_cores
from ireebench_async.suite.plan import plan
from ireebench_async.suite.suite import Suite
from ireebench_async.sweep.dispatches import profile_dispatches
from ireebench_async.sweep.job import Check, Job
from ireebench_async.sweep.launch import launch
from ireebench_async.sweep.prepare import MODULE_NAME, build_case, prepare, tool_for
from ireebench_async.sweep.verify import compare, fetch_outputs
from ireebench_async.transport.shell import words
from ireebench_async.workflow.care import Visit


async def extract(
    visit: Visit, suite: Suite, out: Path, hosts: tuple[Device, ...], settings: Settings
) -> tuple[Workbench, tuple[Dispatch, ...]]:
    profile = visit.profile
    cases = [
        case
        for group in plan(suite, {}, visit.device, profile)
        for case in group.cases
        if case.driver in CPU_DRIVERS
    ]
    if len(cases) != 1 or format_of(cases[0].model).is_compiled:
        raise UsageError("the workbench takes one CPU case of one model that is not compiled yet.")
    if profile.cpu.arch not in ARCHITECTURES:
        raise DeviceError(
            f"the workbench knows {' and '.join(ARCHITECTURES)}, and this is {profile.cpu.arch}"
        )
    job = await prepare(visit.shop, cases[0], visit.device, profile, verify=False)
    bench = await create_workbench(visit.shop, out, job.case, profile.cpu.arch, visit.device, hosts)
    try:
        async with (
            visit.measuring("kernel", settings) as session,
            session.store.holding(job.bundles),
        ):
            return bench, await profile_dispatches(session, visit.shop, job)
    except CaseError as error:
        visit.report.note("warning", f"the index has no times: {error}")
        return bench, ()


def _placed(bench: Workbench, visit: Visit) -> Case:
    """On another device the cores are chosen again. The code stays what it is, and must fit."""
    case, profile = bench.case, visit.profile
    if visit.device.name == bench.manifest.device.name and set(case.cpus) <= set(
        profile.cpu.online
    ):
        return case
    threads = 1 if case.driver == "local-sync" else None
    cpus, threads = choose_cpus(profile.cpu, cores := default_cores(profile.cpu, threads), threads)
    return replace(case, cores=cores, cpus=cpus if profile.can_pin else (), threads=threads)


def _with_module(job: Job, digest: str) -> Job:
    module = Bundle({MODULE_NAME: digest})
    args = tuple(
        f"--module={module.path(MODULE_NAME)}" if arg.startswith("--module=") else arg
        for arg in job.recipe.args
    )
    return Job(
        job.case, replace(job.recipe, args=args, bundles=job.recipe.bundles | {"module": module})
    )


async def check_edit(
    visit: Visit, bench: Workbench, settings: Settings
) -> tuple[Job, Job, str | None]:
    """The original, the edited build, and how their outputs differ on the device, if they do."""
    from ireebench_async.artifacts.tensors import DTYPES

    shop, case = visit.shop, _placed(bench, visit)
    digest = await bench.rebuild(shop)
    original = await prepare(shop, case, visit.device, visit.profile, verify=False)
    edited, tool = (
        _with_module(original, digest),
        await tool_for(shop, visit.device, visit.profile, RUN_TOOL, case.iree_build),
    )
    signature = (await build_case(shop, case)).workload.signature
    if (
        not signature
        or not signature.outputs
        or any(slot.dtype not in DTYPES for slot in signature.outputs)
    ):
        raise CaseError(Cause.IMPORT, "the function has no outputs that can be compared")
    slots = signature.outputs
    async with visit.holding("kernel", settings) as session:
        with shop.cache.scratch() as folder:
            files = await fetch_outputs(session, original, tool, len(slots), folder)
            values = [
                Value(slot.dtype, (), await shop.cache.take(file))
                for slot, file in zip(slots, files, strict=True)
            ]
            check = Check(
                tool, Reference("the original", tuple(values)), slots, case.model.tolerance
            )
            try:
                files = await fetch_outputs(session, edited, tool, len(slots), folder)
            except CaseError as error:
                raise CaseError(Cause.CRASH, f"the edited kernel {error}") from None
            return original, edited, await anyio.to_thread.run_sync(compare, shop, files, check)


async def profile(
    visit: Visit, bench: Workbench, profiler: str | None, seconds: float, settings: Settings
) -> list[profilers.HotFunction]:
    """Leaves the profiler's data, the library and the full listing in the workbench's `profile` folder."""
    profiler = profiler or ("simpleperf" if visit.profile.platform == "android" else "perf")
    (out := bench.path / "profile").mkdir(exist_ok=True)
    digest = await bench.rebuild(visit.shop, library=out / "kernels.so")
    job = _with_module(
        await prepare(visit.shop, _placed(bench, visit), visit.device, visit.profile, verify=False),
        digest,
    )
    async with visit.measuring("kernel", settings) as session, session.store.holding(job.bundles):
        folder = f"{session.store.scratch}/{session.new_mark()}profile"
        await session.transport.check(words(["mkdir", "-p", folder]), "making a folder")
        argv = [
            *job.recipe.tool,
            *job.recipe.args,
            *iree.JSON_FLAGS,
            f"--benchmark_min_time={seconds:f}s",
        ]
        env = job.recipe.env | {"IREE_PRESERVE_DYLIB_TEMP_FILES": folder}
        seen = await launch(
            session,
            job.case.key,
            ["sh", "-c", profilers.record_script(profiler, argv, folder)],
            job.recipe.cpus,
            env,
        )
        profilers.check_recording(profiler, seen.done)
        iree.read_timing(seen.done)  # some profilers succeed whatever became of the program
        for name in (profilers.DATA, profilers.SAMPLES):
            await session.transport.get(f"{folder}/{name}", out / name)
    samples = profilers.parse_samples(
        profiler, (out / profilers.SAMPLES).read_text(errors="replace")
    )
    functions = await profilers.annotate(samples, out / "kernels.so", bench.manifest.arch)
    (out / "annotated.txt").write_text("\n\n".join(map(profilers.listing, functions)) + "\n")
    return functions
