#!/usr/bin/python3
"""Stands in for iree-benchmark-module, with known truths. It sleeps for as long as it reports.

Like the real one it prints the head of its report when it is ready, and its rows only at the end.
It keeps its phase in a file, for `known_truths.Hardware`, and slows down under a cap.
"""

import json
import os
import sys
import time
from pathlib import Path

HABITS = json.loads(Path(__file__).with_name("habits.json").read_text())
FLAGS = dict(argument.partition("=")[::2] for argument in sys.argv[1:])
PHASE = Path(os.environ.get("TMPDIR", "/tmp"), "phase")
POLICY = Path("/sys/devices/system/cpu/cpufreq/policy6")


class Model:
    def __init__(self):
        self.calls = 0
        self.clock = time.monotonic()

    def slowdown(self):
        if not POLICY.exists():
            return 1
        top = int((POLICY / "cpuinfo_max_freq").read_text())
        return top / int((POLICY / "scaling_max_freq").read_text())

    def seconds_of_next_call(self):
        self.calls += 1
        if self.calls == 1:
            return HABITS.get("first_call", HABITS["call"])
        if self.calls % HABITS.get("slow_every", sys.maxsize) == 0:
            return HABITS["slow_call"]
        return HABITS["call"]

    def call(self, count):
        """Their mean, in seconds. It keeps to a schedule, so a late wake-up is made up for."""
        seconds = sum(self.seconds_of_next_call() for _ in range(count)) * self.slowdown()
        self.clock += seconds
        time.sleep(max(self.clock - time.monotonic(), 0))
        return seconds / count


def row(mean, count):
    return {"name": "BM_main", "iterations": count, "real_time": mean * 1e9, "time_unit": "ns"}


def main():
    PHASE.write_text("loading")
    time.sleep(HABITS.get("load", 0))
    if "--benchmark_list_tests" in FLAGS:
        print("BM_main", flush=True)
        return
    print('{"benchmarks": [', flush=True)
    length = FLAGS["--benchmark_min_time"]
    count = max(round(float(length[:-1]) / HABITS["call"]), 1)
    if length.endswith("x"):
        count = int(length[:-1])
    model = Model()
    if warm_up := float(FLAGS.get("--benchmark_min_warmup_time", 0)):
        PHASE.write_text("warming")
        model.call(max(round(warm_up / HABITS["call"]), 1))
    PHASE.write_text("calling")
    rows = [row(model.call(count), count) for _ in range(int(FLAGS["--benchmark_repetitions"]))]
    print(",\n".join(map(json.dumps, rows)), "]}", flush=True)
    PHASE.write_text("ending")
    time.sleep(HABITS.get("ending", 0))


try:
    main()
finally:
    PHASE.write_text("idle")
