"""A seeded soak. In mid-sweep, devices are killed, cut, wiped and filled up, the cache is damaged,
and the controller is killed or runs out of disk.

    python benchmarks/soak.py [--devices 16] [--cases 1000] [--faults 30] [--seed 1]

Needs root on Debian 12, like `ireebench demo`. It sweeps again and again until it has caused that
many faults. Exits 1 unless, after each sweep, each case is there exactly once, no process or
forward is left, and every clock control is as it was.
"""

import argparse
import dataclasses
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from measure import IREEBENCH, ONE_LAUNCH, argument_parser, private_state

from ireebench_async.testbed import stand_in
from ireebench_async.testbed.devices import Machine, Testbed, enter_private_network
from ireebench_async.testbed.install import sh
from ireebench_async.testbed.phone import plain_phone

FAULTS = [
    *("kill", "cut", "reboot", "adb server", "controller"),
    *("wiped work folder", "wiped device", "full phone", "full controller", "damaged cache"),
]
OUTAGE_SECONDS = {"kill": (1, 8), "cut": (15, 20), "reboot": (0, 0), "full phone": (1, 8)}
STORAGE_MB = 32
POOLS = 2  # the phones and the hosts. Each runs every model.


def clocks(lab: Testbed) -> dict[Path, str]:
    controls = lab.root.glob("phone*/sys/devices/system/cpu/cpufreq/*/*")
    return {path: path.read_text() for path in controls}


def read_lines(path: Path) -> list[dict]:
    """Without a last line that a kill cut short."""
    lines = path.read_text().splitlines(keepends=True)
    return [json.loads(line) for line in lines if line.endswith("\n")]


def identity(result: dict) -> tuple[str, str]:
    return result["pool"], result["case"]


def fill(folder: Path) -> None:
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))


def storage_of(machine: Machine) -> Path:
    return machine.root / ("data/local/tmp" if machine.name.startswith("phone") else "tmp")


class Sweep:
    """One run, through all the controllers that work on it."""

    def __init__(self, lab: Testbed, work: Path, models: list[Path]) -> None:
        self._disk = work / "disk"
        self._run = self._disk / "run"
        shutil.rmtree(self._run, ignore_errors=True)
        self.cache = Path(private_state(work)["IREEBENCH_CACHE"])
        self._env = os.environ | lab.env | private_state(work)
        self.log = work / "log"
        self.finished_before_kills: list[dict] = []
        flags = [*ONE_LAUNCH, "--pin-cpu-freq", "--devices-file", lab.devices_file()]
        self._controller = self._start(*models, *flags, "--out", self._run)

    def _start(self, *arguments: object) -> subprocess.Popen:
        argv = [*IREEBENCH, *map(str, arguments)]
        with self.log.open("a") as log:
            return subprocess.Popen(argv, env=self._env, stdout=log, stderr=log)

    def is_running(self) -> bool:
        return self._controller.poll() is None

    def wait_for_a_result(self) -> None:
        path = self._run / "results.jsonl"
        while not path.exists() or not path.stat().st_size:
            time.sleep(0.1)

    def fill_its_disk(self) -> None:
        fill(self._disk)
        with suppress(subprocess.TimeoutExpired):
            self._controller.wait(2)
        (self._disk / "filler").unlink(missing_ok=True)

    def has_failed(self) -> bool:
        return bool(self._controller.poll())

    def kill_and_resume(self) -> None:
        self._controller.kill()
        self._controller.wait()
        finished = [result for result in self.results() if result["status"] == "ok"]
        self.finished_before_kills += finished
        self._controller = self._start("--resume", self._run)

    def finish(self) -> int:
        """What a nightly's owner does in the morning. It also visits devices that were given up."""
        return self._start("--resume", self._run).wait()

    def results(self) -> list[dict]:
        return read_lines(self._run / "results.jsonl")

    def events(self, kind: str) -> list[dict]:
        return [event for event in read_lines(self._run / "events.jsonl") if event["event"] == kind]


@dataclass(frozen=True)
class Outage:
    machine: Machine
    fault: str
    deadline: float  # on the monotonic clock

    def end(self) -> None:
        if self.fault == "cut":
            self.machine.set_link(up=True)
        elif self.fault == "full phone":
            (storage_of(self.machine) / "filler").unlink(missing_ok=True)
        else:
            self.machine.start()


