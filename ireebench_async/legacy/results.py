"""The old result file: reading it into the history, and writing it for the old readers."""

import json
import re
import statistics
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from ireebench_async.core.case import digest_of
from ireebench_async.core.errors import UsageError
from ireebench_async.core.hardware import Profile
from ireebench_async.core.result import Interval, Result
from ireebench_async.record.history import RunRecord
from ireebench_async.support.files import read_text

Info = dict[str, Any]
_RUNNERS = {
    "local-task": "iree-llvm-cpu",
    "local-sync": "iree-llvm-cpu-sync",
    "vulkan": "iree-vulkan",
    "cuda": "iree-cuda",
}
_NANOSECONDS = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}
_MAX_BYTES = 1 << 30


def read_old_results(path: Path) -> RunRecord:
    text, moment = read_text(path, _MAX_BYTES), path.stat().st_mtime
    try:
        document = json.loads(text)
        commit = document.get("commit") and str(document["commit"])
        results = [
            _read_one(each["info"], each["metrics"], commit) for each in document["benchmarks"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"it lacks the key {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"{path}: neither a run's folder nor one of IREE's old result files: {problem}."
        ) from None
    with suppress(LookupError, TypeError, ValueError):
        moment = datetime.fromisoformat(
            document["benchmarks"][0]["metrics"]["raw_data"]["context"]["date"]
        ).timestamp()
    return RunRecord(digest_of(text), moment, "import", commit, str(path.absolute()), results, {})


def _read_one(info: Info, metrics: Info, commit: str | None) -> Result:
    median = (
        float(metrics["real_time"]["median"]) * _NANOSECONDS[metrics["real_time"].get("unit", "ns")]
    )
    timed = 0 < median < 1e18
    return Result(
        device=str(info["device_info"]["model"]),
        case=str(info["name"]),
        model=str(info.get("model_name", "")),
        runtime="iree",
        variant="default",
        driver=next(
            (driver for driver, runner in _RUNNERS.items() if runner == info.get("runner")),
            "local-task",
        ),
        status="ok" if timed else "failed",
        latency_ns=Interval(median, median, median) if timed else None,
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


def _statistics(result: Result, field: str) -> Info:
    """Over the launches. A single launch has its repetitions, which is what the old scripts reported."""
    counted = [launch for launch in result.launches if not launch.throttled]
    values = [
        (launch.latency_ns if field == "real_time" else launch.cpu_time_ns) or 0
        for launch in counted
    ]
    if len(values) == 1 and result.raw:
        rows = [row for row in result.raw["benchmarks"] if row.get("run_type") == "iteration"]
        values = [(row.get(field) or 0) * _NANOSECONDS[row["time_unit"]] for row in rows]
    spread = statistics.stdev(values) if len(values) > 1 else 0
    return {
        "mean": round(statistics.fmean(values)),
        "median": round(statistics.median(values)),
        "stddev": round(spread),
        "unit": "ns",
    }


def _metrics(result: Result) -> Info:
    memory = {
        f"{heap}_memory": {
            **dict.fromkeys(("peak", "allocated", "freed", "live"), 0),
            **result.allocator.get(heap, {}),
            "unit": "bytes",
        }
        for heap in ("host", "device")
    }
    times = {field: _statistics(result, field) for field in ("real_time", "cpu_time")}
    return {**times, **memory, "raw_data": result.raw or {"context": {}, "benchmarks": []}}


def old_results(
    results: Iterable[Result],
    profiles: Mapping[str, Profile],
    commit: str,
    known: Mapping[str, Info],
    formats: Mapping[str, str],
) -> tuple[Info, int]:
    """The document, and how many timings it cannot hold: the old readers know only four of IREE's drivers.

    `known` has the `info` of cases that came from an old config, and `formats` each model's kind of file.
    """
    timed = [result for result in results if result.status == "ok"]
    benchmarks = []
    for result in timed:
        if (
            result.runtime != "iree"
            or result.driver not in _RUNNERS
            or result.device not in profiles
        ):
            continue
        info = known.get(result.case) or {
            "name": f"{result.case} @ {result.identity[0]}",
            "model_name": result.model,
            "model_tags": [],
            "model_source": f"ModelSourceType.EXPORTED_{'TFLITE' if formats.get(result.model) == 'tflite' else 'LINALG_MLIR'}",
            "bench_mode": [f"{result.threads}-thread", f"{result.cores}-cores"],
            "compile_tags": [result.variant],
            "runner": _RUNNERS[result.driver],
            "run_config_id": digest_of(result.identity),
        }
        device = device_info(profiles[result.device], result.gpu) | info.get("device_info", {})
        benchmarks.append({"info": {**info, "device_info": device}, "metrics": _metrics(result)})
    return {
        "commit": commit,
        "benchmarks": sorted(benchmarks, key=lambda each: each["info"]["name"]),
    }, len(timed) - len(benchmarks)
