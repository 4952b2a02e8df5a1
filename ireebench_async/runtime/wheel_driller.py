"""A study's drill, for whatever `wheel_timer.py` would time. It is given to the device's Python
as text, and so is no part of a recipe.

Its arguments are the timer's folder, the drill, and then what the recipe gives to Python. That
may be another script which replaces the timer's `load`, so it runs as it is, with our `main`.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import runpy
import sys
import time
from typing import Any


def drill(timer: Any, stretches: int, calls: int, warm_up: float) -> None:
    parser = argparse.ArgumentParser()
    for name in ("runtime", "delegate", "model", "version"):
        parser.add_argument(f"--{name}")
    for name in ("site", "input"):
        parser.add_argument(f"--{name}", action="append", default=[])
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    timer.unpack(args.site)
    call, _ = timer.load(args)
    print('{"benchmarks": [', flush=True)

    if warm_up:
        timer.repetition(call, warm_up)
    means = []
    for _ in range(stretches):
        repeats = range(calls)
        start = time.perf_counter_ns()
        for _ in repeats:
            call()
        means.append((time.perf_counter_ns() - start) / calls)
    row = {"name": "BM_invoke", "iterations": calls, "time_unit": "ns"}
    print(",\n".join(json.dumps({**row, "real_time": mean}) for mean in means), "]}", flush=True)


def main() -> None:
    folder, stretches, calls, warm_up, *command = sys.argv[1:]
    sys.dont_write_bytecode = True  # the folder is checked against what was pushed
    sys.path.insert(0, folder)
    timer: Any = importlib.import_module("wheel_timer")
    timer.main = lambda: drill(timer, int(stretches), int(calls), float(warm_up))
    if command[0] == "-c":
        sys.argv = ["-c", *command[2:]]
        exec(command[1], {"__name__": "__main__"})
    elif os.path.basename(command[0]) == "wheel_timer.py":
        sys.argv = command
        timer.main()
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        sys.exit(f"error: {' '.join(str(error).split())}")
