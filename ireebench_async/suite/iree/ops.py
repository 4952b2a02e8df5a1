"""`torch_ops` and `onnx_ops`: a configuration, crossed with the cases of another repository."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from ireebench_async.artifacts.inputs.specs import file_in
from ireebench_async.core.cause import Cause
from ireebench_async.core.limits import MAX_INPUT_BYTES
from ireebench_async.core.result import LATENCY
from ireebench_async.core.suite_test import Closeness, Family, Formula, Golden, SuiteTest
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
from ireebench_async.support.files import read_text

RUN_FAILURES = (Cause.TOOL_FAILED, Cause.CRASH)
_TORCH_CASE = "run_module_io.json"
_ONNX_CASE = "run_module_io_flags.txt"
_HEADROOM = 1.1
# IREE's CI times these through rocprofv3.
_KERNEL_TIMES = ("--iree-rocm-target=gfx1100", "--iree-rocm-target=gfx1201")
_KERNEL_TIME = "its golden is one kernel's time, which a whole call exceeds"
_DataType = Literal[
    "bool",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]
_Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class _Configuration(Struct):
    config_name: Text
    iree_compile_flags: Texts
    iree_run_module_flags: Texts
    skip_compile_tests: Texts = ()
    skip_run_tests: Texts = ()
    expected_compile_failures: Texts = ()
    expected_run_failures: Texts = ()
    golden_times_ms: dict[str, Amount] = {}
    tolerance_factor: Factor = 1.1


_FOR_A_LONE_CASE = _Configuration(
    "cpu",
    (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ),
    (),
)


class _Formula(Struct):
    shape: tuple[Annotated[int, Meta(ge=0)], ...]
    dtype: _DataType = "float32"
    coeff: _Finite = 1
    offset: _Finite = 0


class _Argument(Struct):
    Formula: _Formula


class _Expected(Struct):
    url: Text | None = None
    value: Text | None = None


class _TorchCase(Struct):
    mode: Literal["compare", "benchmark"] = "compare"
    function_name: Text | None = "main"
    file_name: Text = "test.mlir"
    vmfb_name: Text = "out.vmfb"
    seed: Annotated[int, Meta(ge=0, lt=1 << 32)] = 0
    rtol: Amount = 1e-5
    atol: Amount = 1e-8
    equal_nan: bool = False
    flat_args: tuple[_Argument, ...] = ()
    expected_output: tuple[_Expected, ...] | None = None


class _Case(NamedTuple):
    name: str  # as configurations list it
    test: SuiteTest
    table: Table


def _torch_case(file: File) -> _Case:
    case = file.read(_TorchCase)
    folder = file.path.parent
    formulas = tuple(Formula(**asdict(argument.Formula)) for argument in case.flat_args)
    if any(math.prod(formula.shape) > MAX_INPUT_BYTES for formula in formulas):
        raise file.error("flat_args", f"a shape has more than {MAX_INPUT_BYTES:,} values.")
    expected = [it.url or it.value for it in case.expected_output or ()]
    if case.mode == "compare" and not expected:
        raise file.error("expected_output", "a comparison needs one.")
    test = SuiteTest(
        family="torch_ops",
        file=str(file.path),
        goal="check" if case.mode == "compare" else "time",
        formulas=formulas,
        seed=case.seed,
        closeness=Closeness(case.rtol, case.atol, case.equal_nan),
    )
    table = {
        "source": file.locate("file_name", case.file_name, folder),
        "function": case.function_name,
        "expected_outputs": [file.spec("expected_output", None, it, folder) for it in expected],
    }
    return _Case("/".join(folder.parts[-2:]), test, table)


def _onnx_case(path: Path) -> _Case:
    """Its file holds flags, one to a line."""
    flags = list(filter(None, map(str.strip, read_text(path).splitlines())))
    table: Table = {"source": str(path.with_name("model.mlir"))}
    for key, name in (("inputs", "--input="), ("expected_outputs", "--expected_output=")):
        specs = (file_in(flag.removeprefix(name)) for flag in flags if flag.startswith(name))
        table[key] = [head + (file and str(path.parent / file)) for head, file in specs]
        flags = [flag for flag in flags if not flag.startswith(name)]
    test = SuiteTest(family="onnx_ops", file=str(path), goal="check")
    return _Case("/".join(path.parent.parts[-4:]), test, table | {"run_flags": flags})


def _family(file: File, configuration: _Configuration) -> Family:
    """Their configurations have the same keys."""
    listed = (*configuration.skip_compile_tests, *configuration.expected_compile_failures)
    is_named_so = "onnx_ops" in (file.path.parent.name, file.path.name[: len("onnx_ops")])
    if is_named_so or any(name.startswith("onnx/") for name in listed):
        return "onnx_ops"
    return "torch_ops"


def _cases(file: File, family: Family) -> list[_Case]:
    """The plugins' repository has its configurations in a folder beside the cases."""
    own_folder, name = {"torch_ops": ("generated", _TORCH_CASE), "onnx_ops": ("onnx", _ONNX_CASE)}[
        family
    ]
    near = (folder / own_folder for folder in file.path.parents[:2])
    folder = file.choices.case_directory or next(filter(Path.is_dir, near), None)
    paths = sorted(folder.rglob(name)) if folder else []
    if family == "onnx_ops":
        return list(map(_onnx_case, paths))
    return [_torch_case(file.other(path)) for path in paths]


