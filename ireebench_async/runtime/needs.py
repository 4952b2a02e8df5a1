"""Whether a device has what a model needs, whichever runtime runs it."""

import re

from ireebench_async.artifacts.features import missing_features
from ireebench_async.artifacts.targets import FEATURES_FLAG
from ireebench_async.core.case import Model
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.text import size


def _features_in_flags(model: Model) -> list[str]:
    flags = [flag for flag in model.compile_flags if flag.startswith(FEATURES_FLAG)]
    return re.findall(r"\+([\w.-]+)", " ".join(flags))


def unmet_need(model: Model, profile: Profile, gpu: Gpu | None, file_bytes: int = 0) -> str | None:
    """`file_bytes` is the size of all that a launch loads, once that is known."""
    memory = profile.memory_bytes
    if gpu and gpu.memory_bytes:
        memory = gpu.memory_bytes
    needed = max(file_bytes, (model.memory_mb or 0) * 10**6)
    if memory and needed > memory:
        holder = "GPU" if gpu else "device"
        return f"it needs {size(needed)} of memory, and the {holder} has {size(memory)}"
    if gpu:
        return None
    lacking = missing_features(profile.cpu, model.requires, strict=True)
    lacking += missing_features(profile.cpu, _features_in_flags(model))
    if lacking:
        return f"it needs CPU features that the device lacks: {', '.join(lacking)}"
    return None
