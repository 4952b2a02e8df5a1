"""From a planned case to IREE's recipe: compile, make inputs, pick tools, find the reference."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.compiler import (
    Module,
    build_module,
    compiler_version,
    execution_totals,
)
from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.model_files import files_of
from ireebench_async.artifacts.modules import inspect_module
from ireebench_async.artifacts.parts import MODULE_NAME, build_parts, bundles_of, module_flags
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.sources import renew
from ireebench_async.artifacts.targets import (
    compile_flags,
    cpu_target,
    flag_name,
    for_target,
)
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, RUN_TOOL
from ireebench_async.artifacts.tools import GLIBC_FLAVOUR, Tool, iree_tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, Model, Part, Recipe, Target, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.provenance import DISPATCH_COUNT, MODULE_BYTES, Provenance
from ireebench_async.platforms.table import platform_of
from ireebench_async.runtime.base import Order, Prepared
from ireebench_async.runtime.check import Check
from ireebench_async.runtime.iree import llm, stated
from ireebench_async.runtime.iree.batching import batch_notes
from ireebench_async.runtime.iree.calling import ORDINARY, Caller, Calling, Compiled
from ireebench_async.runtime.iree.matching import module_mismatch
from ireebench_async.runtime.iree.stated_flags import for_another_cpu
from ireebench_async.runtime.needs import unmet_need
from ireebench_async.runtime.provenance import provenance_of, run_by, tool_version
from ireebench_async.support.tasks import gather

_UNKNOWN_GPU = re.compile(r"Unknown (ROCM|HIP) target")
_UNKNOWN_BACKEND = re.compile(r"Unknown command line argument '--iree-(cuda|rocm)-target=")
PROOF = Model(
    name="proof",
    source=str(Path(__file__).with_name("proof.mlir")),
    inputs=("4xf32=1 2 3 4",),
    expected_outputs=("4xf32=2 4 6 8",),
)


@dataclass(frozen=True)
class Built:
    """The part of a recipe that every device with the same target shares."""

    compiled: Module
    modules: dict[str, Bundle]  # in the order of loading
    info: ModuleInfo
    calling: Calling
    file_bytes: int
    provenance: Provenance


def _counts(workshop: Workshop, modules: Sequence[Module]) -> dict[str, float]:
    cache = workshop.cache
    sizes = [cache.blob(module.digest).stat().st_size for module in modules]
    counts: dict[str, float] = {MODULE_BYTES: sum(sizes)}
    dispatches = [execution_totals(cache, module).get("dispatch-count") for module in modules]
    if None not in dispatches and any(dispatches):
        counts[DISPATCH_COUNT] = sum(filter(None, dispatches))
    return counts


def _caller_for(model: Model) -> Caller:
    if model.llm:
        return llm.CALLER
    if model.states_inputs:
        return stated.CALLER
    return ORDINARY


async def _build(workshop: Workshop, case: Case, flags: tuple[str, ...]) -> Built:
    model = case.model
    label = f"{case.target.name}, {case.variant.name}" if case.target else ""
    if model.test:  # as IREE's plugins do. Its files name no checksums
        await gather(partial(renew, workshop), files_of(model))
    caller = _caller_for(model)
    feed = await caller.feed(workshop, case)
    module = await build_module(
        workshop, model, flags, build=case.iree_build, label=label, feed=feed
    )
    parts = await build_parts(workshop, model, partial(_part_flags, case), case.iree_build, label)
    info = await inspect_module(workshop, module.digest, case.iree_build)
    calling = await caller.calling(workshop, case, Compiled(module, info, flags, feed, parts))
    workload = calling.workload
    modules = bundles_of(parts) | {"module": Bundle({MODULE_NAME: module.digest})}
    file_bytes = sum(
        workshop.cache.blob(digest).stat().st_size
        for loaded in (modules | workload.bundles).values()
        for digest in loaded.files.values()
    )
    compiler = "unknown"
    if not format_of(model).is_compiled:
        compiler = await compiler_version(workshop.cache, case.iree_build)
    provenance = await provenance_of(
        workshop, model, workload.feed, compiler, flags, route=module.route, notes=module.notes
    )
    provenance = replace(provenance, counts=_counts(workshop, [*parts, module]), llm=calling.facts)
    return Built(module, modules, info, calling, file_bytes + calling.cache_bytes, provenance)


def _stated_target(case: Case, flags: Sequence[str]) -> Target:
    """Our own target has a say only in a CPU that is not the compiler's."""
    assert case.target
    if case.gpu is None and case.target.flags:
        flags = for_another_cpu(flags, case.target)
    return replace(case.target, flags=tuple(flags))


