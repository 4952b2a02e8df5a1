"""A seeded soak: devices are killed, cut and revived, and the controller is killed, until every case is done.

    python benchmarks/soak.py [--devices 16] [--cases 1000] [--seed 1]

Needs root on Debian 12, like `ireebench demo`. Exits 1 unless each case is there exactly once, no process or
forward is left, and every clock control is as it was.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Machine, Testbed, enter_private_network

FAULTS = ["kill", "cut", "reboot", "adb server", "controller"]
OUTAGE_SECONDS = {"kill": (1, 8), "cut": (15, 20), "reboot": (0, 0)}


def clocks(lab: Testbed) -> dict[Path, str]:
    return {
        path: path.read_text()
        for path in lab.root.glob("phone*/sys/devices/system/cpu/cpufreq/*/*")
    }


def read_lines(path: Path) -> list[dict]:
    return [
        json.loads(line)
        for line in path.read_text().splitlines(keepends=True)
        if line.endswith("\n")
    ]


def soak(lab: Testbed, work: Path, options: argparse.Namespace) -> bool:
    rng, phones = random.Random(options.seed), options.devices * 3 // 4
    for number in range(options.devices):
        (lab.add_phone if number < phones else lab.add_host)(
            tools=str(stand_in.TOOLS), pool=f"pool{int(number < phones)}"
        )
    each = options.cases // 2
    models = [
        stand_in.write_module(work / f"m{n}.vmfb", hold_ms=options.hold_ms, salt=n)
        for n in range(each)
    ]
    env = (
        os.environ
        | lab.env
        | {"IREEBENCH_CACHE": str(work / "cache"), "IREEBENCH_HISTORY": str(work / "history.db")}
    )
    run, before, log = work / "run", clocks(lab), (work / "log").open("w")

    def start(*arguments: object) -> subprocess.Popen:
        return subprocess.Popen(
            [sys.executable, "-m", "ireebench_async", *map(str, arguments)],
            env=env,
            stdout=log,
            stderr=log,
        )

    started, faults = time.monotonic(), Counter()
    flags = [
        "--launches=1",
        "--cooldown=0",
        "--no-verify",
        "--pin-cpu-freq",
        "--devices-file",
        lab.devices_file(),
    ]
    sweep = start(*models, *flags, "--out", run)
    down: dict[str, tuple[float, str, Machine]] = {}
    cuts, finished_before_kills, upcoming = [], [], []

    def revive(everything: bool) -> None:
        for name, (until, fault, machine) in list(down.items()):
            if everything or time.monotonic() >= until:
                machine.set_link(up=True) if fault == "cut" else machine.start()
                del down[name]

    while not (run / "results.jsonl").exists() or not (run / "results.jsonl").stat().st_size:
        time.sleep(0.1)
    while sweep.poll() is None:
        time.sleep(rng.uniform(0.5, 1.5) * options.pause)
        revive(everything=False)
        upcoming = upcoming or rng.sample(FAULTS, len(FAULTS))
        fault, healthy = upcoming.pop(), [m for m in lab.machines.values() if m.name not in down]
        if sweep.poll() is not None or faults.total() >= options.faults or not healthy:
            continue
        faults[fault] += 1
        if fault == "controller":
            sweep.kill()
            sweep.wait()
            finished_before_kills += [
                r for r in read_lines(run / "results.jsonl") if r["status"] == "ok"
            ]
            sweep = start("--resume", run)
        elif fault == "adb server":
            lab.adb("kill-server")
        else:
            machine = rng.choice(healthy)
            machine.set_link(up=False) if fault == "cut" else machine.kill()
            down[machine.name] = (
                time.monotonic() + rng.uniform(*OUTAGE_SECONDS[fault]),
                fault,
                machine,
            )
            cuts += [
                (machine.name, time.time(), time.time() + down[machine.name][0] - time.monotonic())
            ] * (fault == "cut")
    revive(everything=True)
    for machine in lab.machines.values():
        machine.wait_until_up()
    # What a nightly's owner does in the morning: finish the run. It also visits devices that were given up.
    status = start("--resume", run).wait()
    elapsed = time.monotonic() - started
    time.sleep(1)

    results, events = read_lines(run / "results.jsonl"), read_lines(run / "events.jsonl")
    measured = Counter(
        (e["result"]["pool"], e["result"]["case"])
        for e in events
        if e["event"] == "case_finished" and e["result"]["status"] == "ok"
    )
    losses = [e for e in events if e["event"] == "device_state" and e["state"] == "lost"]
    delays = [
        min(
            (e["time"] - at for e in losses if e["device"] == name and at < e["time"] < until),
            default=None,
        )
        for name, at, until in cuts
    ]
    noticed = sorted(round(each, 1) for each in delays if each is not None)
    checks = {
        "the last resume exited 0": status == 0,
        "every case is ok, once": sorted((r["pool"], r["case"]) for r in results)
        == sorted(measured)
        and len(results) == 2 * each,
        "no case was measured twice": set(measured.values()) == {1},
        "nothing finished before a kill changed": all(
            result in results for result in finished_before_kills
        ),
        "no stray process": not any(machine.processes() for machine in lab.machines.values()),
        "no stray forward": not lab.adb("forward", "--list").strip(),
        "every clock control is as it was": clocks(lab) == before,
        "no traceback": "Traceback" not in (work / "log").read_text(),
    }
    print(
        f"{len(results)} cases on {options.devices} devices in {elapsed:.0f} s, seed {options.seed}"
    )
    print(f"faults: {dict(faults)}; losses handled: {len(losses)}")
    print(
        f"of {len(cuts)} cuts, those that one controller saw from start to notice, in seconds: {noticed}"
    )
    for name, passed in checks.items():
        print(f"  {'ok  ' if passed else 'FAIL'} {name}")
    if not all(checks.values()):
        print(
            {name: machine.processes() for name, machine in lab.machines.items()},
            (work / "log").read_text()[-500:],
        )
    return all(checks.values())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for flag, default in {
        "devices": 16,
        "cases": 1000,
        "seed": 1,
        "faults": 30,
        "hold-ms": 500,
        "pause": 3,
    }.items():
        parser.add_argument(f"--{flag}", type=int, default=default)
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as work:
        return int(not soak(lab, Path(work), options))


if __name__ == "__main__":
    sys.exit(main())
