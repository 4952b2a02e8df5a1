"""What runtimes share that read a model's own file, and get the same cores and inputs as IREE.

Each is timed by its maker's program where the device has that, or else through its Python wheel.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ireebench_async.artifacts.fitting import early_feed, fitted_source, random_outputs
from ireebench_async.artifacts.formats.table import format_of
from ireebench_async.artifacts.inputs.feed import Value
from ireebench_async.artifacts.python_site import site_bundle
from ireebench_async.artifacts.signature import Function
from ireebench_async.artifacts.tools import Tool
from ireebench_async.core.case import Bundle, Recipe
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError, Unsupported
from ireebench_async.core.provenance import MODULE_BYTES, Provenance
from ireebench_async.core.settings import Settings
from ireebench_async.metrics.bench import Drill
from ireebench_async.platforms.table import platform_of
from ireebench_async.runtime import google_benchmark, wheel_timer
from ireebench_async.runtime.base import (
    Driller,
    Harness,
    Order,
    Prepared,
    Timing,
    plain_failure,
    repetitions,
)
from ireebench_async.runtime.check import Check, check_for
from ireebench_async.runtime.provenance import NO_COMPILER, provenance_of, run_by, tool_version
from ireebench_async.support import controller
from ireebench_async.support.packages import package_version
from ireebench_async.support.process import Completed

NUMBER = r"(\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2})?)"
WHERE_FROM = "docs/phones.md, under Other runtimes, says where to get it"
_TIMER = Path(wheel_timer.__file__)
_OBJECT_TIMER = (
    _TIMER.with_name("object_timer.py"),
    _TIMER,
    _TIMER.parents[1] / "artifacts/inputs/object_file.py",
)


@dataclass(frozen=True)
class Files:
    """A model and its inputs, as they lie on the device."""

    model: Bundle
    model_name: str  # of its main file
    signature: Function
    values: tuple[Value, ...]
    provenance: Provenance
    has_random_shapes: bool = False  # of its outputs, from one call to the next
    is_converted: bool = False  # from another format, whose runtime is then the reference

    @property
    def has_objects(self) -> bool:
        """Strings, sequences or maps."""
        return not all(
            slot.is_numeric for slot in (*self.signature.inputs, *self.signature.outputs)
        )

    @property
    def model_path(self) -> str:
        return self.model.path(self.model_name)

    @property
    def inputs(self) -> Bundle:
        digests = [value.digest for value in self.values]
        return Bundle({f"{position}.bin": digest for position, digest in enumerate(digests)})

    @property
    def input_paths(self) -> list[str]:
        inputs = self.inputs
        return [inputs.path(name) for name in inputs.files]


async def gather_files(order: Order, converted_to: str | None = None) -> Files:
    """`converted_to` is the runtime's own format, for a model that can be converted to that."""
    model = order.case.model
    feed = await early_feed(order.workshop, model)
    if not feed or not feed.signature:
        raise CaseError(Cause.IMPORT, f"it has no function '{model.function}'")
    source = await fitted_source(order.workshop, model, feed)
    model_format = format_of(model)
    name = model_format.main_name(model)
    route = None
    if converted_to and converted_to in model_format.converts_to:
        route = converted_to
        source = await model_format.converted(order.workshop, model, source, route)
        name = f"model.{route}"
    bundle = await order.workshop.cache.bundle({name: source.path, **source.files})
    provenance = await provenance_of(order.workshop, model, feed, NO_COMPILER, route=route)
    model_bytes = sum(
        order.workshop.cache.blob(each).stat().st_size for each in bundle.files.values()
    )
    provenance = replace(provenance, counts={MODULE_BYTES: model_bytes})
    random = await random_outputs(order.workshop, model, feed)
    random_dims = (dim for at in random for dim in feed.signature.outputs[at].shape or ())
    has_random_shapes = any(isinstance(dim, str) for dim in random_dims)
    return Files(
        bundle, name, feed.signature, feed.values, provenance, has_random_shapes, bool(route)
    )


def recipe_for(
    order: Order, harness: str, tool: Tool, files: Files, arguments: Sequence[str]
) -> Recipe:
    bundles = {**tool.bundles, "model": files.model}
    if files.values:
        bundles["inputs"] = files.inputs
    return Recipe(
        harness=harness,
        tool=tool.argv,
        args=tuple(arguments),
        bundles=bundles,
        cpus=order.case.cpus,
        flavour=tool.flavour,
    )


# The maker's own program


def native_program(device: Device, name: str, chosen: str | None = None) -> Path | None:
    """`chosen` is the path that the devices file gives. Otherwise it may lie in `tools`."""
    if chosen:
        return Path(chosen)
    if device.tools and Path(device.tools, name).is_file():
        return Path(device.tools, name)
    return None


