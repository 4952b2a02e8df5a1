"""A made-up month in a made-up lab, for `demo --serve`. No number here was ever measured."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from ireebench_async.core.cause import Cause, Failure
from ireebench_async.core.key import CaseKey

NIGHTS = 30
LAST_NIGHT = NIGHTS - 1
PACES = {"board-arm": 3.4, "host-x86": 0.45, "phone-fast": 1.0, "phone-mid": 1.7, "phone-old": 2.9}
_MILLISECONDS = {"deeplab": 38, "minilm": 11, "mobilenet": 4.2, "resnet50": 52, "whisper-tiny": 180}
_MEGABYTES = {"deeplab": 11, "minilm": 90, "mobilenet": 14, "resnet50": 102, "whisper-tiny": 151}
_SETUPS = {("iree", "default"): 1.0, ("iree", "optimized"): 0.56, ("litert", "default"): 0.64}
_IN_LITERT_TOO = ("deeplab", "mobilenet")
_OS_UPDATE = 17  # of phone-mid
CASES = [
    CaseKey(model, runtime, variant, "local-task" if runtime == "iree" else "cpu", "big")
    for model in _MILLISECONDS
    for runtime, variant in _SETUPS
    if runtime == "iree" or model in _IN_LITERT_TOO
]


@dataclass(frozen=True)
class Build:
    milliseconds: float  # on phone-fast
    memory_bytes: float
    module_bytes: float
    compiler: str
    flags: tuple[str, ...] = ()
    model_revision: int = 1
    excess: float = 1.0  # of its time, which one dispatch takes


class _Change(NamedTuple):
    nights: range
    models: tuple[str, ...]
    time: float = 1.0
    memory: float = 1.0
    flag: str | None = None  # it is then for the optimized variant alone


_COMPILERS = {0: "3.12.0", 6: "3.13.0", 11: "3.13.1", 26: "3.14.0"}
_NEW_MODEL = _Change(range(13, NIGHTS), ("deeplab",), time=1.24)
_CHANGES = (
    _Change(range(6, 11), ("minilm", "whisper-tiny"), time=1.13),
    _Change(range(20, NIGHTS), ("resnet50",), time=1.17, flag="--iree-opt-data-tiling=false"),
    _Change(range(26, NIGHTS), ("minilm",), time=1.09),
    _Change(range(26, NIGHTS), ("whisper-tiny",), memory=1.9),
    _Change(
        range(28, NIGHTS), ("mobilenet",), time=1.34, flag="--iree-llvmcpu-enable-ukernels=none"
    ),
)


def commit_of(night: int) -> str:
    return hashlib.sha256(f"night {night}".encode()).hexdigest()[:10]


def build_of(key: CaseKey, night: int) -> Build:
    changes = [
        change
        for change in _CHANGES
        if night in change.nights and key.model in change.models and key.runtime == "iree"
        if not change.flag or key.variant == "optimized"
    ]
    is_new_model = night in _NEW_MODEL.nights and key.model in _NEW_MODEL.models
    if is_new_model:
        changes.append(_NEW_MODEL)
    excess = 1.0
    memory = (40 + 1.6 * _MEGABYTES[key.model]) * 1e6
    for change in changes:
        excess *= change.time
        memory *= change.memory
    compiler = _COMPILERS[max(first for first in _COMPILERS if first <= night)]
    return Build(
        milliseconds=_MILLISECONDS[key.model] * _SETUPS[key.runtime, key.variant] * excess,
        memory_bytes=memory,
        module_bytes=_MEGABYTES[key.model] * 1e6,
        compiler=compiler if key.runtime == "iree" else "none",
        flags=tuple(change.flag for change in changes if change.flag),
        model_revision=2 if is_new_model else 1,
        excess=excess,
    )


def is_updated(device: str, night: int) -> bool:
    return device == "phone-mid" and night >= _OS_UPDATE


def failure_of(device: str, key: CaseKey, night: int) -> Failure | None:
    if device == "phone-old" and night in (9, 22):
        return Failure(Cause.DEVICE, "the device did not come back within 60 s")
    if device == "board-arm" and key.model == "whisper-tiny":
        if night == 15:
            return Failure(Cause.BUDGET, "the night's budget was spent")
        if night >= 28 and key.variant == "optimized":
            return Failure(Cause.CRASH, "the tool was killed by SIGSEGV")
    return None
