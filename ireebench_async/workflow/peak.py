"""Measuring each CPU's and GPU's memory bandwidth and compute, with small IREE programs or the user's probe."""

import statistics
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ireebench_async.artifacts.cache import Cache
from ireebench_async.artifacts.tools import user_tool
from ireebench_async.core.case import Case, Group, Model, digest_of
from ireebench_async.core.cause import Cause
from ireebench_async.core.device import Device
from ireebench_async.core.errors import CaseError
from ireebench_async.core.hardware import Gpu, Profile
from ireebench_async.core.result import Result
from ireebench_async.core.settings import Settings
from ireebench_async.core.text import excerpt
from ireebench_async.device.launch import launch
from ireebench_async.hardware.gpu_listings import json_in
from ireebench_async.suite.plan import plan
from ireebench_async.suite.suite import Entry, Matrix, Suite
from ireebench_async.support.files import write_atomically
from ireebench_async.support.process import Completed
from ireebench_async.sweep.ceiling import Peak, hardware_key
from ireebench_async.sweep.context import Planner
from ireebench_async.workflow.care import Visit

RUNS = 20
# Results go into the caller's buffer. A fresh one for each call costs page faults, and a quarter of the bandwidth shows.
_ADD = """func.func @main(%a: tensor<{0}>, %b: tensor<{0}>, %out: !hal.buffer {{iree.abi.output = 0 : index}}) -> tensor<{0}> {{
  %sum = arith.addf %a, %b : tensor<{0}>
  return %sum : tensor<{0}>
}}
"""
_MATMUL = """func.func @main(%a: tensor<{0}>, %b: tensor<{0}>, %out: !hal.buffer {{iree.abi.output = 0 : index}})
    -> tensor<{0}> {{
  %zero = arith.constant dense<0.0> : tensor<{0}>
  %product = linalg.matmul ins(%a, %b : tensor<{0}>, tensor<{0}>) outs(%zero : tensor<{0}>) -> tensor<{0}>
  return %product : tensor<{0}>
}}
"""


def peak_settings(settings: Settings) -> Settings:
    return replace(settings, launches=1, repetitions=RUNS, verify=False, keep_raw=True)


def _models(cache: Cache, gpu: Gpu | None, profile: Profile) -> dict[str, Model]:
    discrete = gpu is not None and (gpu.memory_bytes or 0) >= 4 << 30
    small = (gpu and gpu.software) or (not discrete and (profile.memory_bytes or 0) < 3 << 30)
    count = (512 if discrete else 32 if small else 128) << 18
    side = 4096 if discrete else 256 if gpu and gpu.software else 1024

    def model(name: str, text: str, shape: str, **fields: float) -> Model:
        if not (path := cache.root / "programs" / f"{digest_of(text, shape)}.mlir").exists():
            write_atomically(path, text.format(shape))
        inputs = (f"{shape}=0.01", f"{shape}=0.01", f"&{shape}")
        return Model(
            name=name,
            source=str(path),
            inputs=inputs,
            run_flags=() if gpu else ("--device_allocator=caching",),
            compile_flags=() if gpu else ("--iree-opt-data-tiling",),
            flops=fields.get("flops"),
            bytes_moved=fields.get("bytes_moved"),
        )

    matmuls = {
        f"fp{bits}": model(f"fp{bits}", _MATMUL, f"{side}x{side}xf{bits}", flops=2.0 * side**3)
        for bits in (32, 16)
    }
    return {
        "bandwidth": model("bandwidth", _ADD, f"{count}xf32", bytes_moved=12.0 * count),
        **matmuls,
    }


