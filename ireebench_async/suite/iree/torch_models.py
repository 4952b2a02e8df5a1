"""`torch_models`: a file for each benchmark, quality test and count, and one for each module."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from ireebench_async.core.errors import suggest
from ireebench_async.core.provenance import DISPATCH_COUNT, MODULE_BYTES
from ireebench_async.core.result import LATENCY
from ireebench_async.core.suite_test import Goal, Golden, SuiteTest
from ireebench_async.metrics.goldens import NANOSECONDS_A_MILLISECOND
from ireebench_async.suite.iree.base import (
    Amount,
    Factor,
    File,
    Reader,
    Stated,
    Text,
    Texts,
    split_off,
)
from ireebench_async.support.config import Table

_PRODUCT = re.compile(r"mi\d{3}x?")


class _Module(Struct):
    mlir: Text
    compiler_flags: Texts = ()


class _Weights(Struct):
    type: Literal["url", "random"]
    scope: Annotated[str, Meta(pattern=r"\A[^=/\x00]*\Z")]
    url: Text | None = None
    module: Text | None = None
    seed: Annotated[int, Meta(ge=0)] | None = None


class _Argument(Struct):
    value: Text | None = None
    url: Text | None = None


class _Quality(Struct):
    type: str
    markers: Texts
    modules: Annotated[Texts, Meta(min_length=1)]
    weights: tuple[_Weights, ...] = ()
    inputs: tuple[_Argument, ...] = ()
    expected_outputs: tuple[_Argument, ...] = ()
    outputs: tuple[_Argument, ...] = ()
    run_args: Texts = ()


class _Benchmark(_Quality):
    golden_time_ms: Amount | None = None
    tolerance_factor: Factor = 1.1


class _Compstat(Struct):
    type: str
    markers: Texts
    module: Text
    golden_dispatch_count: Amount | None = None
    golden_binary_size: Amount | None = None


class _Located(NamedTuple):
    source: str
    compile_flags: tuple[str, ...]


def _module_directory(file: File, key: str, name: str) -> Path:
    """The user's, or else the nearest above the test that has the module."""
    chosen = file.choices.module_directory
    for folder in [chosen] if chosen else file.path.parents:
        if os.path.isfile(folder / f"{name.removesuffix('.json')}.json"):
            return folder
    if chosen:
        raise file.error(key, f"there is no {name}.json in {chosen}.")
    raise file.error(key, f"no folder above it has {name}.json. Give --module-directory.")


def _read_module(file: File, root: Path) -> _Located:
    module = file.read(_Module)
    return _Located(
        file.locate("mlir", module.mlir, root), file.compile_flags(module.compiler_flags)
    )


def _module(file: File, key: str, name: str, root: Path) -> _Located:
    path = _module_directory(file, key, name) / f"{name.removesuffix('.json')}.json"
    return _read_module(file.other(path), root)


def _name(file: File, root: Path) -> str:
    """The same whether the file is given, or a folder above it."""
    folder = root if file.path.is_relative_to(root) else file.path.parent.parent
    return str(file.path.relative_to(folder).with_suffix(""))


def _weights_spec(file: File, weights: _Weights, root: Path) -> str:
    scope = weights.scope and f"{weights.scope}="
    if weights.type == "url":
        if not weights.url:
            raise file.error("weights", "add the key `url`.")
        return scope + file.locate("weights", weights.url, root)
    if not weights.module or weights.seed is None:
        raise file.error("weights", "random ones need the keys `module` and `seed`.")
    return f"{scope}random:{weights.seed}:{_module(file, 'weights', weights.module, root).source}"


def _specs(file: File, key: str, arguments: Iterable[_Argument], root: Path) -> list[str]:
    return [file.spec(key, argument.value, argument.url, root) for argument in arguments]


def _output_flags(file: File, outputs: Iterable[_Argument]) -> Iterable[str]:
    for position, output in enumerate(outputs):
        # With a URL, the plugin writes over its own download.
        yield f"--output={f'@output{position}.npy' if output.url else output.value or ''}"


def _running(file: File, run: _Quality, goal: Goal, goldens: tuple[Golden, ...] = ()) -> Stated:
    root = _module_directory(file, "modules", run.modules[0])
    *parts, own = (_module(file, "modules", name, root) for name in run.modules)
    device, flags = split_off("--device", run.run_args)
    function, flags = split_off("--function", flags)
    if goal == "check":
        flags += _output_flags(file, run.outputs)
    table: Table = {
        "source": own.source,
        "modules": [part._asdict() for part in parts],
        "function": function,
        "parameters": [_weights_spec(file, weights, root) for weights in run.weights],
        "inputs": _specs(file, "inputs", run.inputs, root),
        "expected_outputs": _specs(file, "expected_outputs", run.expected_outputs, root),
        "run_flags": flags,
    }
    test = SuiteTest(
        family="torch_models",
        file=str(file.path),
        goal=goal,
        compile_flags=own.compile_flags,
        goldens=goldens,
        product=next(filter(_PRODUCT.fullmatch, run.markers), None),
    )
    driver = file.driver("run_args", device, own.compile_flags)
    return Stated(_name(file, root), test, driver, table, (run.type, *run.markers), root)


def _benchmark(file: File) -> Stated:
    benchmark = file.read(_Benchmark)
    milliseconds = benchmark.golden_time_ms
    golden = Golden(
        metric=LATENCY,
        key="golden_time_ms",
        value=milliseconds and milliseconds * NANOSECONDS_A_MILLISECOND,
        factor=benchmark.tolerance_factor,
        statistic="minimum",
    )
    return _running(file, benchmark, "time", (golden,))


def _quality(file: File) -> Stated:
    return _running(file, file.read(_Quality), "check")


def _counting(file: File, module: _Located, counts: _Compstat, root: Path) -> Stated:
    goldens = (
        Golden(
            metric=DISPATCH_COUNT, key="golden_dispatch_count", value=counts.golden_dispatch_count
        ),
        Golden(metric=MODULE_BYTES, key="golden_binary_size", value=counts.golden_binary_size),
    )
    test = SuiteTest(
        family="torch_models",
        file=str(file.path),
        goal="compile",
        compile_flags=module.compile_flags,
        goldens=goldens,
    )
    driver = file.driver("compiler_flags", None, module.compile_flags)
    markers = (counts.type, *counts.markers)
    return Stated(_name(file, root), test, driver, {"source": module.source}, markers, root)


def _compstat(file: File) -> Stated:
    compstat = file.read(_Compstat)
    root = _module_directory(file, "module", compstat.module)
    return _counting(file, _module(file, "module", compstat.module, root), compstat, root)


def _lone_module(file: File) -> Stated:
    """It is compiled and counted. Such files lie in MODEL/modules/."""
    root = file.choices.module_directory or file.path.parent.parent.parent
    return _counting(file, _read_module(file, root), _Compstat("compstat", (), ""), root)


_BY_TYPE = {"benchmark": _benchmark, "quality": _quality, "compstat": _compstat}


class TorchModels(Reader):
    name = "torch_models"

    def claims(self, file: File) -> bool:
        return "type" in file.keys or self.is_a_part(file)

    def is_a_part(self, file: File) -> bool:
        return "mlir" in file.keys and "type" not in file.keys

    def tests(self, file: File) -> Iterable[Stated]:
        if self.is_a_part(file):
            return [_lone_module(file)]
        kind = str(file.keys["type"])
        if kind not in _BY_TYPE:
            raise file.error("type", f"unknown value '{kind}'. {suggest(kind, _BY_TYPE)}")
        return [_BY_TYPE[kind](file)]


READER: Reader = TorchModels()
