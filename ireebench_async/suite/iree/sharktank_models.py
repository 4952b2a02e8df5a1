"""`sharktank_models`: quality tests, and benchmarks of the modules that those compile."""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ireebench_async.artifacts.compiler import SPLAT_PARAMETERS
from ireebench_async.core.provenance import DISPATCH_COUNT, MODULE_BYTES
from ireebench_async.core.result import LATENCY
from ireebench_async.core.suite_test import Goal, Golden, SuiteTest
from ireebench_async.core.text import listed
from ireebench_async.metrics.goldens import NANOSECONDS_A_MILLISECOND
from ireebench_async.suite.iree.base import Amount, Factor, File, Reader, Stated, Text, Texts
from ireebench_async.support.config import Table

_QUALITY_FOLDER = "quality_tests"
_BENCHMARK_FOLDER = "benchmarks"
_USUAL_SKU = "mi300"
_USUAL_CHIP = "gfx942"


class _Argument(Struct):
    source: Text
    value: Text | None = None


class _Quality(Struct):
    mlir: Text
    compiler_flags: Texts = ()
    real_weights: Text | None = None
    custom_real_weights_group: Text | None = None  # downloads are kept by their address anyway
    inputs: tuple[_Argument, ...] = ()
    outputs: tuple[_Argument, ...] = ()
    device: Text | None = None
    run_function: Text | None = None
    threshold_args: Texts = ()
    pipeline_mlir: Text | None = None
    pipeline_compiler_flags: Texts = ()
    add_pipeline_module: bool = False
    tuner_file: dict[str, Text] = {}
    compile_only: bool = False
    run_test_expecting_to_fail: bool = False
    compile_chip_expecting_to_fail: Texts = ()


class _Benchmark(Struct):
    function_run: Text
    device: Text
    inputs: Texts = ()
    benchmark_flags: Texts = ()
    golden_time_ms: dict[str, Amount] = {}
    golden_time_tolerance_multiplier: dict[str, Factor] = {}
    golden_dispatch: dict[str, Amount] = {}
    golden_size: dict[str, Amount] = {}
    specific_chip_to_ignore: Texts = ()
    modules: Texts = ()
    compilation_required: bool = False
    mlir_file_name: Text | None = None
    compile_flags: Texts = ()
    # The plugin needs the first two to find its files, and never uses the others.
    real_weights_file_name: Text | None = None
    compiled_file_name: Text | None = None
    benchmark_repetitions: object = None
    benchmark_min_warmup_time: object = None


class _Module(NamedTuple):
    source: str
    compile_flags: tuple[str, ...]
    weights: str | None = None


def _backend(file: File) -> str:
    return file.path.stem.rpartition("_")[2]


def _chip(file: File) -> str:
    return file.choices.chip or _USUAL_CHIP


def _sku(file: File) -> str:
    if file.choices.sku:
        return file.choices.sku
    return "cpu" if _backend(file) == "cpu" else _USUAL_SKU


def _flags(file: File, written: Iterable[str]) -> tuple[str, ...]:
    flags = file.compile_flags(written)
    if _backend(file) == "rocm":
        return (*flags, f"--iree-rocm-target={_chip(file)}")
    return flags


def _module(file: File, quality: _Quality) -> _Module:
    folder = file.path.parent
    flags = list(quality.compiler_flags)
    if tuner := quality.tuner_file.get(_sku(file)):
        path = _external(file, "tuner_file", tuner)
        flags.append(f"--iree-codegen-transform-dialect-library={path}")
    source = file.locate("mlir", quality.mlir, folder)
    if not quality.real_weights:
        return _Module(source, (*_flags(file, flags), SPLAT_PARAMETERS))
    weights = file.locate("real_weights", quality.real_weights, folder)
    return _Module(source, _flags(file, flags), f"model={weights}")


def _name(file: File) -> str:
    return "/".join(file.path.with_suffix("").parts[-3:]).lstrip("/")


def _stated(
    file: File, test: SuiteTest, driver: str, modules: list[_Module], table: Table
) -> Stated:
    *parts, own = modules
    table = table | {
        "source": own.source,
        "modules": [{"source": part.source, "compile_flags": part.compile_flags} for part in parts],
        "parameters": [module.weights for module in modules if module.weights],
    }
    return Stated(_name(file), replace(test, compile_flags=own.compile_flags), driver, table)


def _plain_test(file: File, goal: Goal) -> SuiteTest:
    return SuiteTest(family="sharktank_models", file=str(file.path), goal=goal)


def _why_not_compiled(file: File, quality: _Quality) -> str | None:
    if _chip(file) in quality.compile_chip_expecting_to_fail:
        return f"it is not expected to compile for {_chip(file)}, and is not tried"
    return None