@dataclass(frozen=True)
class Cut:
    """Its times are by the clock that events carry."""

    device: str
    start: float
    end: float

    def seconds_to_notice(self, losses: list[dict]) -> float | None:
        delays = [
            loss["time"] - self.start
            for loss in losses
            if loss["device"] == self.device and self.start < loss["time"] < self.end
        ]
        return min(delays, default=None)


class Saboteur:
    """Breaks things at random while a sweep runs, and mends them again."""

    def __init__(self, lab: Testbed, sweep: Sweep, seed: int) -> None:
        self._lab = lab
        self._sweep = sweep
        self._rng = random.Random(seed)
        self._outages: dict[str, Outage] = {}
        self._upcoming: list[str] = []
        self.faults: Counter[str] = Counter()
        self.cuts: list[Cut] = []

    def run(self, most_faults: int, pause: float) -> None:
        """Returns when the sweep has ended and every device is up again."""
        while self._sweep.is_running():
            time.sleep(self._rng.uniform(0.5, 1.5) * pause)
            self._end_due_outages()
            fault = self._next_fault()
            if (
                self._sweep.is_running()
                and self.faults.total() < most_faults
                and self._has_victims()
            ):
                self._cause(fault)
            if self._sweep.has_failed() and self.faults.total() < most_faults:
                self._sweep.kill_and_resume()  # a full disk has ended it, or a lost device
        for outage in self._outages.values():
            outage.end()
        for machine in self._lab.machines.values():
            machine.wait_until_up()

    def _healthy(self) -> list[Machine]:
        machines = self._lab.machines.values()
        return [machine for machine in machines if machine.name not in self._outages]

    def _has_victims(self) -> bool:
        return any(machine.name.startswith("phone") for machine in self._healthy())

    def _end_due_outages(self) -> None:
        for name, outage in list(self._outages.items()):
            if time.monotonic() >= outage.deadline:
                outage.end()
                del self._outages[name]

    def _next_fault(self) -> str:
        """In shuffled rounds, so that even a short soak meets each kind."""
        if not self._upcoming:
            self._upcoming = self._rng.sample(FAULTS, len(FAULTS))
        return self._upcoming.pop()

    def _cause(self, fault: str) -> None:
        self.faults[fault] += 1
        if fault == "controller":
            self._sweep.kill_and_resume()
        elif fault == "adb server":
            self._kill_the_adb_server()
        elif fault == "full controller":
            self._sweep.fill_its_disk()
        elif fault == "damaged cache":
            self._damage_the_cache()
        elif fault.startswith("wiped"):
            self._wipe(self._rng.choice(self._healthy()), everything=fault == "wiped device")
        elif fault == "full phone":
            phones = [each for each in self._healthy() if each.name.startswith("phone")]
            self._take_down(self._rng.choice(phones), fault)
        else:
            self._take_down(self._rng.choice(self._healthy()), fault)

    def _kill_the_adb_server(self) -> None:
        """`adb kill-server` takes two minutes while the server is dialling a phone that is cut."""
        listeners = sh("ss", "-Hltnp", f"sport = :{self._lab.adb_port}")
        for pid in set(re.findall(r"pid=(\d+)", listeners)):
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)

    def _damage_the_cache(self) -> None:
        for kind in ("blobs/*", "digests/*", "memos/*/*"):
            entries = sorted(self._sweep.cache.glob(kind))
            for path in self._rng.sample(entries, min(3, len(entries))):
                with suppress(FileNotFoundError):
                    length = self._rng.choice([0, path.stat().st_size])
                    path.write_bytes(self._rng.randbytes(length))

    def _wipe(self, machine: Machine, *, everything: bool) -> None:
        folders = [
            *machine.root.glob(".cache/ireebench/*/ireebench-work"),
            *storage_of(machine).glob("ireebench*"),
        ]
        for folder in folders:
            if everything or folder.name == "ireebench-work":
                shutil.rmtree(folder, ignore_errors=True)

    def _take_down(self, machine: Machine, fault: str) -> None:
        seconds = self._rng.uniform(*OUTAGE_SECONDS[fault])
        if fault == "cut":
            machine.set_link(up=False)
            now = time.time()
            self.cuts.append(Cut(machine.name, now, now + seconds))
        elif fault == "full phone":
            fill(storage_of(machine))
        else:
            machine.kill()
        self._outages[machine.name] = Outage(machine, fault, time.monotonic() + seconds)