def _compile_flags(case: Case) -> tuple[str, ...]:
    if not case.target or format_of(case.model).is_compiled:
        return ()
    target = case.target
    if case.model.test:
        target = _stated_target(case, case.model.test.compile_flags)
    return compile_flags(target, case.variant, case.model.compile_flags)


def _part_flags(case: Case, part: Part) -> tuple[str, ...]:
    if not case.target:
        return ()
    if case.model.test:
        target = _stated_target(case, part.compile_flags)
        return compile_flags(target, case.variant, case.model.compile_flags)
    return compile_flags(
        case.target, case.variant, (*case.model.compile_flags, *part.compile_flags)
    )


async def build_case(workshop: Workshop, case: Case) -> Built:
    flags = _compile_flags(case)
    part_flags = [_part_flags(case, part) for part in case.model.modules]
    key = ("built", digest_of(case.model, flags, part_flags, case.iree_build, case.as_given))
    return await workshop.cache.once(key, lambda: _build(workshop, case, flags))


def target_of_cpu(profile: Profile) -> Target:
    return cpu_target(profile.cpu, android=platform_of(profile).android_abi)


async def tool_for(
    workshop: Workshop, device: Device, profile: Profile, name: str, build: str | None = None
) -> Tool:
    """`iree_tool`, found once for all devices that are alike."""
    key = (
        name,
        build,
        device.tools,
        device.glibc_from,
        profile.platform,
        profile.abis,
        profile.libc,
        profile.page_bytes,
    )
    return await workshop.cache.once(
        key, lambda: iree_tool(workshop, device, profile, name, build=build)
    )


def _device_name(driver: str, gpu: Gpu | None) -> str:
    if gpu and driver == "vulkan" and gpu.vulkan_path:
        return f"vulkan://{gpu.vulkan_path}"
    return driver


