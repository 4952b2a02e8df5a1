"""Every harness, by the name that a stored recipe gives it."""

from ireebench_async.runtime import iree, others
from ireebench_async.runtime.base import Harness

HARNESSES: dict[str, Harness] = {
    "iree": iree.HARNESS,
    "wheel": others.WHEEL,
    "benchmark_model": others.BENCHMARK_MODEL,
    "perf_test": others.PERF_TEST,
}
