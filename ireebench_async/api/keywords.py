"""The keywords of the API's functions. Each is a flag of the command, and is checked as that is."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

from ireebench_async.api.values import Event

Path = str | os.PathLike[str]
Time = float | str  # seconds, or as in "5m"
Texts = str | Sequence[str]
Margin = float | Mapping[str, float]  # in percent. A mapping is by metric


class Watching(TypedDict, total=False):
    on_event: Callable[[Event], object]  # must not block, since it is called on the sweep's loop
    history: Path | None


class _Measuring(Watching, total=False):
    # Devices
    all_devices: bool
    tags: Texts
    # Cases
    only: Texts
    names: Texts
    mirrors: Path | Sequence[Path]
    function: str
    inputs: Texts
    dims: Mapping[str, int | Sequence[int]]
    variants: Texts
    iree_build: Path
    compile_flags: Texts
    static: bool
    export: Literal["onnx", "turbine"]
    torch_python: Path
    compile_timeout: Time
    drivers: Texts
    runtimes: Texts
    litert_delegates: Texts
    cores: Texts
    threads: int | Sequence[int]
    expected_outputs: Texts
    parameters: Texts
    run_flags: Texts
    # Language models
    prompt: int | Sequence[int]
    generate: int | Sequence[int]
    depth: int | Sequence[int]
    weights: Texts
    gguf: Path
    page_tokens: int
    # Measuring
    repetitions: int
    min_time: Time
    precision: float  # in percent
    case_budget: Time
    cooldown: Time
    settle_timeout: Time
    timeout: Time
    metrics: Texts
    sustain: Time
    pin_cpu_freq: bool
    pin_gpu_freq: bool
    clock: Literal["top", "sustainable"]
    # Tracing
    trace: bool
    trace_only: Texts
    trace_timeout: Time
    capture_tool: Path
    capture_tarball: Path
    dispatches: bool
    timeline: bool
    logcat: bool
    # Sharing and surviving
    reconnect: Time
    lease_wait: Time
    skip_busy: bool
    use_reservation: bool
    budget: Time
    shard: str


class _IreeSuites(TypedDict, total=False):
    markers: str
    module_directory: Path
    external_file_directory: Path
    case_directory: Path
    backend: str
    sku: str
    chip: str
    golden: bool


class RunOptions(_Measuring, _IreeSuites, total=False):
    """Beside those that `run` names itself."""

    resume: Path
    rerun_failed: Path


class _Sweeping(_Measuring, total=False):
    devices: Texts
    devices_file: Path | None
    out: Path | None
    launches: int | None
    verify: bool
    commit: str | None


class AbOptions(_Sweeping, _IreeSuites, total=False):
    margin: Margin
    resume: Path
    fail_inconclusive: bool
    markdown: Path
    a_variant: str
    b_variant: str
    a_runtime: str
    b_runtime: str
    a_build: Path
    b_build: Path
    a_flags: Texts
    b_flags: Texts
    a_run_flags: Texts
    b_run_flags: Texts
    a_tools: Path | Mapping[str, Path]  # a mapping is by patterns of devices
    b_tools: Path | Mapping[str, Path]


class BisectOptions(_Sweeping, _IreeSuites, total=False):
    margin: Margin
    resume: Path
    git: str
    repo: Path
    build: str


class NightlyOptions(_Sweeping, _IreeSuites, total=False):
    margin: Margin
    resume: Path
    no_trace: bool
    keep_days: int
    webhook: str
    webhook_format: str


class TuneOptions(_Sweeping, total=False):
    save: Path
    spaces: Path | Sequence[Path]
    allow_precision: bool
    resume: Path


class ReplayOptions(Watching, total=False):
    devices: Texts
    devices_file: Path
    out: Path | None
    launches: int
    trace: bool
    dispatches: bool
    timeline: bool


class CompareOptions(Watching, total=False):
    only: Texts
    devices: Texts
    metrics: Texts
    margin: Margin
    markdown: Path
    html: Path
    confirm: bool
    dispatches: bool
    devices_file: Path
    out: Path
    case_budget: Time
    cooldown: Time
    lease_wait: Time
