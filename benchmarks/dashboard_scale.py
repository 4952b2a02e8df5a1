"""The dashboard's part of scale.py: each page over a history of a million results.

100 nights of 200 cases on 50 devices, with a new compiler each night and 500 alerts. The last night
has its folder, with seven launches of each of its 10,000 results.
"""

import json
import os
import random
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from measure import IREEBENCH
from msgspec.structs import replace

from ireebench_async.core.events import CaseFinished, Launched
from ireebench_async.core.result import LATENCY, Interval, Result
from ireebench_async.record.history import RunRecord, open_history
from ireebench_async.support.files import to_json

NIGHTS = 100
DEVICES = 50
MODELS = 100
VARIANTS = ("default", "optimized")
_CASE = "m7/iree/default/local-task/big"
_TURNS = 5
# What each page asks for. A browser sends them at once, and so does this.
PAGES = {
    "inbox": [
        "inbox?state=open,suspect,acknowledged&limit=40",
        "night",
        "cases?limit=1",
        "inbox?state=fixed&limit=5",
    ],
    "an alert": ["alerts/1", "jobs?alert=1"],
    "list of cases": ["cases"],
    "series, 12 lines": [f"series?case={_CASE}"],
    "a point": [f"points/5000/{NIGHTS}"],
    "compare, 10,000 cases": [f"compare?a=c10&b=c{NIGHTS - 1}", "runs?limit=400"],
    "grid": ["grid"],
    "search": ["alerts?q=m7&limit=20", "cases?q=m7&limit=20", "runs?q=m7&limit=20"],
    "lab": ["lab"],
    "jobs": ["jobs"],
}


def slowed_on(model: int) -> int:
    """Five models get 10% slower, each on a night of its own."""
    return 60 + model // 20 if model % 20 == 0 else NIGHTS


def simulate_night(night: int, sample: Result, rng: random.Random) -> Iterator[Result]:
    assert sample.built_with
    assert sample.recipe
    built_with = replace(sample.built_with, compiler=f"3.14.0.dev{night}")
    for model in range(MODELS):
        for variant in VARIANTS:
            recipe = replace(sample.recipe, env={"BUILD": f"{night} {model} {variant}"})
            case = f"m{model}/iree/{variant}/local-task/big"
            built = replace(sample, case=case, built_with=built_with, recipe=recipe)
            built = replace(built, fingerprint=recipe.fingerprint, launches=sample.launches * 7)
            for device in range(DEVICES):
                latency = rng.gauss(1e6, 2e4) * (1.1 if night >= slowed_on(model) else 1)
                interval = Interval(latency, latency * 0.99, latency * 1.01)
                yield replace(built, device=f"d{device}", latency_ns=interval, metrics={})


def write_folder(folder: Path, name: str, results: list[Result]) -> None:
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps({"id": name}))
    with (folder / "events.jsonl").open("wb") as journal:
        for result in results:
            for launch in result.launches:
                journal.write(to_json(Launched(result.case, launch, device=result.device)))
            journal.write(to_json(CaseFinished(result, device=result.device)))


def write_history(database: Path, sample: Result) -> None:
    rng = random.Random(0)
    folder = database.with_name("last-night")
    with open_history(database) as history:
        for night in range(NIGHTS):
            results = list(simulate_night(night, sample, rng))
            slower = {f"m{model}" for model in range(MODELS) if slowed_on(model) == night}
            confirmed = {
                (each.device, each.case, LATENCY): 1.1
                for each in results
                if each.case.partition("/")[0] in slower
            }
            began = time.time() - 86400 * (NIGHTS - night)
            record = RunRecord(
                f"n{night}",
                began,
                "nightly",
                f"c{night}",
                str(folder),
                results,
                confirmed,
                was_judged=True,
            )
            history.add(record)
        with history.writing():
            history.alerts.adopt()
    write_folder(folder, f"n{NIGHTS - 1}", results)


def _milliseconds(client: httpx.Client, paths: list[str]) -> float:
    with ThreadPoolExecutor(len(paths)) as pool:
        begun = time.monotonic()
        client.get("about").raise_for_status()
        for answer in pool.map(client.get, paths):
            answer.raise_for_status()
        return 1000 * (time.monotonic() - begun)


def show_dashboard(env: dict[str, str], flags: list[object]) -> None:
    argv = [*IREEBENCH, "serve", "--port=0", *map(str, flags)]
    with subprocess.Popen(
        argv, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout
        root = server.stdout.readline().partition("?")[0]
        try:
            with httpx.Client(base_url=f"{root}api/", trust_env=False, timeout=60) as client:
                for name, paths in PAGES.items():
                    first, *later = (_milliseconds(client, paths) for _ in range(1 + _TURNS))
                    usual = statistics.median(later)
                    print(f"{'serve: ' + name:44} {usual:6.0f} ms, the first time {first:.0f}")
            status = Path(f"/proc/{server.pid}/status").read_text()
            kilobytes = int(status.partition("VmHWM:")[2].split()[0])
            print(f"{'serve: peak memory':44} {kilobytes * 1024 / 1e6:6.0f} MB")
        finally:
            begun = time.monotonic()
            server.send_signal(signal.SIGINT)
    print(f"{'serve: Ctrl-C':44} {time.monotonic() - begun:6.2f} s")