def unchecked(order: Order, recipe: Recipe, program: Path, tool: Tool, files: Files) -> Prepared:
    provenance = run_by(files.provenance, tool_version(tool, ""))
    if not order.verify:
        return Prepared(recipe, None, provenance=provenance)
    return Prepared(recipe, f"{program.name} does not give them back", provenance=provenance)


def seconds_of_timing(settings: Settings) -> float:
    return settings.min_time * repetitions(settings)


def printed_by(done: Completed) -> str:
    """Both streams, since these programs change which they use from build to build."""
    if done.status:
        raise plain_failure(done)
    return f"{done.text}\n{done.stderr.decode(errors='replace')}"


def plausible_timing(nanoseconds: float | None, done: Completed) -> Timing:
    if not nanoseconds or nanoseconds > 1e18:
        raise CaseError(Cause.TOOL_FAILED, f"reported no timing, or one of zero. It {done.problem}")
    return Timing(nanoseconds)


# The wheel, timed by wheel_timer.py


def _wheel_flags(settings: Settings) -> list[str]:
    return [f"--repetitions={repetitions(settings)}", f"--min-time={settings.min_time:f}"]


def _wheel_outputs(arguments: Sequence[str], files: Sequence[str]) -> list[str]:
    return [*arguments, *(f"--output={file}" for file in files)]


def _wheel_drill(recipe: Recipe, drill: Drill) -> list[str]:
    python, flag, *rest = recipe.tool
    code = _TIMER.with_name("wheel_driller.py").read_text(encoding="utf-8")
    own = [recipe.bundles["tool"].path(""), drill.stretches, drill.calls, drill.warm_up]
    return [python, flag, "-c", code, *map(str, own), *rest, *recipe.args]


WHEEL_NAME = "wheel"
WHEEL = Harness(
    "the runtime's wheel",
    _wheel_flags,
    google_benchmark.read_timing,
    _wheel_outputs,
    google_benchmark.failure,
    Driller(
        _wheel_drill,
        google_benchmark.read_calls,
        google_benchmark.CUES,
        ("Its load time includes starting Python and importing the wheel, both from the cache",),
    ),
)


async def _wheel_tool(order: Order, package: str, advice: str, scripts: Sequence[Path]) -> Tool:
    """The first of the scripts is the one to run."""
    profile = order.profile
    version = package_version(package)
    script = await order.workshop.cache.bundle({path.name: path for path in scripts})
    arguments = ("-I", script.path(scripts[0].name), f"--version={version}")
    if order.device.transport == "local":
        if not version:
            raise Unsupported(f"{package} has no wheel for this machine. {advice}")
        return Tool((sys.executable, *arguments), {"tool": script}, "python")
    if not platform_of(profile).takes_python_wheels or not profile.python:
        raise Unsupported(f"it has no Python to run {package} with. {advice}")
    if platform_of(profile).wheels_need_glibc(profile):
        raise Unsupported(f"{package}'s wheel cannot run on its {profile.libc}. {advice}")
    site = await site_bundle(order.workshop, package, profile.cpu.arch, profile.python)
    archives = [f"--site={site.path(name)}" for name in site.files]
    return Tool(("python3", *arguments, *archives), {"tool": script, "site": site}, "python")


async def _wheel_check(order: Order, tool: Tool, files: Files, delegate: str | None) -> Check | str:
    outputs = files.signature.outputs
    is_quantized = any("i8" in slot.dtype for slot in outputs)
    if is_quantized and order.profile.cpu.arch != controller.arch():
        return f"{order.case.runtime}'s quantized kernels round differently on each architecture"
    if files.is_converted:
        delegate = None
    return await check_for(order.workshop, order.case, tool, outputs, delegate=delegate)


async def prepare_wheel(
    order: Order,
    package: str,
    advice: str,
    *,
    delegate: str | None = None,
    takes_objects: bool = False,
    converted_to: str | None = None,
) -> Prepared:
    """`advice` says how to supply the native program. `delegate` is as for `find_reference`."""
    case = order.case
    tool = await _wheel_tool(order, package, advice, [_TIMER])
    files = await gather_files(order, converted_to)
    if files.has_objects and not takes_objects:
        raise Unsupported(f"{case.runtime} is only timed on tensors of numbers")
    if takes_objects and (files.has_objects or files.has_random_shapes):
        tool = await _wheel_tool(order, package, advice, _OBJECT_TIMER)
    arguments = [
        f"--runtime={case.runtime}",
        f"--delegate={case.driver}",
        f"--threads={case.threads}",
        f"--model={files.model_path}",
    ]
    for value, path in zip(files.values, files.input_paths, strict=True):
        arguments.append(f"--input={value.spec(path)}")
    recipe = recipe_for(order, WHEEL_NAME, tool, files, arguments)
    check = None
    if order.verify:
        check = await _wheel_check(order, tool, files, delegate)
    return Prepared(recipe, check, provenance=run_by(files.provenance, tool_version(tool, package)))