def _hiding_other_gpus(driver: str, gpu: Gpu | None) -> dict[str, str]:
    if gpu and driver == "cuda" and gpu.vendor == "nvidia":
        chosen = gpu.uuid or str(gpu.index)
        return {"CUDA_VISIBLE_DEVICES": chosen, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    if gpu and driver == "hip" and gpu.vendor == "amd":
        number = gpu.index if gpu.runtime_index is None else gpu.runtime_index
        return {"ROCR_VISIBLE_DEVICES": str(number), "HIP_VISIBLE_DEVICES": "0"}
    return {}


def _thread_flag(case: Case) -> str:
    """IREE's workers set their own affinity, and leave a `taskset` mask unless told their CPUs."""
    if not case.cpus:
        return f"--task_topology_max_group_count={case.threads}"
    fastest = sorted(case.cpus[-case.threads :])
    return f"--task_topology_cpu_ids={','.join(map(str, fastest))}"


def _run_flags(case: Case) -> list[str]:
    """The variant's, then the model's, which replace their namesakes."""
    replaced = set(map(flag_name, case.model.run_flags))
    own = for_target(case.variant, case.target).run_flags
    return [*(flag for flag in own if flag_name(flag) not in replaced), *case.model.run_flags]


def _arguments(case: Case, built: Built, gpu: Gpu | None, call: Sequence[str]) -> tuple[str, ...]:
    """A flag that the user gives too is left to the user, since the tool would take both."""
    run_flags = _run_flags(case)
    users_flags = {flag.partition("=")[0] for flag in run_flags}
    arguments = module_flags(built.modules)
    if "--device" not in users_flags:
        arguments.append(f"--device={_device_name(case.driver, gpu)}")
    arguments += call
    user_sets_threads = any(flag.startswith("--task_topology") for flag in users_flags)
    if case.driver == "local-task" and not user_sets_threads:
        arguments.append(_thread_flag(case))
    return (*arguments, *run_flags)


def _refuse_if_unfit(order: Order, built: Built) -> None:
    case = order.case
    if not case.as_given:
        mismatch = module_mismatch(built.info, case.driver, order.profile, order.gpu)
        if mismatch:
            raise Unsupported(mismatch)
    need = unmet_need(case.model, order.profile, order.gpu, built.file_bytes)
    if need:
        raise Unsupported(need)


async def _check(order: Order, built: Built, recipe: Recipe) -> Check | str | None:
    case = order.case
    if not order.verify or not built.calling.check:
        return None
    try:
        tool = await tool_for(
            order.workshop, order.device, order.profile, RUN_TOOL, case.tools_build
        )
    except CaseError as error:
        return str(error)
    return await built.calling.check(order, tool, recipe.args)


def proof_for(tool: Tool, profile: Profile, cpus: tuple[int, ...] = ()) -> Case | None:
    """A phone may forbid what the wheel's programs and their own C library do."""
    if tool.flavour != GLIBC_FLAVOUR:
        return None
    target = target_of_cpu(profile)
    return Case(key="proof", model=PROOF, driver="local-sync", target=target, cpus=cpus[-1:])


async def _build_for_device(order: Order) -> Built:
    """A target that we chose, and that the compiler lacks, is no fault of the model's."""
    try:
        return await build_case(order.workshop, order.case)
    except CaseError as error:
        gpu = order.gpu
        is_our_target = not (order.device.gpu_target or order.case.model.test)
        if not gpu or not is_our_target or error.cause != Cause.COMPILE:
            raise
        if _UNKNOWN_GPU.search(str(error)):
            raise Unsupported(
                f"this compiler does not know {gpu.name}'s target, {gpu.target}. "
                "Use --driver vulkan, or another compiler with --iree-build"
            ) from None
        if _UNKNOWN_BACKEND.search(str(error)):
            raise Unsupported(
                f"this compiler was built without {order.case.driver}, as the one for macOS is. "
                "Use --driver vulkan, a Linux controller, the queue, or --iree-build"
            ) from None
        raise


async def prepare(order: Order) -> Prepared:
    case = order.case
    test = case.model.test
    if test and case.target and order.device.transport == "local":  # so `host` can stay
        case = replace(case, target=replace(case.target, flags=()))
        order = dataclasses.replace(order, case=case)
    program = RUN_TOOL if test and test.goal == "check" else BENCHMARK_TOOL
    tool = await tool_for(order.workshop, order.device, order.profile, program, case.tools_build)
    flags = _compile_flags(case)
    notes = batch_notes(_run_flags(case), flags, is_ours=bool(flags) and not case.as_given)
    built = await _build_for_device(order)
    _refuse_if_unfit(order, built)
    calling = built.calling
    recipe = Recipe(
        harness=calling.harness,
        tool=tool.argv,
        args=_arguments(case, built, order.gpu, calling.workload.args),
        bundles={**tool.bundles, **built.modules, **calling.workload.bundles},
        cpus=case.cpus,
        env=_hiding_other_gpus(case.driver, order.gpu),
        flavour=tool.flavour,
    )
    if prefill := calling.prefill:
        prefill = replace(prefill, args=_arguments(case, built, order.gpu, prefill.args))
        recipe = replace(recipe, prefill=prefill)
    check = await _check(order, built, recipe)
    provenance = run_by(built.provenance, tool_version(tool, "iree-base-runtime"))
    provenance = replace(provenance, notes=(*provenance.notes, *notes))
    proof = proof_for(tool, order.profile, case.cpus)
    compile_seconds = round(built.compiled.compile_seconds, 2) or None
    return Prepared(recipe, check, proof, provenance, compile_seconds)
