"""`onnx_models`: flags, and a list of the ONNX zoo's models, each with its expected outcome."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from msgspec import Struct

from ireebench_async.core.cause import Cause
from ireebench_async.core.errors import suggest
from ireebench_async.core.suite_test import SuiteTest
from ireebench_async.suite.iree.base import File, Reader, Stated, Text, Texts, split_off
from ireebench_async.suite.iree.ops import RUN_FAILURES

_OUTCOMES = "tests_and_expected_outcomes"
_ZOO = "hf://onnxmodelzoo/legacy_models"
_TEST = re.compile(r"tests/model_zoo/(?P<folder>[\w/]+)_models_test\.py::\w+\[(?P<file>.+\.onnx)\]")
_FAILURES = {
    "pass": (),
    "skip": (),
    "fail-import": (Cause.IMPORT,),
    "fail-compile": (Cause.COMPILE,),
    "fail-run": (*RUN_FAILURES, Cause.WRONG_OUTPUT),
}


class _Configuration(Struct):
    config_name: Text
    iree_compile_flags: Texts
    iree_run_module_flags: Texts
    tests_and_expected_outcomes: dict[Text, Text]


class OnnxModels(Reader):
    name = "onnx_models"

    def claims(self, file: File) -> bool:
        is_named_so = file.path.name.startswith("onnx_models") and "config_name" in file.keys
        return _OUTCOMES in file.keys or is_named_so

    def tests(self, file: File) -> Iterator[Stated]:
        configuration = file.read(_Configuration)
        flags = file.compile_flags(configuration.iree_compile_flags)
        device, run_flags = split_off("--device", configuration.iree_run_module_flags)
        driver = file.driver("iree_run_module_flags", device, flags)
        for name, outcome in configuration.tests_and_expected_outcomes.items():
            key = f"{_OUTCOMES}: {name}"
            if outcome not in _FAILURES:
                raise file.error(key, f"unknown value '{outcome}'. {suggest(outcome, _FAILURES)}")
            if outcome == "skip":
                continue
            model = _TEST.fullmatch(name)
            if not model:
                file.warn(f"{key} is ignored: only models that are named one by one are run")
                continue
            test = SuiteTest(
                family="onnx_models",
                file=str(file.path),
                goal="time",
                compile_flags=flags,
                states_inputs=False,
                expected_failures=_FAILURES[outcome],
            )
            table = {"source": f"{_ZOO}/{model['folder']}/{model['file']}", "run_flags": run_flags}
            yield Stated(
                f"{file.path.stem}/{PurePosixPath(model['file']).stem}", test, driver, table
            )


READER: Reader = OnnxModels()