def _quality(file: File) -> Stated:
    quality = file.read(_Quality)
    folder = file.path.parent
    modules = [_module(file, quality)]
    driver = file.driver("device", quality.device, modules[0].compile_flags)
    is_run = not (quality.compile_only or quality.run_test_expecting_to_fail)
    test = _plain_test(file, "check" if is_run else "compile")
    if why := _why_not_compiled(file, quality):
        return Stated(_name(file), replace(test, skip=why), driver)
    if quality.pipeline_mlir and (quality.add_pipeline_module or not is_run):
        pipeline = file.locate("pipeline_mlir", quality.pipeline_mlir, folder)
        modules.append(_Module(pipeline, _flags(file, quality.pipeline_compiler_flags)))
    elif quality.add_pipeline_module:
        raise file.error("add_pipeline_module", "add the key `pipeline_mlir`.")
    if not is_run:
        return _stated(file, test, driver, [each._replace(weights=None) for each in modules], {})
    table = {
        "function": quality.run_function,
        "inputs": [file.spec("inputs", it.value, it.source, folder) for it in quality.inputs],
        "expected_outputs": [
            file.spec("outputs", it.value, it.source, folder) for it in quality.outputs
        ],
        "run_flags": quality.threshold_args,
    }
    return _stated(file, test, driver, modules, table)


def _goldens(file: File, benchmark: _Benchmark) -> Iterator[Golden]:
    """To the plugin, 0 is no golden."""
    sku = _sku(file)
    milliseconds = benchmark.golden_time_ms.get(sku) or None
    factors = benchmark.golden_time_tolerance_multiplier
    if milliseconds and sku not in factors:
        raise file.error("golden_time_tolerance_multiplier", f"add one for {sku}.")
    if benchmark.golden_time_ms and not milliseconds:
        others = listed(list(benchmark.golden_time_ms), "or")
        file.warn(f"it has no golden time for {sku}. For one, give --sku {others}")
    yield Golden(
        metric=LATENCY,
        key=f"golden_time_ms.{sku}",
        value=milliseconds and milliseconds * NANOSECONDS_A_MILLISECOND,
        factor=factors.get(sku, 1.0),
        statistic="mean",
    )
    if count := benchmark.golden_dispatch.get(sku):
        yield Golden(metric=DISPATCH_COUNT, key=f"golden_dispatch.{sku}", value=count)
    if size := benchmark.golden_size.get(sku):
        yield Golden(metric=MODULE_BYTES, key=f"golden_size.{sku}", value=size)


def _quality_file(file: File, group: str) -> File | None:
    """For MODEL_SUB, where either part may hold underscores."""
    root = file.path.parent.parent.parent / _QUALITY_FOLDER
    for path in sorted(root.glob("*/*.json")):
        if f"{path.parent.name}_{path.stem}" == f"{group}_{_backend(file)}":
            return file.other(path)
    return None


def _external(file: File, key: str, name: str) -> str:
    folder = file.external_files
    if not os.path.isfile(folder / name):
        raise file.error(key, f"there is no {name} in {folder}. Give --external-file-directory.")
    return str(folder / name)


def _benchmark(file: File) -> Stated:
    benchmark = file.read(_Benchmark)
    driver = file.driver("device", benchmark.device, ())
    product = None if _sku(file) == "cpu" else _sku(file)
    test = replace(
        _plain_test(file, "time"), goldens=tuple(_goldens(file, benchmark)), product=product
    )
    if _chip(file) in benchmark.specific_chip_to_ignore:
        return Stated(_name(file), replace(test, skip=f"its file leaves out {_chip(file)}"), driver)
    own_group = f"{file.path.parent.name}_{file.path.stem.rpartition('_')[0]}"
    modules = []
    for group in benchmark.modules or [own_group]:
        its_file = _quality_file(file, group)
        if not its_file:
            missing = f"it times the module of {group}, which has no file in {_QUALITY_FOLDER}"
            return Stated(_name(file), replace(test, skip=missing), driver)
        quality = its_file.read(_Quality)
        if why := _why_not_compiled(its_file, quality):
            return Stated(_name(file), replace(test, skip=why), driver)
        modules.append(_module(its_file, quality))
    if benchmark.modules:
        if not benchmark.mlir_file_name:
            raise file.error("modules", "add the key `mlir_file_name`, for what calls them.")
        pipeline = _external(file, "mlir_file_name", benchmark.mlir_file_name)
        modules.append(_Module(pipeline, _flags(file, benchmark.compile_flags)))
    table = {
        "function": benchmark.function_run,
        "inputs": benchmark.inputs,
        "run_flags": benchmark.benchmark_flags,
    }
    return _stated(file, test, driver, modules, table)


def _is_benchmark(file: File) -> bool:
    is_among_them = file.path.parent.parent.name == _BENCHMARK_FOLDER
    return "function_run" in file.keys or (is_among_them and "device" in file.keys)


class SharktankModels(Reader):
    name = "sharktank_models"

    def claims(self, file: File) -> bool:
        if "type" in file.keys:
            return False
        # With only these two, it could be a module of `torch_models`.
        own_keys = set(_Quality.__struct_fields__) - {"mlir", "compiler_flags", "inputs", "outputs"}
        is_quality = file.path.parent.parent.name == _QUALITY_FOLDER or own_keys & file.keys.keys()
        return _is_benchmark(file) or bool(is_quality)

    def tests(self, file: File) -> Iterable[Stated]:
        if (file.choices.backend or "") not in file.path.name:
            return []
        if _is_benchmark(file):
            return [_benchmark(file)]
        return [_quality(file)]


READER: Reader = SharktankModels()
