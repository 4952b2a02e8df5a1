"""What the benchmarks share: running a command, and measuring it from start to exit."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

IREEBENCH = [sys.executable, "-m", "ireebench_async"]
# One launch of each case and nothing else, which suits the stand-in tool.
ONE_LAUNCH = ["--launches=1", "--cooldown=0", "--no-verify"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # its own and its children's
    megabytes: float
    started: float  # by the clock that events carry
    machine_seconds: float  # of all cores, whoever used them

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} s CPU  {self.megabytes:5.0f} MB"


def argument_parser(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )


def private_state(work: Path) -> dict[str, str]:
    """The variables that keep ireebench out of the user's own cache and history."""
    return {"IREEBENCH_CACHE": f"{work}/cache", "IREEBENCH_HISTORY": f"{work}/history.db"}


def _busy_seconds() -> float:
    user, nice, system, _idle, _waiting, *interrupts = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, (user, nice, system, *interrupts))) / os.sysconf("SC_CLK_TCK")


def measure(argv: list[object], env: dict[str, str]) -> Cost:
    with tempfile.TemporaryFile() as log, tempfile.NamedTemporaryFile("r") as usage:
        # Through GNU time, because a child of this process would inherit its peak memory.
        timed = ["/usr/bin/time", "-o", usage.name, "-f", "%U %S %M", *map(str, argv)]
        started = time.time()
        busy_before = _busy_seconds()
        begun = time.monotonic()
        status = subprocess.run(timed, env=os.environ | env, stdout=log, stderr=log).returncode
        seconds = time.monotonic() - begun
        if status:
            log.seek(0)
            output = log.read()[-2000:].decode(errors="replace")
            raise RuntimeError(f"{argv[:4]} exited with {status}:\n{output}")
        user, system, kilobytes = map(float, usage.read().split())
    return Cost(
        seconds, user + system, kilobytes * 1024 / 1e6, started, _busy_seconds() - busy_before
    )


def first_output_time(run: Path) -> float:
    """When the first launch of the run in that folder printed, by the clock that events carry."""
    events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
    return next(event for event in events if event["event"] == "output")["time"]


def median_cost(costs: list[Cost]) -> Cost:
    """The run that took the median time."""
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]
