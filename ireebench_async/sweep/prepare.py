"""Turning a planned case into a job: compile, make inputs, pick tools, find the reference."""

from dataclasses import dataclass

from ireebench_async.artifacts.compiler import build_module, inspect_module
from ireebench_async.artifacts.formats.table import format_of, open_source
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.targets import compile_flags
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL, RUN_TOOL
from ireebench_async.artifacts.tools import Tool, iree_tool
from ireebench_async.artifacts.workload import Workload, prepare_workload
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import Bundle, Case, Recipe, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.runtime.iree import thread_flags
from ireebench_async.suite.matching import model_mismatch, module_mismatch
from ireebench_async.sweep.job import Job, add_check
from ireebench_async.sweep.prepare_others import prepare_other

MODULE_NAME = "module.vmfb"


@dataclass(frozen=True)
class Built:
    """The part of a job that every device with the same target shares."""

    module: Bundle
    info: ModuleInfo
    workload: Workload
    bytes: int
    demoted: bool


async def build_case(shop: Workshop, case: Case) -> Built:
    model = case.model
    flags = (
        compile_flags(case.target, case.variant, model.compile_flags)
        if case.target and not format_of(model).is_compiled
        else ()
    )

    async def build() -> Built:
        label = f"{case.target.name}, {case.variant.name}" if case.target else ""
        module = await build_module(shop, model, flags, build=case.iree_build, label=label)
        info = await inspect_module(shop, module.digest, case.iree_build)
        demoted = any("demote-f32" in flag for flag in flags)
        workload = await prepare_workload(
            shop, model, await open_source(shop, model), info, demoted=demoted
        )
        bundle = Bundle({MODULE_NAME: module.digest})
        digests = [
            digest
            for each in (bundle, *workload.bundles.values())
            for digest in each.files.values()
        ]
        return Built(
            bundle,
            info,
            workload,
            sum(shop.cache.blob(each).stat().st_size for each in digests),
            demoted,
        )

    return await shop.cache.once(("built", digest_of(model, flags, case.iree_build)), build)


def bind_gpu(driver: str, gpu: Gpu | None) -> tuple[str, dict[str, str]]:
    """IREE's name for the device, and the environment that hides every other GPU."""
    if gpu and driver == "cuda" and gpu.vendor == "nvidia":
        return driver, {
            "CUDA_VISIBLE_DEVICES": gpu.uuid or str(gpu.index),
            "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        }
    if gpu and driver == "hip" and gpu.vendor == "amd":
        return driver, {"ROCR_VISIBLE_DEVICES": str(gpu.index), "HIP_VISIBLE_DEVICES": "0"}
    return (
        f"vulkan://{gpu.vulkan_path}" if gpu and driver == "vulkan" and gpu.vulkan_path else driver
    ), {}


async def tool_for(
    shop: Workshop, device: Device, profile: Profile, name: str, build: str | None
) -> Tool:
    key = (name, build, device.tools, device.glibc_from, profile.platform, profile.abis)
    return await shop.cache.once(key, lambda: iree_tool(shop, device, profile, name, build=build))


async def prepare(
    shop: Workshop, case: Case, device: Device, profile: Profile, *, verify: bool
) -> Job:
    """Raises `CaseError` for a case that cannot be built, and `Unsupported` for one that does not fit."""
    if case.skip:
        raise Unsupported(case.skip)
    if case.error:
        raise CaseError(Cause.DOWNLOAD, case.error)
    if case.recipe:
        return Job(case, case.recipe, verification="stored bytes were run again, unchecked")
    if case.runtime != "iree":
        return await prepare_other(shop, case, device, profile, verify=verify)
    gpu = profile.gpus[case.gpu] if case.gpu is not None else None
    tool = await tool_for(shop, device, profile, BENCHMARK_TOOL, case.iree_build)
    built = await build_case(shop, case)
    unfit = None if case.as_given else module_mismatch(built.info, case.driver, profile, gpu)
    if unfit := unfit or model_mismatch(case.model, profile, gpu, built.bytes):
        raise Unsupported(unfit)
    iree_device, env = bind_gpu(case.driver, gpu)
    own_flags = {flag.partition("=")[0] for flag in case.model.run_flags}
    sets_threads = case.driver == "local-task" and not any(
        flag.startswith("--task_topology") for flag in own_flags
    )
    args = (
        f"--module={built.module.path(MODULE_NAME)}",
        *([] if "--device" in own_flags else [f"--device={iree_device}"]),
        *built.workload.args,
        *(thread_flags(case.cpus[-case.threads :], case.threads) if sets_threads else []),
        *case.model.run_flags,
    )
    bundles = {**tool.bundles, "module": built.module, **built.workload.bundles}
    job = Job(
        case,
        Recipe(
            harness="iree",
            tool=tool.argv,
            args=args,
            bundles=bundles,
            cpus=case.cpus,
            env=env,
            flavour=tool.flavour,
        ),
    )
    if verify:
        try:
            checker = await tool_for(shop, device, profile, RUN_TOOL, case.iree_build)
        except CaseError as error:
            job.verification = f"not checked: {error}"
        else:
            signature = built.workload.signature
            await add_check(
                shop, job, checker, signature.outputs if signature else (), demoted=built.demoted
            )
    return job