class PeakSurvey:
    """Plans the kernels for what is not cached, then turns their results into peaks."""

    def __init__(self, cache: Cache, drivers: tuple[str, ...], *, refresh: bool) -> None:
        self._cache, self._refresh = cache, refresh
        self._matrix = msgspec.convert({"drivers": drivers or ("auto",), "cores": ("all",)}, Matrix)
        self._known: list[Peak] = []
        self._planned: list[tuple[Peak, object, dict[str, Case]]] = []
        self.planner = Planner(self._plan, uses_gpus=True, names_gpus=bool(drivers))

    def _plan(self, device: Device, profile: Profile | None) -> list[Group]:
        if not profile:
            return []

        def cases(model: Model) -> list[Case]:
            return [
                case
                for group in plan(Suite(entries=(Entry(model, self._matrix),)), {}, device, profile)
                for case in group.cases
            ]

        groups = []
        for lane in cases(Model(name="lane", source="lane.mlir")):
            gpu = profile.gpus[lane.gpu] if lane.gpu is not None and not lane.skip else None
            blank = Peak(
                device=device.name,
                backend="cpu" if lane.gpu is None else lane.driver,
                gpu=gpu.name if gpu else None,
                error=lane.skip,
            )
            key = hardware_key(profile, gpu, lane.driver)
            if lane.skip:
                self._known.append(blank)
            elif not self._refresh and (known := self._cache.recall("peaks", key, Peak)):
                self._known.append(replace(known, device=device.name, cached=True))
            else:
                own = {
                    name: next(
                        case
                        for case in cases(model)
                        if (case.lane, case.driver) == (lane.lane, lane.driver)
                    )
                    for name, model in _models(self._cache, gpu, profile).items()
                }
                self._planned.append((blank, key, own))
                groups += [Group((case,)) for case in own.values()]
        return groups

    def peaks(self, results: list[Result]) -> list[Peak]:
        by_case, found = {(each.device, each.case): each for each in results}, list(self._known)
        for blank, key, cases in self._planned:
            got = {name: by_case[blank.device, case.key] for name, case in cases.items()}
            tflops = {
                name: round((cases[name].model.flops or 0) / each.latency_ns.median / 1e3, 4)
                if each.latency_ns
                else None
                for name, each in got.items()
            }
            # Half precision is optional: many devices lack it.
            error = got["bandwidth"].error or got["fp32"].error
            peak = replace(
                blank,
                compute_tflops_fp32=tflops["fp32"],
                compute_tflops_fp16=tflops["fp16"],
                error=error,
            )
            if got["bandwidth"].raw:
                moved = cases["bandwidth"].model.bytes_moved or 0
                rows = [
                    row
                    for row in got["bandwidth"].raw["benchmarks"]
                    if row["run_type"] == "iteration"
                ]
                deciles = statistics.quantiles(
                    [moved / row["real_time"] for row in rows], n=10, method="inclusive"
                )
                p50, p90 = deciles[4], deciles[8]
                seconds = sum(launch.seconds for each in got.values() for launch in each.launches)
                peak = replace(
                    peak,
                    buffer_mb=moved / 3 / 2**20,
                    runs=len(rows),
                    p50_gbps=round(p50, 2),
                    p90_gbps=round(p90, 2),
                    noise_pct=round((p90 - p50) / p90 * 100, 2),
                    runtime_s=round(seconds, 1),
                )
            if not error:
                self._cache.remember("peaks", key, peak)
            found.append(peak)
        return sorted(found, key=lambda peak: (peak.device, peak.backend != "cpu"))


def read_probe(done: Completed, device: str, backend: str, source: str) -> list[Peak]:
    """A list has an entry for each GPU, and an empty one means that there is none. Raises `CaseError` otherwise."""
    document = json_in(done.text)
    if isinstance(document, dict) and "error" in document:
        raise CaseError(Cause.TOOL_FAILED, f"the probe reported: {document['error']}")
    if done.status:
        raise CaseError(Cause.TOOL_FAILED, f"the probe {done.problem}")
    try:
        required = (
            [(each["device"], each["p50_gbps"], each["p90_gbps"]) for each in document]
            if isinstance(document, list)
            else None
        )
        if required is None or not all(0 < p50 < 1e9 and 0 < p90 < 1e9 for _, p50, p90 in required):
            raise TypeError
        named = [
            each | {"device": device, "backend": backend, "gpu": each["device"], "source": source}
            for each in document
        ]
        return msgspec.convert(named, list[Peak])
    except (TypeError, KeyError, msgspec.ValidationError):
        said = excerpt(done.stdout, 200) or "nothing"
        raise CaseError(
            Cause.TOOL_FAILED, f"the probe did not print a JSON list of measurements: {said}"
        ) from None


async def run_probe(visit: Visit, program: Path, settings: Settings, into: list[Peak]) -> None:
    profile, name = visit.profile, visit.device.name
    gpus = [gpu for gpu in profile.gpus if gpu.backend]
    backend = (gpus[0].backend if gpus else None) or "probe"
    try:
        tool = await user_tool(visit.shop, program, profile, alone=True)
        async with (
            visit.measuring("peak", settings) as session,
            session.store.holding(tool.bundles.values()),
        ):
            peaks = read_probe(
                (await launch(session, "", tool.argv, (), {})).done, name, backend, program.name
            )
    except CaseError as error:
        into.append(Peak(device=name, backend=backend, source=program.name, error=str(error)))
        return
    if not peaks:
        visit.report.note("warning", "the probe found no GPU")
    for gpu, peak in zip(gpus, peaks, strict=True) if len(gpus) == len(peaks) else ():
        visit.shop.cache.remember("peaks", hardware_key(profile, gpu, gpu.backend or ""), peak)
    into += peaks
