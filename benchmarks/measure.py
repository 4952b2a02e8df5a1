"""Running a command and measuring it from start to exit."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

IREEBENCH = [sys.executable, "-m", "ireebench_async"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # its own and its children's
    megabytes: float
    started: float

    def __str__(self) -> str:
        return f"{self.seconds:6.2f} s  {self.cpu_seconds:6.2f} s CPU  {self.megabytes:5.0f} MB"


def measure(argv: list[object], env: dict[str, str]) -> Cost:
    with tempfile.TemporaryFile() as log, tempfile.NamedTemporaryFile("r") as usage:
        # Through GNU time, because a child of this process would inherit its peak memory.
        timed = ["/usr/bin/time", "-o", usage.name, "-f", "%U %S %M", *map(str, argv)]
        started, begun = time.time(), time.monotonic()
        status = subprocess.run(timed, env=os.environ | env, stdout=log, stderr=log).returncode
        seconds = time.monotonic() - begun
        if status:
            log.seek(0)
            raise RuntimeError(
                f"{argv[:4]} exited with {status}:\n{log.read()[-2000:].decode(errors='replace')}"
            )
        user, system, kilobytes = map(float, usage.read().split())
    return Cost(seconds, user + system, kilobytes * 1024 / 1e6, started)


def median_cost(costs: list[Cost]) -> Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]
