"""The old result file: reading it into the history, and writing it for the old readers."""

import json
import re
import statistics
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Interval, Result
from ireebench_async.legacy.config import RUNNERS, VMVX_RUNNERS
from ireebench_async.record.history import RunRecord
from ireebench_async.runtime.google_benchmark import NANOSECONDS, is_repetition
from ireebench_async.support.files import read_text

Info = dict[str, Any]
_LONGEST_NS = 1e18
_MAX_BYTES = 1 << 30


def read_old_results(path: Path) -> RunRecord:
    text = read_text(path, _MAX_BYTES)
    try:
        document = json.loads(text)
        commit = document.get("commit") and str(document["commit"])
        results = [_read_benchmark(benchmark, commit) for benchmark in document["benchmarks"]]
    except KeyError as key:
        raise _not_a_result_file(path, f"it lacks the key {key}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise _not_a_result_file(path, str(error)) from None
    return RunRecord(
        name=digest_of(text),
        time=_time_of(document, path),
        command="import",
        label=commit,
        source=str(path.absolute()),
        results=results,
        confirmed={},
    )


def _not_a_result_file(path: Path, problem: str) -> UsageError:
    return UsageError(
        f"{path}: neither a run's folder nor one of IREE's old result files: {problem}."
    )


def _time_of(document: Info, path: Path) -> float:
    """When its first benchmark ran, or failing that, when the file was written."""
    try:
        date = document["benchmarks"][0]["metrics"]["raw_data"]["context"]["date"]
        return datetime.fromisoformat(date).timestamp()
    except (LookupError, TypeError, ValueError):
        return path.stat().st_mtime


def _driver_of(runner: object) -> str:
    for driver, name in (*RUNNERS.items(), *VMVX_RUNNERS.items()):
        if name == runner:
            return driver
    return "local-task"


def _read_benchmark(benchmark: Info, commit: str | None) -> Result:
    info = benchmark["info"]
    real_time = benchmark["metrics"]["real_time"]
    median = float(real_time["median"]) * NANOSECONDS[real_time.get("unit", "ns")]
    latency = None
    if 0 < median < _LONGEST_NS:
        latency = Interval(median, median, median)
    return Result(
        device=str(info["device_info"]["model"]),
        case=str(info["name"]),
        model=str(info.get("model_name", "")),
        runtime="iree",
        variant="default",
        driver=_driver_of(info.get("runner")),
        status="ok" if latency else "failed",
        latency_ns=latency,
        conditions={"flavour": "old scripts"},
        commit=commit,
    )


def _hyphenated(name: str) -> str:
    return re.sub(r"\W+", "-", name.replace("(TM)", "").strip())


def device_info(profile: Profile, gpu: str | None) -> Info:
    android = profile.platform == "android"
    name = gpu or next((each.name for each in profile.gpus if not each.software), "Unknown")
    return {
        "platform_type": "Android" if android else "Linux",
        "model": _hyphenated(profile.model),
        "cpu_abi": profile.properties.get("ro.product.cpu.abi", profile.cpu.arch),
        "cpu_uarch": "",
        "cpu_features": list(profile.cpu.features),
        "gpu_name": _hyphenated(name),
    }


def _samples(result: Result, clock: str) -> list[float]:
    """One for each launch. A single launch gives its repetitions, as in the old scripts."""
    counted = [launch for launch in result.launches if not launch.throttled]
    # The raw rows are the last launch's.
    if len(counted) == 1 and result.raw and not result.launches[-1].throttled:
        rows = list(filter(is_repetition, result.raw["benchmarks"]))
        return [(row.get(clock) or 0) * NANOSECONDS[row["time_unit"]] for row in rows]
    if clock == "cpu_time":
        return [launch.cpu_time_ns or 0 for launch in counted]
    return [launch.latency_ns for launch in counted]


def _statistics(samples: list[float]) -> Info:
    deviation = statistics.stdev(samples) if len(samples) > 1 else 0
    return {
        "mean": round(statistics.fmean(samples)),
        "median": round(statistics.median(samples)),
        "stddev": round(deviation),
        "unit": "ns",
    }


def _memory(result: Result, heap: str) -> Info:
    zeros = {"peak": 0, "allocated": 0, "freed": 0, "live": 0}
    return {**zeros, **result.allocator.get(heap, {}), "unit": "bytes"}


def _metrics(result: Result) -> Info:
    return {
        "real_time": _statistics(_samples(result, "real_time")),
        "cpu_time": _statistics(_samples(result, "cpu_time")),
        "host_memory": _memory(result, "host"),
        "device_memory": _memory(result, "device"),
        "raw_data": result.raw or {"context": {}, "benchmarks": []},
    }


def _made_up_info(result: Result, model_format: str | None) -> Info:
    """For a case that did not come from an old config."""
    slot, _ = result.identity
    source_type = "EXPORTED_TFLITE" if model_format == "tflite" else "EXPORTED_LINALG_MLIR"
    return {
        "name": f"{result.case} @ {slot}",
        "model_name": result.model,
        "model_tags": [],
        "model_source": f"ModelSourceType.{source_type}",
        "bench_mode": [f"{result.threads}-thread", f"{result.cores}-cores"],
        "compile_tags": [result.variant],
        "runner": RUNNERS[result.driver],
        "run_config_id": digest_of(result.identity),
    }


def old_results(
    results: Iterable[Result],
    profiles: Mapping[str, Profile],
    commit: str,
    known: Mapping[str, Info],
    formats: Mapping[str, str],
) -> tuple[Info, int]:
    """The document, and how many timings it cannot hold: the old readers know four IREE drivers.

    `known` has the `info` of each case that came from an old config, and `formats` has each
    model's kind of file.
    """
    benchmarks = []
    left_out = 0
    for result in results:
        if not result.latency_ns:
            continue
        has_runner = result.runtime == "iree" and result.driver in RUNNERS
        if not has_runner or result.device not in profiles:
            left_out += 1
            continue
        info = known.get(result.case) or _made_up_info(result, formats.get(result.model))
        device = device_info(profiles[result.device], result.gpu) | info.get("device_info", {})
        benchmarks.append({"info": {**info, "device_info": device}, "metrics": _metrics(result)})
    benchmarks.sort(key=lambda benchmark: benchmark["info"]["name"])
    return {"commit": commit, "benchmarks": benchmarks}, left_out
