"""Trying a workbench's assembly on a device: its dispatch times, outputs, speed and profile."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.inputs.feed import Value
from ireebench_async.artifacts.parts import MODULE_NAME
from ireebench_async.artifacts.reference import Reference
from ireebench_async.artifacts.signature import Slot
from ireebench_async.artifacts.toolchain import RUN_TOOL
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_DRIVERS, Bundle, Case, Group
from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import CaseError, DeviceError, UsageError
from ireebench_async.core.events import Emit, Reporter
from ireebench_async.core.key import Side
from ireebench_async.core.result import Dispatch
from ireebench_async.core.settings import Settings
from ireebench_async.device.launch import timed_launch
from ireebench_async.kernel import profilers
from ireebench_async.kernel.binutils import ARCHITECTURES
from ireebench_async.kernel.folder import Workbench, create_workbench, index_rows, write_index
from ireebench_async.platforms.table import platform_of
from ireebench_async.record.conclusion import Findings
from ireebench_async.record.run_folder import RunFolder
from ireebench_async.runtime.base import Order, Subject
from ireebench_async.runtime.check import Check
from ireebench_async.runtime.iree import harness
from ireebench_async.runtime.iree.dispatches import profile_dispatches
from ireebench_async.runtime.iree.prepare import build_case, tool_for
from ireebench_async.suite.placement import choose_cpus, default_cores
from ireebench_async.suite.plan import plan
from ireebench_async.suite.plans import StoredPlan
from ireebench_async.suite.suite import Suite
from ireebench_async.sweep.job import Job, prepare_job
from ireebench_async.sweep.verify import fetch_outputs
from ireebench_async.transport.shell import words
from ireebench_async.workflow.ab import Compared, all_comparisons
from ireebench_async.workflow.conduct import FrontEnd, conduct
from ireebench_async.workflow.requests import Fleet, new_request
from ireebench_async.workflow.visit import Visit, visit_alone

_PAIR_BUDGET_SECONDS = 20.0  # someone is waiting at the keyboard


@dataclass(frozen=True)
class Edit:
    bench: Workbench
    original: Job
    edited: Job
    difference: str | None  # between their outputs on the device


async def _job_for(visit: Visit, case: Case) -> Job:
    return await prepare_job(Order(visit.workshop, case, visit.device, visit.profile))


def _only_cpu_case(visit: Visit, suite: Suite) -> Case:
    groups = plan(suite, {}, visit.device, visit.profile)
    cases = [case for group in groups for case in group.cases if case.driver in CPU_DRIVERS]
    if len(cases) != 1 or format_of(cases[0].model).is_compiled:
        raise UsageError("the workbench takes one CPU case of one model that is not compiled yet.")
    return cases[0]


async def _dispatch_times(visit: Visit, job: Job) -> tuple[Dispatch, ...]:
    try:
        async with (
            visit.holding("kernel", Settings()) as session,
            session.store.holding(job.bundles),
        ):
            subject = Subject(session, visit.workshop, job.case, job.recipe)
            return (await profile_dispatches(subject)).dispatches
    except CaseError as error:
        visit.report.note("warning", f"the index has no times: {error}")
        return ()


async def extract(
    fleet: Fleet, suite: Suite, out: Path, emit: Emit
) -> tuple[Workbench, tuple[Dispatch, ...]]:
    async def extract_for(visit: Visit) -> tuple[Workbench, tuple[Dispatch, ...]]:
        case = _only_cpu_case(visit, suite)
        arch = visit.profile.cpu.arch
        if arch not in ARCHITECTURES:
            known = " and ".join(ARCHITECTURES)
            raise DeviceError(f"the workbench knows {known}, and this is {arch}")
        job = await _job_for(visit, case)
        bench = await create_workbench(
            visit.workshop, out, case, arch, visit.device, fleet.workstations
        )
        dispatches = await _dispatch_times(visit, job)
        write_index(bench, index_rows(bench, dispatches))
        return bench, dispatches

    return await visit_alone(fleet, emit, extract_for)


def _placed(bench: Workbench, visit: Visit) -> Case:
    """On another device the cores are chosen again. The code stays what it is, and must fit."""
    case = bench.case
    cpu = visit.profile.cpu
    if visit.device.name == bench.manifest.device.name and set(case.cpus) <= set(cpu.online):
        return case
    wanted_threads = 1 if case.driver == "local-sync" else None
    cores = default_cores(cpu, wanted_threads)
    cpus, threads = choose_cpus(cpu, cores, wanted_threads)
    return replace(case, cores=cores, cpus=cpus if visit.profile.can_pin else (), threads=threads)


def _with_module(job: Job, digest: str) -> Job:
    module = Bundle({MODULE_NAME: digest})
    flag = f"--module={module.path(MODULE_NAME)}"
    args = tuple(flag if arg.startswith("--module=") else arg for arg in job.recipe.args)
    bundles = job.recipe.bundles | {"module": module}
    return Job(job.case, replace(job.recipe, args=args, bundles=bundles))


async def _comparable_outputs(workshop: Workshop, case: Case) -> tuple[Slot, ...]:
    from ireebench_async.artifacts.tensors import DTYPES  # it loads numpy

    signature = (await build_case(workshop, case)).calling.workload.signature
    outputs = signature.outputs if signature else ()
    if not outputs or any(slot.dtype not in DTYPES for slot in outputs):
        raise CaseError(Cause.IMPORT, "the function has no outputs that can be compared")
    return outputs


async def _check_edit(bench: Workbench, settings: Settings, visit: Visit) -> Edit:
    workshop = visit.workshop
    case = _placed(bench, visit)
    digest = await bench.rebuild(workshop)
    original = await _job_for(visit, case)
    edited = _with_module(original, digest)
    tool = await tool_for(workshop, visit.device, visit.profile, RUN_TOOL, case.iree_build)
    slots = await _comparable_outputs(workshop, case)
    async with visit.holding("kernel", settings) as session:
        with workshop.cache.scratch() as folder:
            files = await fetch_outputs(session, original, tool, len(slots), folder)
            expected = [
                Value(slot.dtype, (), await workshop.cache.take(file))
                for slot, file in zip(slots, files, strict=True)
            ]
            reference = Reference("the original", tuple(expected))
            check = Check(tool, reference, slots, case.model.tolerance)
            try:
                files = await fetch_outputs(session, edited, tool, len(slots), folder)
            except CaseError as error:
                raise CaseError(Cause.CRASH, f"the edited kernel {error}") from None
            agreement = await anyio.to_thread.run_sync(check.compare, workshop.cache, files)
    return Edit(bench, original, edited, agreement.difference)


async def check_edit(fleet: Fleet, bench: Workbench, settings: Settings, emit: Emit) -> Edit:
    """Build the assembly as it is now, and run both builds once."""
    return await visit_alone(fleet, emit, partial(_check_edit, bench, settings))


async def time_edit(
    fleet: Fleet, edit: Edit, settings: Settings, out: Path | None, front_end: FrontEnd
) -> Compared:
    def as_side(job: Job, side: Side) -> Case:
        return replace(job.case.plain, key=side.tag(job.case.key), recipe=job.recipe)

    async def sweep(folder: RunFolder) -> Findings | None:
        await front_end.sweeper(folder)
        if not edit.difference:
            return None
        # The speed of a wrong answer is of no interest.
        Reporter(folder.emit).problem("the outputs differ", edit.difference)
        return Findings()

    pair = Group((as_side(edit.original, Side.A), as_side(edit.edited, Side.B)), paired=True)
    settings = replace(settings, case_budget=settings.case_budget or _PAIR_BUDGET_SECONDS)
    request = new_request("kernel", fleet, settings)
    request = replace(request, plan=StoredPlan({fleet.devices[0].name: [pair]}))
    folder = RunFolder.create(out, request, under=edit.bench.path / "runs")
    outcome = await conduct(folder, front_end, sweep)
    return Compared(outcome, all_comparisons(folder))


async def _record(visit: Visit, job: Job, profiler: str, seconds: float, out: Path) -> None:
    async with (
        visit.holding("kernel", Settings()) as session,
        session.store.holding(job.bundles),
    ):
        folder = f"{session.store.scratch}/{session.new_mark()}profile"
        await session.transport.check(words(["mkdir", "-p", folder]), "making a folder")
        recipe = job.recipe
        argv = [
            *recipe.tool,
            *recipe.args,
            *harness.JSON_FLAGS,
            f"--benchmark_min_time={seconds:f}s",
        ]
        recording = ["sh", "-c", profilers.record_script(profiler, argv, folder)]
        # A profiler can only name the functions of a library that is still there as a file.
        env = recipe.env | {"IREE_PRESERVE_DYLIB_TEMP_FILES": folder}
        done = (await timed_launch(session, job.case.key, recording, recipe.cpus, env)).done
        profilers.check_recording(profiler, done)
        harness.read_timing(done)  # some profilers succeed whatever became of the program
        for name in (profilers.DATA, profilers.SAMPLES):
            await session.transport.get(f"{folder}/{name}", out / name)


async def profile(
    fleet: Fleet, bench: Workbench, profiler: str | None, seconds: float, emit: Emit
) -> list[profilers.HotFunction]:
    """Leaves the profiler's data, the library and the full listing in the folder `profile`."""
    out = bench.path / "profile"
    library = out / "kernels.so"

    async def profile_on(visit: Visit) -> list[profilers.HotFunction]:
        chosen = profiler or platform_of(visit.profile).profiler
        out.mkdir(exist_ok=True)
        digest = await bench.rebuild(visit.workshop, library=library)
        job = _with_module(await _job_for(visit, _placed(bench, visit)), digest)
        await _record(visit, job, chosen, seconds, out)
        listing = (out / profilers.SAMPLES).read_text(errors="replace")
        samples = profilers.parse_samples(chosen, listing)
        return await profilers.annotate(samples, library, bench.manifest.arch)

    functions = await visit_alone(fleet, emit, profile_on)
    (out / "annotated.txt").write_text("\n\n".join(map(profilers.listing, functions)) + "\n")
    return functions
