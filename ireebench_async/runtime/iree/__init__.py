"""IREE. It has the compiler, GPUs and explainers, so it is a folder where others are a file."""

from collections.abc import Sequence

from msgspec.structs import replace

from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.signature import ModuleInfo
from ireebench_async.artifacts.targets import gpu_target
from ireebench_async.artifacts.toolchain import BENCHMARK_TOOL
from ireebench_async.artifacts.tools import Tool
from ireebench_async.artifacts.workshop import Workshop
from ireebench_async.core.case import CPU_DRIVERS, Case, Model, Target
from ireebench_async.core.device import Device
from ireebench_async.core.errors import Unsupported
from ireebench_async.core.hardware import Profile
from ireebench_async.core.matrix import Matrix
from ireebench_async.hardware.gpu_choice import target_for, vulkan_obstacle
from ireebench_async.platforms.table import platform_of
from ireebench_async.runtime.base import ANY_GPU, Backend, Order, Prepared, Runtime
from ireebench_async.runtime.iree import llm_harness, prepare, stated_harness
from ireebench_async.runtime.iree.calling import HARNESS_NAME
from ireebench_async.runtime.iree.dispatches import profile_dispatches
from ireebench_async.runtime.iree.harness import HARNESS
from ireebench_async.runtime.iree.matching import DEFAULT_DRIVER, drivers_of, module_mismatch
from ireebench_async.runtime.iree.stated_flags import misfit
from ireebench_async.runtime.iree.timeline import draw_timeline
from ireebench_async.runtime.iree.tracy import capture_trace


def _backend(driver: str) -> Backend:
    return Backend(driver, on_each_gpu=driver not in CPU_DRIVERS, is_serial=driver == "local-sync")


def _automatic_backends(model: Model, module: ModuleInfo | None) -> list[Backend]:
    if module:
        return [_backend(driver) for driver in drivers_of(module)]
    if format_of(model).is_compiled:  # and cannot be read, which its case will say
        return [_backend(DEFAULT_DRIVER)]
    return [_backend(DEFAULT_DRIVER), Backend(ANY_GPU, on_each_gpu=True, is_optional=True)]


def _target(case: Case, profile: Profile) -> Target:
    gpu = profile.gpu_at(case.gpu)
    if not gpu:
        return prepare.target_of_cpu(profile)
    obstacle = vulkan_obstacle(gpu)
    if case.driver == "vulkan" and obstacle:
        raise Unsupported(obstacle)
    if case.driver == gpu.backend:
        return gpu_target(case.driver, gpu.target)
    # Only Vulkan is asked of a GPU whose own back end is another.
    return gpu_target(case.driver, target_for(gpu, "vulkan"))


class Iree(Runtime):
    name = "iree"
    has_variants = True
    own_keys = (
        "drivers",
        "variants",
        "static",
        "parameters",
        "modules",
        "compile_flags",
        "run_flags",
    )
    harnesses = {
        HARNESS_NAME: HARNESS,
        llm_harness.NAME: llm_harness.HARNESS,
        **stated_harness.HARNESSES,
    }
    explainers = {
        "dispatches": profile_dispatches,
        "trace": capture_trace,
        "timeline": draw_timeline,
    }

    def backends(
        self, matrix: Matrix, model: Model, module: ModuleInfo | None
    ) -> Sequence[Backend]:
        backends = []
        for driver in matrix.drivers:
            if driver == "auto":
                backends += _automatic_backends(model, module)
            else:
                backends.append(_backend(driver))
        return backends

    def gpu_obstacle(self, device: Device, profile: Profile) -> str | None:
        platform = platform_of(profile)
        if device.tools or not platform.wheels_need_glibc(profile):
            return None
        return platform.gpu_tools_advice

    async def vulkan_lister(self, workshop: Workshop, device: Device, profile: Profile) -> Tool:
        tool = await prepare.tool_for(workshop, device, profile, BENCHMARK_TOOL)
        return replace(tool, argv=(*tool.argv, "--dump_devices=vulkan"))

    def fit(self, case: Case, profile: Profile, module: ModuleInfo | None) -> Case:
        try:
            case = replace(case, target=_target(case, profile))
        except Unsupported as reason:
            return replace(case, skip=str(reason))
        if case.model.test:
            return replace(
                case, skip=misfit(case.model.test, case.driver, profile.gpu_at(case.gpu))
            )
        if not module:
            return case
        mismatch = module_mismatch(module, case.driver, profile, profile.gpu_at(case.gpu))
        return replace(case, skip=mismatch)

    async def prepare(self, order: Order) -> Prepared:
        return await prepare.prepare(order)


RUNTIME: Runtime = Iree()
