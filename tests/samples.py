"""Small values for unit tests. Keywords replace the fields."""

from ireebench_async.core.case import Case, Model, Recipe
from ireebench_async.core.hardware import Cluster, Cpu, Profile
from ireebench_async.core.result import Interval, Result

PHONE_CPU = Cpu(
    arch="aarch64",
    online=tuple(range(8)),
    clusters=(Cluster((6, 7)), Cluster((4, 5)), Cluster((0, 1, 2, 3))),
    features=("asimd", "asimddp"),
)


def profile(**fields):
    usual = {
        "platform": "android",
        "model": "Phone",
        "os_build": "Android 14",
        "cpu": PHONE_CPU,
        "abis": ("aarch64",),
        "properties": {"programs": ""},
    }
    return Profile(**usual | fields)


def case(key="m", **fields):
    return Case(**{"key": key, "model": Model(name=key, source=f"{key}.mlir")} | fields)


def recipe(**fields):
    return Recipe(**{"harness": "iree", "tool": ("tool",), "args": (), "bundles": {}} | fields)


def result(median=None, **fields):
    usual = {
        "device": "phone",
        "case": "m/iree/default/local-task/big",
        "model": "m",
        "runtime": "iree",
        "variant": "default",
        "driver": "local-task",
        "status": "ok",
        "latency_ns": median and Interval(median, median * 0.99, median * 1.01),
    }
    return Result(**usual | fields)
