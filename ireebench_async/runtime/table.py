"""Every runtime."""

from ireebench_async.core.case import Case
from ireebench_async.core.errors import Unsupported
from ireebench_async.runtime.base import Harness, Runtime
from ireebench_async.support.tables import load_table

_MODULES = (
    "iree",
    "litert",
    "onnxruntime",
    "torch",
    "llama_cpp",
)
RUNTIMES: dict[str, Runtime] = load_table(__package__, "RUNTIME", _MODULES)
HARNESSES: dict[str, Harness] = {
    name: harness for runtime in RUNTIMES.values() for name, harness in runtime.harnesses.items()
}


def runtime_of(case: Case) -> Runtime:
    if case.runtime not in RUNTIMES:  # only a stored case can name such a one
        raise Unsupported(f"this ireebench has no runtime {case.runtime}. Upgrade it")
    return RUNTIMES[case.runtime]