def _golden(configuration: _Configuration, name: str) -> Golden:
    milliseconds = configuration.golden_times_ms.get(name)
    is_of_a_kernel = any(flag in _KERNEL_TIMES for flag in configuration.iree_compile_flags)
    return Golden(
        metric=LATENCY,
        key=f"golden_times_ms.{name}",
        value=milliseconds and milliseconds * NANOSECONDS_A_MILLISECOND,
        factor=configuration.tolerance_factor,
        statistic="first",
        is_required=configuration is not _FOR_A_LONE_CASE,
        headroom=_HEADROOM,
        doubt=_KERNEL_TIME if is_of_a_kernel else None,
    )


def _expected_failures(configuration: _Configuration, case: _Case) -> Iterator[str]:
    if case.name in configuration.expected_compile_failures:
        yield Cause.COMPILE
    if case.name in configuration.expected_run_failures:
        yield from RUN_FAILURES
        if not case.test.closeness:  # the tool's own comparison fails the run
            yield Cause.WRONG_OUTPUT


class _Crossing:
    def __init__(self, file: File, configuration: _Configuration) -> None:
        self._file = file
        self._configuration = configuration
        self._compile_flags = file.compile_flags(configuration.iree_compile_flags)
        device, self._run_flags = split_off("--device", configuration.iree_run_module_flags)
        self.driver = file.driver("iree_run_module_flags", device, self._compile_flags)

    def stated(self, name: str, case: _Case) -> Stated:
        configuration = self._configuration
        failures = tuple(_expected_failures(configuration, case))
        test = replace(
            case.test,
            file=str(self._file.path),
            compile_flags=self._compile_flags,
            expected_failures=failures,
            must_fail=bool(failures),
        )
        if case.name in configuration.skip_run_tests:
            table = {"source": case.table["source"]}
            return Stated(name, replace(test, goal="compile", formulas=()), self.driver, table)
        if test.goal == "time":
            test = replace(test, goldens=(_golden(configuration, case.name),))
        run_flags = [*self._run_flags, *case.table.get("run_flags", ())]
        return Stated(name, test, self.driver, case.table | {"run_flags": run_flags})


class Ops(Reader):
    name = "ops"

    def claims(self, file: File) -> bool:
        return self.is_a_part(file) or bool(file.keys.keys() & _Configuration.__struct_fields__)

    def is_a_part(self, file: File) -> bool:
        return file.path.name == _TORCH_CASE

    def tests(self, file: File) -> Iterable[Stated]:
        if self.is_a_part(file):
            case = _torch_case(file)
            return [_Crossing(file, _FOR_A_LONE_CASE).stated(f"{case.name}/{file.path.stem}", case)]
        configuration = file.read(_Configuration)
        crossing = _Crossing(file, configuration)
        family = _family(file, configuration)
        cases = _cases(file, family)
        if not cases:
            why = f"its cases are in iree-test-suites, under {family}. Give --case-directory"
            test = SuiteTest(family=family, file=str(file.path), goal="check", skip=why)
            return [Stated(file.path.stem, test, crossing.driver)]
        kept = (case for case in cases if case.name not in configuration.skip_compile_tests)
        return [crossing.stated(f"{file.path.stem}/{case.name}", case) for case in kept]


READER: Reader = Ops()