def add_devices(lab: Testbed, count: int) -> None:
    phones = count * 3 // 4
    image = dataclasses.replace(plain_phone(), storage_mb=STORAGE_MB)
    for _ in range(phones):
        lab.add_phone(image, tools=str(stand_in.TOOLS), pool="pool1")
    for _ in range(count - phones):
        lab.add_host(tools=str(stand_in.TOOLS), pool="pool0")


def check_results(sweep: Sweep, cases: int) -> dict[str, bool]:
    results = sweep.results()
    journalled = [event["result"] for event in sweep.events("case_finished")]
    times_measured = Counter(identity(result) for result in journalled if result["status"] == "ok")
    all_were_measured = sorted(map(identity, results)) == sorted(times_measured)
    all_were_kept = all(result in results for result in sweep.finished_before_kills)
    return {
        "every case is ok, once": all_were_measured and len(results) == cases,
        "no case was measured twice": set(times_measured.values()) == {1},
        "nothing finished before a kill changed": all_were_kept,
    }


def check_lab(lab: Testbed, clocks_before: dict[Path, str]) -> dict[str, bool]:
    return {
        "no stray process": not any(machine.processes() for machine in lab.machines.values()),
        "no stray forward": not lab.adb("forward", "--list").strip(),
        "every clock control is as it was": clocks(lab) == clocks_before,
    }


def show_faults(sweep: Sweep, saboteur: Saboteur) -> None:
    losses = [event for event in sweep.events("device_state") if event["state"] == "lost"]
    delays = [cut.seconds_to_notice(losses) for cut in saboteur.cuts]
    noticed = sorted(round(delay, 1) for delay in delays if delay is not None)
    print(f"faults: {dict(saboteur.faults)}; losses handled: {len(losses)}")
    print(
        f"of {len(saboteur.cuts)} cuts, those that one controller saw from start to notice, "
        f"in seconds: {noticed}"
    )


def sweep_once(
    lab: Testbed, work: Path, models: list[Path], options: argparse.Namespace, caused: int
) -> int | None:
    """How many faults it met, after `caused` earlier ones. None if a check fails."""
    clocks_before = clocks(lab)
    started = time.monotonic()
    sweep = Sweep(lab, work, models)
    sweep.wait_for_a_result()
    saboteur = Saboteur(lab, sweep, options.seed + caused)
    saboteur.run(options.faults - caused, options.pause)
    status = sweep.finish()
    elapsed = time.monotonic() - started
    time.sleep(1)  # for the devices' shells to end

    checks = {
        "the last resume exited 0": status == 0,
        **check_results(sweep, POOLS * len(models)),
        **check_lab(lab, clocks_before),
        "no traceback": "Traceback" not in sweep.log.read_text(),
    }
    cases = len(sweep.results())
    print(f"{cases} cases on {options.devices} devices in {elapsed:.0f} s, seed {options.seed}")
    show_faults(sweep, saboteur)
    for name, passed in checks.items():
        print(f"  {'ok  ' if passed else 'FAIL'} {name}", flush=True)
    if all(checks.values()):
        return saboteur.faults.total()
    processes = {name: machine.processes() for name, machine in lab.machines.items()}
    print(processes, sweep.log.read_text()[-2000:])
    if options.keep:
        shutil.copytree(work, options.keep, symlinks=True)
    return None


def soak(lab: Testbed, work: Path, options: argparse.Namespace) -> bool:
    add_devices(lab, options.devices)
    models = [
        stand_in.write_module(work / f"m{number}.vmfb", hold_ms=options.hold_ms, salt=number)
        for number in range(options.cases // POOLS)
    ]
    caused = 0
    while caused < options.faults:
        faults = sweep_once(lab, work, models, options, caused)
        if not faults:
            return False
        caused += faults
    print(f"It held for {caused:,} faults.")
    return True


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--devices", type=int, default=16)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--hold-ms", type=int, default=500)
    parser.add_argument("--pause", type=float, default=3, help="seconds between faults")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="for the files of a sweep that fails"
    )
    options = parser.parse_args()
    enter_private_network()
    with Testbed() as lab, tempfile.TemporaryDirectory() as work:
        disk = Path(work, "disk")
        disk.mkdir()
        sh("mount", "-t", "tmpfs", "-o", "size=96m", "none", disk)
        try:
            passed = soak(lab, Path(work), options)
        finally:
            sh("umount", "-l", disk)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
